"""The image sets, and the tables made from them."""

import itertools
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bench.process import RunError, execute
from bench.projects import Project, write_project

PIXEL_ANGSTROM = 1.2
PREFIX = "set"
TRUTH = f"{PREFIX}_truth.mrc"


@dataclass(frozen=True)
class Stack:
    """Images without noise, so that a map can be held against the true volume."""

    box: int
    count: int
    float16: bool = False
    files: int = 1  # With more than one, the rows are shuffled.
    ctf: bool = False

    @property
    def name(self) -> str:
        pixels = f"float{16 if self.float16 else 32}{'_ctf' if self.ctf else ''}"
        return f"box{self.box}_n{self.count}_files{self.files}_{pixels}"

    @property
    def size_bytes(self) -> int:
        return self.count * self.box**2 * (2 if self.float16 else 4)


@dataclass(frozen=True)
class Table:
    """The first `rows` rows of a stack's table, which repeat if it has fewer."""

    stack: Stack
    rows: int
    suffix: str = "xmd"
    ctf: bool = False  # Adds CTF columns. The images have none, so this is for timing only.
    hdf5: Literal["by_image", "default"] | None = None  # The chunks of a gzip HDF5 copy that the rows then name.

    @property
    def name(self) -> str:
        return f"rows{self.rows}{'_ctf' if self.ctf else ''}{f'_{self.hdf5}' if self.hdf5 else ''}.{self.suffix}"

    @property
    def folder_name(self) -> str:
        return self.stack.name

    @property
    def for_timing_only(self) -> bool:
        return self.ctf


def ctf_columns(suffix: str) -> tuple[list[str], str]:
    """The labels, and the values of those after the first three."""
    if suffix == "star":
        return ["rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle"], ""
    labels = ["ctfDefocusU", "ctfDefocusV", "ctfDefocusAngle", "ctfVoltage", "ctfSphericalAberration", "ctfQ0"]
    return labels, " 300 2.7 0.1"


def write_hdf5_copy(table: Table, folder: Path) -> str:
    """Returns its name. The stack must be one file of float32."""
    try:
        import h5py  # type: ignore[import-untyped]  # Only this case needs them.
        import numpy as np
    except ImportError as error:
        raise RunError(f"an HDF5 stack needs h5py: {error}") from error
    name, box = f"{PREFIX}_{table.hdf5}.h5", table.stack.box
    images = np.fromfile(folder / f"{PREFIX}.mrcs", np.float32, offset=1024).reshape(-1, box, box)
    with h5py.File(folder / name, "w") as file:
        chunks = (1, box, box) if table.hdf5 == "by_image" else None
        file.create_dataset("images", data=images, chunks=chunks, compression="gzip")
    return name


def write_table(table: Table, folder: Path) -> None:
    lines = (folder / f"{PREFIX}.{table.suffix}").read_text().splitlines()
    first_row = 1 + max(i for i, line in enumerate(lines) if line.lstrip().startswith("_"))
    header, rows = lines[:first_row], [line for line in lines[first_row:] if line.strip()][: table.rows]
    if table.hdf5:
        copy = write_hdf5_copy(table, folder)
        rows = [row.replace(f"{PREFIX}.mrcs", copy) for row in rows]
    if table.ctf:
        labels, constants = ctf_columns(table.suffix)
        header += [f"_{label}" for label in labels]
        uniform = random.Random(1).uniform
        for i, row in enumerate(rows):
            defocus = uniform(6000, 16000)
            rows[i] = f"{row} {defocus + 400:.6f} {defocus - 400:.6f} {uniform(0, 180):.6f}{constants}"
    with (folder / table.name).open("w") as out:
        out.writelines(f"{line}\n" for line in header)
        out.writelines(itertools.islice(itertools.cycle([f"{row}\n" for row in rows]), table.rows))


class Store:
    """Makes sets when they are first needed. Unless it is to `keep` them, it holds one at a time."""

    def __init__(self, root: Path, program: str, keep: bool, timeout_s: float) -> None:
        self._root = root
        self._program = program
        self._keep = keep
        self._timeout_s = timeout_s
        self._held: Path | None = None

    def _make_room(self, folder: Path, size_bytes: int) -> None:
        if self._held and not self._keep:
            shutil.rmtree(self._held)
        self._held = folder
        folder.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(folder).free) < size_bytes:
            raise RunError(f"{folder} needs {size_bytes / 1e9:.1f} GB and has {free / 1e9:.1f}: use --data")

    def _project_folder(self, project: Project) -> Path:
        folder = self._root / project.folder_name
        if (folder / project.name).exists():
            return folder
        self._make_room(folder, project.size_bytes)
        if project.images == "simulated":
            execute([self._program, "simulate", "-o", PREFIX, *project.simulate_options()], folder, self._timeout_s)
        else:
            write_project(project, folder)
        return folder

    def folder(self, stack: Stack) -> Path:
        folder = self._root / stack.name
        if (folder / TRUTH).exists():
            return folder
        self._make_room(folder, stack.size_bytes)
        command = [self._program, "simulate", "-o", PREFIX, "--box", str(stack.box), "--count", str(stack.count)]
        command += ["--sampling", str(PIXEL_ANGSTROM), "--shift", str(stack.box / 50)]
        command += ["--ctf"] if stack.ctf else []
        command += ["--float16"] if stack.float16 else []
        command += ["--stacks", str(stack.files), "--shuffle"] if stack.files > 1 else []
        seconds = execute(command, folder, self._timeout_s).seconds
        print(f"  made {stack.name} ({stack.size_bytes / 1e9:.2f} GB) in {seconds:.1f} s", flush=True)
        return folder

    def prepare(self, table: Table | Project) -> Path:
        """Returns the folder that holds the table and its images."""
        if isinstance(table, Project):
            return self._project_folder(table)
        folder = self.folder(table.stack)
        write_table(table, folder)
        return folder


def read_seconds(path: Path, threads: int) -> float:
    """The time to read a file and do nothing with it."""
    piece_bytes = 2 << 20
    offsets = range(0, path.stat().st_size, piece_bytes)
    with path.open("rb") as file, ThreadPoolExecutor(threads) as pool:

        def read_share(share: int) -> None:
            buffer = bytearray(piece_bytes)
            for offset in offsets[share::threads]:
                os.preadv(file.fileno(), [buffer], offset)

        start = time.perf_counter()
        list(pool.map(read_share, range(threads)))
        return time.perf_counter() - start
