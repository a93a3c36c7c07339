"""The validate command beside RELION's programs for the same work, on two cores."""

import os
import statistics
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.data import PIXEL_ANGSTROM
from bench.process import RunError, execute
from bench.runs import Runner, Setup, spread

CORES = 2
# Twice the default, which spares RELION seven eighths of its windows. Our time hardly depends on it.
SPACING_ANGSTROM = "50"
HALVES = ("map_half1.mrc", "map_half2.mrc")


@contextmanager
def half_maps(setup: Setup) -> Iterator[Path]:
    """A folder with the noisy half maps of a set of box 256."""
    box, count = max(8, 2 * round(128 * setup.box_scale)), max(2, round(2000 * setup.count_scale))
    with tempfile.TemporaryDirectory(prefix="recfourier-benchmark-") as name:
        folder = Path(name)
        specimen = ["--box", str(box), "--count", str(count), "--sampling", str(PIXEL_ANGSTROM), "--snr", "0.5"]
        execute([setup.program, "simulate", "-o", "set", *specimen], folder, setup.timeout_s)
        options = ["-i", "set.star", "-o", "map.mrc", "--half_maps", "--backend", setup.backend]
        execute([setup.program, *options], folder, setup.timeout_s)
        (folder / "relion").mkdir()
        yield folder


def median_seconds(setup: Setup, folder: Path, commands: Sequence[Sequence[str]], repeats: int) -> tuple[float, float]:
    """The wall and CPU time of the commands together."""
    turns = [[execute(command, folder, setup.timeout_s, CORES) for command in commands] for _ in range(repeats)]
    seconds = [sum(run.seconds for run in turn) for turn in turns]
    cpu_seconds = statistics.median(sum(run.cpu_seconds for run in turn) for turn in turns)
    print(f"  {'; '.join(' '.join(command) for command in commands)}: {spread(seconds)}, CPU {cpu_seconds:.2f} s")
    return statistics.median(seconds), cpu_seconds


def compare(
    setup: Setup, folder: Path, options: Sequence[str], peer: Sequence[Sequence[str]]
) -> dict[str, float | None]:
    ours = [setup.program, "validate", *HALVES, "-o", "ours.mrc", *options]
    seconds, cpu_seconds = median_seconds(setup, folder, [ours], setup.repeats)
    figures: dict[str, float | None] = {"seconds": seconds, "CPU seconds": cpu_seconds}
    figures |= dict.fromkeys(["relion seconds", "relion CPU seconds", "times faster than relion"])
    if setup.relion and setup.peer_repeats:
        try:
            wall, cpu = median_seconds(setup, folder, peer, setup.peer_repeats)
            figures |= {"relion seconds": wall, "relion CPU seconds": cpu, "times faster than relion": wall / seconds}
        except RunError as error:
            print(f"  relion: FAILED: {error}", flush=True)
    return figures


def relion_program(setup: Setup, name: str) -> str:
    """It lies beside the one that --relion names."""
    return os.path.join(os.path.dirname(setup.relion[-1] if setup.relion else ""), name)


def mask_and_sharpen(runner: Runner) -> dict[str, float | None]:
    setup = runner.setup
    with half_maps(setup) as folder:
        with (folder / "set_truth.mrc").open("rb") as truth:
            (peak,) = struct.unpack_from("<f", truth.read(1024), 80)
        mask = [relion_program(setup, "relion_mask_create"), "--i", "map.mrc", "--o", "mask.mrc", "--j", str(CORES)]
        mask += ["--lowpass", "15", "--ini_threshold", f"{peak / 20:.3g}"]
        mask += ["--extend_inimask", "3", "--width_soft_edge", "6"]
        sharpen = [relion_program(setup, "relion_postprocess"), "--i", HALVES[0], "--o", "relion/map"]
        return compare(setup, folder, [], [mask, [*sharpen, "--mask", "mask.mrc", "--auto_bfac"]])


def local_resolution(runner: Runner) -> dict[str, float | None]:
    setup = runner.setup
    peer = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", str(CORES)]
    peer += [relion_program(setup, "relion_postprocess_mpi"), "--i", HALVES[0], "--o", "relion/map"]
    peer += ["--angpix", str(PIXEL_ANGSTROM), "--locres", "--locres_sampling", SPACING_ANGSTROM]
    with half_maps(setup) as folder:
        return compare(setup, folder, ["--local_resolution", SPACING_ANGSTROM], [peer])
