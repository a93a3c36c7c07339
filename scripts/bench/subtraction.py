"""The subtract command, beside a plain copy of its stack."""

import statistics
import struct
from array import array
from pathlib import Path

from bench.case import Figures, case
from bench.lab import noisy_table
from bench.process import execute
from bench.runs import Runner, spread

OUTPUT = "subtracted"


def write_mask(path: Path, like: Path) -> None:
    """It rises from 0 to 1 across the middle of the z axis."""
    with like.open("rb") as file:
        header = file.read(1024)
    (box,) = struct.unpack_from("<i", header)
    planes = (array("f", [min(max(8 * (z / box - 0.5) + 0.5, 0), 1)]) * box**2 for z in range(box))
    path.write_bytes(header + b"".join(plane.tobytes() for plane in planes))


def against_copying(runner: Runner) -> Figures:
    setup, table = runner.setup, noisy_table(runner)
    folder = runner.store.prepare(table)
    (stack,) = folder.glob("noisy*.mrcs")
    given = ["-i", table.name, "--backend", setup.backend]
    execute([setup.program, *given, "--half_maps", "-o", "whole.mrc"], folder, setup.timeout_s)
    write_mask(folder / "keep.mrc", folder / "whole.mrc")
    subtract = [setup.program, "subtract", *given, "--keep", "keep.mrc", "-o", OUTPUT, "-v", "2"]
    halves = ["--halves", "whole_half1.mrc", "whole_half2.mrc"]
    commands = {
        "seconds": [*subtract, *halves],
        "seconds into one stack": [*subtract, *halves, "--output_stacks", "1"],
        "seconds without --halves": subtract,
        "seconds of cp": ["cp", "--reflink=never", stack.name, f"{OUTPUT}.mrcs"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for turn in range(setup.repeats):
        for name, command in commands.items():
            run = execute(command, folder, setup.timeout_s)
            seconds[name].append(run.seconds)
            if turn == 0 and name == "seconds":
                print(run.output, flush=True)
            for written in folder.glob(f"{OUTPUT}*"):  # Else the next run would pay for freeing them.
                written.unlink()
    for name, command in commands.items():
        print(f"  {' '.join(command)}: {spread(seconds[name])}", flush=True)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    return {**medians, "times as long as cp": medians["seconds"] / medians["seconds of cp"]}


CASE = case("subtract --halves on 100,000 images of box 256, against cp of their stack", against_copying)
