"""The project command, beside relion_project and torch-projectors."""

import json
import re
import statistics
import struct
import sys
from array import array
from dataclasses import replace
from pathlib import Path

from bench.case import Figures, table_of
from bench.data import PREFIX, TRUTH
from bench.process import RunError, execute
from bench.runs import Runner, Setup, spread
from bench.validation import median_seconds, relion_program

TABLE = f"{PREFIX}.star"
OURS, THEIRS = "projected", "relion_projected"
COMPARED_IMAGES = 20


def folder_of(runner: Runner, box: int, count: int, ctf: bool = True) -> tuple[Path, int]:
    """The folder of a set with exact images, and their number."""
    stack = replace(table_of(runner, box, count).stack, ctf=ctf)
    return runner.store.folder(stack), stack.count


def our_command(setup: Setup, backend: str, *options: str) -> list[str]:
    return [setup.program, "project", TRUTH, "-i", TABLE, "-o", OURS, "--backend", backend, *options]


def first_images(path: Path) -> "array[float]":
    with path.open("rb") as file:
        (box,) = struct.unpack_from("<i", file.read(1024))
        return array("f", file.read(4 * COMPARED_IMAGES * box * box))


def take_error(folder: Path, prefix: str) -> float:
    """Relative L2, of the first images against the exact ones. It removes the stack."""
    found, exact = first_images(folder / f"{prefix}.mrcs"), first_images(folder / f"{PREFIX}.mrcs")
    (folder / f"{prefix}.mrcs").unlink()
    return float((sum((a - b) ** 2 for a, b in zip(found, exact, strict=True)) / sum(b * b for b in exact)) ** 0.5)


def on_two_cores(runner: Runner) -> Figures:
    setup = runner.setup
    folder, _ = folder_of(runner, 128, 5000)
    seconds, cpu_seconds = median_seconds(setup, folder, [our_command(setup, "cpu")], setup.repeats)
    figures: Figures = {"seconds": seconds, "CPU seconds": cpu_seconds, "error": take_error(folder, OURS)}
    figures["times faster than relion"] = None
    if setup.relion and setup.peer_repeats:
        peer = [relion_program(setup, "relion_project"), "--i", TRUTH, "--ang", TABLE, "--o", THEIRS, "--ctf"]
        try:
            wall, cpu = median_seconds(setup, folder, [peer], setup.peer_repeats)
            figures |= {"relion seconds": wall, "relion CPU seconds": cpu, "relion error": take_error(folder, THEIRS)}
            figures["times faster than relion"] = wall / seconds
        except RunError as error:
            print(f"  relion: FAILED: {error}", flush=True)
    return figures


def torch_figures(runner: Runner) -> Figures:
    """It applies no CTF."""
    if runner.setup.backend != "gpu" or not runner.setup.peer_repeats:
        return {}
    folder, _ = folder_of(runner, 256, 4096, ctf=False)
    command = [sys.executable, str(Path(__file__).with_name("torch_slices.py")), TRUTH, TABLE, f"{PREFIX}.mrcs"]
    try:
        figures = json.loads(execute(command, folder, runner.setup.timeout_s).output.splitlines()[-1])
    except (RunError, ValueError) as error:
        print(f"  torch-projectors was not measured: {str(error)[-200:]}", flush=True)
        return {}
    return {f"torch-projectors {name}": value for name, value in figures.items()}


def at_box_256(runner: Runner) -> Figures:
    """Other projectors make slices without padding, which have a quarter of the samples."""
    setup = runner.setup
    folder, count = folder_of(runner, 256, 20_000)
    figures: Figures = {}
    for kind, options in {"": (), "unpadded ": ("--padding", "1", "2")}.items():
        command = our_command(setup, setup.backend, "-v", "2", *options)
        runs = [execute(command, folder, setup.timeout_s) for _ in range(setup.repeats)]
        print(f"  {' '.join(command)}: {spread([run.seconds for run in runs])}", flush=True)
        figures[f"{kind}seconds"] = statistics.median(run.seconds for run in runs)
        figures[f"{kind}error"] = take_error(folder, OURS)
        kernel_seconds = [float(text) for run in runs for text in re.findall(r"gpu_slices +(\S+) s", run.output)]
        if kernel_seconds and min(kernel_seconds) > 0:
            figures[f"{kind}slices a second"] = count / statistics.median(kernel_seconds)
    return figures | torch_figures(runner)
