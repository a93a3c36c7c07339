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
COMPLETE = "complete"


@dataclass(frozen=True)
class Stack:
    """Without noise, its map can be held against the true volume."""

    box: int
    count: int
    float16: bool = False
    files: int = 1  # With more than one, the rows of a set without noise are shuffled.
    ctf: bool = False
    snr: float = 0  # 0 is no noise. A noisy set has only the STAR table.
    cold: bool = False  # It lies on a disk, and leaves the page cache before each run.

    @property
    def name(self) -> str:
        pixels = f"float{16 if self.float16 else 32}{'_ctf' if self.ctf else ''}"
        pixels += f"{f'_snr{self.snr:g}' if self.snr else ''}{'_cold' if self.cold else ''}"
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
    classes: int = 0  # Deals the rows of a STAR table into as many, at random.

    @property
    def name(self) -> str:
        parts = [f"rows{self.rows}", self.ctf and "ctf", self.hdf5, self.classes and f"classes{self.classes}"]
        return f"{'_'.join(part for part in parts if part)}.{self.suffix}"

    @property
    def folder_name(self) -> str:
        return self.stack.name

    @property
    def for_timing_only(self) -> bool:
        return self.ctf or self.stack.snr > 0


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


def read_table(path: Path) -> tuple[list[str], list[str]]:
    """The header's lines, and the rows."""
    lines = path.read_text().splitlines()
    first_row = 1 + max(i for i, line in enumerate(lines) if line.lstrip().startswith("_"))
    return lines[:first_row], [line for line in lines[first_row:] if line.strip()]


def add_noise(stack: Stack, folder: Path) -> None:
    """Replaces the exact images in `folder`, which are fewer than the stack's, and their STAR table."""
    try:
        from bench.noise import write_noisy_stacks  # Only these cases need numpy.
    except ImportError as error:
        raise RunError(f"a noisy set needs numpy: {error}") from error
    exact, table = folder / f"{PREFIX}.mrcs", folder / f"{PREFIX}.star"
    counts = {folder / f"noisy{i}.mrcs": (stack.count + i) // stack.files for i in range(stack.files)}
    write_noisy_stacks(exact, stack.box, counts, stack.snr, stack.float16)
    exact.unlink()
    header, rows = read_table(table)
    names = (f"{number}@{path.name}" for path, count in counts.items() for number in range(1, count + 1))
    values = itertools.cycle([row.split(maxsplit=1)[1] for row in rows])
    table.write_text("\n".join([*header, *(f"{name} {next(values)}" for name in names), ""]))


def leave_page_cache(folder: Path) -> None:
    for path in folder.glob("*.mrcs"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_table(table: Table, folder: Path) -> None:
    header, rows = read_table(folder / f"{PREFIX}.{table.suffix}")
    del rows[table.rows :]
    if table.classes:
        header.append("_rlnClassNumber")
        choose = random.Random(1).randint
        rows = [f"{row} {choose(1, table.classes)}" for row in rows]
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

    def __init__(self, root: Path, disk: Path, program: str, keep: bool, timeout_s: float) -> None:
        self._root = root
        self._disk = disk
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
        folder = (self._disk if stack.cold else self._root) / stack.name
        if (folder / COMPLETE).exists():
            return folder
        self._make_room(folder, stack.size_bytes)
        start = time.perf_counter()
        # Each pose of a noisy set comes up to ten times.
        exact = Stack(stack.box, min(stack.count, max(2000, stack.count // 10))) if stack.snr else stack
        command = [self._program, "simulate", "-o", PREFIX, "--box", str(stack.box), "--count", str(exact.count)]
        command += ["--sampling", str(PIXEL_ANGSTROM), "--shift", str(stack.box / 50)]
        command += ["--ctf"] if stack.ctf else []
        command += ["--float16"] if exact.float16 else []
        command += ["--stacks", str(exact.files), "--shuffle"] if exact.files > 1 else []
        execute(command, folder, self._timeout_s)
        if stack.snr:
            add_noise(stack, folder)
        (folder / COMPLETE).touch()
        seconds = time.perf_counter() - start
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
