"""From a map to images: project() for files, and Projector for arrays."""

from __future__ import annotations

import numbers
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import AnyArray, gpu_of, open_map, open_output, shape_of
from ._calls import Listener, Progress
from ._errors import Error, UsageError
from ._options import FileName, make_options
from ._particles import ParticleTable
from ._reconstructor import make_optics
from ._tables import Table, name_indices, name_tables

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import _Check


class ProjectorOptions(TypedDict, total=False):
    """The keywords of both project() and Projector."""

    sampling: float | None
    ctf: bool | None
    no_ctf: bool | None
    phaseFlipped: bool | None
    ewald: Literal["positive", "negative"] | None
    invert_contrast: bool | None
    max_resolution: float | None
    padding: float | Sequence[float] | None
    backend: Literal["auto", "gpu", "cpu", "reference"] | None
    device: int | None
    thr: int | Literal["all"] | None
    max_memory: int | str | None
    allow: _Check | Sequence[_Check] | None


class ProjectOptions(ProjectorOptions, total=False):
    """The keywords of project()."""

    datadir: FileName | None
    passthrough: FileName | None
    tomograms: FileName | None
    stack: FileName | None
    voltage: float | None
    cs: float | None
    amplitude_contrast: float | None
    select: str | Sequence[str] | None
    indices: FileName | ArrayLike | None
    voxel_size: float | None
    odd_aberrations: Literal["on", "off", "reversed"] | None
    cross_check: bool | None
    strict: bool | None
    verbose: int | None


def project(
    map: FileName,
    input: Table,
    output: FileName,
    *,
    noise: float = 0,
    seed: int = 1,
    float16: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ProjectOptions],
) -> list[Path]:
    """Does what the project command does: writes `output`.mrcs and `output`.star, and returns the files' names.

    `input` is a table of poses and CTFs, or what starfile.read returns. Its images need not exist.
    """
    held: dict[bytes, bytes] = {}
    names = {"input": name_tables(input, held), "indices": name_indices(options.get("indices"), held)}
    checked = make_options({**options, **names}, _native.RECONSTRUCT)
    while held:
        checked.hold(*held.popitem())
    paths = os.fsencode(map), os.fsencode(output)
    if any(b"\0" in path for path in paths):
        raise UsageError("a path holds a zero byte")
    if not isinstance(seed, numbers.Integral) or not -(2**63) <= seed < 2**63:
        raise UsageError(f"seed must be a whole number of at most 64 bits, not {seed!r:.40}")
    with Listener(progress, verbose=options.get("verbose") is not None and checked.verbosity >= 1) as listener:
        written = checked.project(*paths, float(noise), int(seed), bool(float16), listener)
    return [Path(os.fsdecode(name)) for name in written]


_Allocator = Callable[[tuple[int, ...]], Any]


def _allocator_like(array: Any) -> _Allocator:
    """Makes float32 arrays of that library and device, or NumPy's if it is neither PyTorch nor CuPy."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and isinstance(array, torch.Tensor):
        device = array.device
        return lambda shape: torch.empty(shape, dtype=torch.float32, device=device)
    if cupy is not None and isinstance(array, cupy.ndarray):
        gpu = array.device

        def allocate(shape: tuple[int, ...]) -> Any:
            with gpu:
                return cupy.empty(shape, np.float32)

        return allocate
    return lambda shape: np.empty(shape, np.float32)


class Projector:
    """Makes the images of a map in memory that a Reconstructor would turn back into it.

    `map` is indexed [z, y, x], on the host or a GPU, and the images have its box. The CTF is applied if `voltage_kv`,
    `cs_mm` and `amplitude_contrast` are given, with `sampling`. Several threads may share a Projector: their calls
    take turns.
    """

    def __init__(
        self,
        map: AnyArray,
        *,
        voltage_kv: float | None = None,
        cs_mm: float | None = None,
        amplitude_contrast: float | None = None,
        **options: Unpack[ProjectorOptions],
    ) -> None:
        gpu = gpu_of(map)
        placed: dict[str, object] = dict(options)
        if gpu is not None and options.get("device") is None and options.get("backend") in (None, "auto", "gpu"):
            placed["device"] = gpu
        checked = make_options(placed, _native.RECONSTRUCT)
        for keyword in options.keys() - ProjectorOptions.__annotations__.keys():
            raise UsageError(f"a Projector does not take {keyword}")
        shape = shape_of("map", map)
        if len(shape) != 3 or len(set(shape)) != 1:
            raise UsageError(f"map must have the shape (box, box, box), not {shape}")
        self._box = shape[0]
        microscope = {"voltage_kv": voltage_kv, "cs_mm": cs_mm, "amplitude_contrast": amplitude_contrast}
        given = any(value is not None for value in microscope.values())
        self._applies_ctf = given if checked.applies_ctf is None else checked.applies_ctf
        optics = make_optics(self._box, self._applies_ctf, microscope)
        if self._applies_ctf and options.get("sampling") is None:
            raise UsageError("a CTF needs sampling, the pixel size in angstroms")

        self._lock = threading.RLock()
        self._busy = False
        self._allocate: _Allocator | None = None
        with Listener() as listener:
            self._projector = _native.Projector(checked, optics, listener)
        self.set_map(map)

    @property
    def device(self) -> int | None:
        """The GPU that it works on, or None for the CPU."""
        return self._projector.device

    def set_map(self, map: AnyArray) -> None:
        """Takes another map of the same box. The array may be reused once this returns."""
        with Listener() as listener, self._turn():
            voxels = open_map(map, self._box, self._projector)
            self._allocate = None  # Until the whole map is in.
            self._projector.set_map(voxels, listener)
            self._allocate = _allocator_like(map)

    def project(
        self,
        angles: AnyArray,
        shifts: AnyArray | None = None,
        ctf: AnyArray | None = None,
        *,
        out: AnyArray | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Returns n images as float32, (n, box, box). `angles`, `shifts` and `ctf` are those of Reconstructor.insert.

        If the map is PyTorch's or CuPy's, so are the images, on the map's device. Otherwise they are NumPy's. Or they
        go into `out`, a C-contiguous float32 array on the host or the GPU. They are complete when this returns.
        """
        if (ctf is not None) != self._applies_ctf:
            raise UsageError(
                "this Projector applies the CTF, so it needs the ctf of every image"
                if ctf is None
                else "ctf is given, but this Projector was made without voltage_kv, cs_mm and amplitude_contrast"
            )
        with Listener(progress) as listener, self._turn():
            if self._allocate is None:
                raise Error("the map is undefined, since set_map() failed: call it again")
            table = ParticleTable((shape_of("angles", angles) or (0,))[0], listener)
            table.set_poses(angles)
            if shifts is not None:
                table.set_shifts(shifts)
            if ctf is not None:
                table.set_ctf(ctf, divided=False)
            shape = (table.count, self._box, self._box)
            images = self._allocate(shape) if out is None else out
            self._projector.project(table.rows, open_output(images, shape, self._projector), listener)
            return images

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Projector cannot be pickled or copied")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            if self._busy:
                raise Error("a Projector cannot be used from its own progress callback, or from a signal handler")
            try:
                self._busy = True
                yield
            finally:
                self._busy = False
