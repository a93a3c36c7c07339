from __future__ import annotations

import html
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._audit import Audit, audit_of
from ._calls import Listener
from ._errors import UsageError
from ._notebook import fsc_chart
from ._options import FileName

FloatArray = NDArray[np.float32]


class DeviceMap:
    """A float32 map in a GPU's memory. cupy.from_dlpack and torch.from_dlpack take it without a copy."""

    def __init__(self, array: _native._DLPackArray, box: int) -> None:
        self._array = array
        self.shape = (box, box, box)

    def __dlpack__(self, **keywords: Any) -> Any:
        # The map was complete before this object was made, so it is ready on whichever stream the consumer names.
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("this map is on the GPU: use cupy.from_dlpack or torch.from_dlpack, or finish() for NumPy")

    def __repr__(self) -> str:
        return f"<recfourier.DeviceMap of shape {self.shape} on GPU {self.__dlpack_device__()[1]}>"


MapT = TypeVar("MapT", FloatArray, DeviceMap)


@dataclass(frozen=True, eq=False)
class Validation:
    """What validate=True finds. A figure or a map is None where it could not be had, or was not asked for."""

    resolution: float | None
    """In angstroms, from the corrected FSC."""
    unmasked_resolution: float | None
    b_factor: float | None
    """The one that was applied, in Å²."""
    cfar: float | None
    scf: float | None
    mask: FloatArray | None = field(repr=False)
    sharpened: FloatArray | None = field(repr=False)
    local_resolution: FloatArray | None = field(repr=False)
    locally_filtered: FloatArray | None = field(repr=False)
    """With local_resolution, the sharpened map with each region filtered by its own FSC."""
    unmasked_fsc: NDArray[np.float64] = field(repr=False)
    masked_fsc: NDArray[np.float64] | None = field(repr=False)
    randomized_fsc: NDArray[np.float64] | None = field(repr=False)
    corrected_fsc: NDArray[np.float64] = field(repr=False)
    reslog: dict[int, float | None]
    """With reslog=True, the resolution for each number of particles."""
    reslog_b_factor: float | None


def _validation(maps: _native.Reconstruction) -> Validation | None:
    if (members := maps.validation()) is None:
        return None
    for name in [name for name in members if name.endswith("_fsc")]:
        members[name] = np.array(members[name]) if members[name] else None
    return Validation(**members)


@dataclass(frozen=True, eq=False, repr=False)
class ClassMaps(Generic[MapT]):
    """The maps of one class. The members are those of Result."""

    map: MapT
    halves: tuple[FloatArray, FloatArray] | None
    fsc: NDArray[np.float64] | None
    resolution: float | None
    images: int
    validation: Validation | None = None


def class_maps(maps: _native.Reconstruction, full: MapT) -> ClassMaps[MapT]:
    halves, fsc = maps.halves(), maps.fsc
    return ClassMaps(
        map=full,
        halves=(halves[0], halves[1]) if halves else None,
        fsc=np.array(fsc) if fsc else None,
        resolution=maps.resolution_angstrom,
        images=maps.images,
        validation=_validation(maps),
    )


class Result(Generic[MapT]):
    """What a reconstruction made. Its arrays are the library's own memory, which lasts as long as any of them."""

    def __init__(self, maps: _native.Maps, classes: dict[int, ClassMaps[MapT]]) -> None:
        first = maps.classes()[0]
        self._maps = maps
        self._box = first.box
        self.classes: dict[int, ClassMaps[MapT]] = classes
        """By class number, which is 0 where classes were ignored."""
        self.voxel_size: float = first.voxel_angstrom
        """In angstroms."""
        self.warnings: list[str] = maps.warnings()
        """What was left out or withheld, and what is poor. Each was also issued as a MapWarning."""
        self.notices: list[str] = maps.notices()
        """Each was also issued as a Notice, but that of a missing GPU only once."""
        self.audit: Audit | None = audit_of(maps)
        """With audit=True or reweight=True, how each particle and micrograph fits the half maps."""

    def _only(self) -> ClassMaps[MapT]:
        if len(self.classes) != 1:
            raise UsageError(f"there is a map for each of the classes {list(self.classes)}: use .classes[N]")
        return next(iter(self.classes.values()))

    @property
    def map(self) -> MapT:
        """float32, indexed [z, y, x], with the origin at box // 2."""
        return self._only().map

    @property
    def halves(self) -> tuple[FloatArray, FloatArray] | None:
        """The two half maps, if they were asked for."""
        return self._only().halves

    @property
    def fsc(self) -> NDArray[np.float64] | None:
        """The half maps' Fourier shell correlation, for shells 0 to box // 2."""
        return self._only().fsc

    @property
    def frequencies(self) -> NDArray[np.float64]:
        """Those of the FSC's shells, in 1/Å."""
        return np.arange(self._box // 2 + 1) / (self._box * self.voxel_size)

    @property
    def resolution(self) -> float | None:
        """At FSC 0.143, in angstroms: corrected with validate=True, else unmasked. None if there is none."""
        return self._only().resolution

    @property
    def validation(self) -> Validation | None:
        """The mask, the sharpened map and the figures of validate=True."""
        return self._only().validation

    @property
    def images(self) -> int:
        """How many went into the map."""
        return self._only().images

    def save(self, path: FileName) -> list[str]:
        """Writes what the command line writes with `-o path`: every file, or none. Returns their names."""
        name = os.fsencode(path)
        if b"\0" in name:
            raise UsageError("the path holds a zero byte")
        with Listener() as listener:
            return [os.fsdecode(written) for written in self._maps.save(name, listener)]

    def __repr__(self) -> str:
        images = sum(maps.images for maps in self.classes.values())
        doubts = "".join(f"Warning: {line}\n" for line in self.warnings)
        return f"{doubts}<recfourier.Result: box {self._box}, {self.voxel_size:g} Å a voxel, {images} images>"

    def _repr_html_(self) -> str:
        curves: dict[str, NDArray[np.float64]] = {}
        for number, maps in self.classes.items():
            if maps.fsc is None:
                continue
            name = "unmasked" if maps.validation is None else "corrected"
            figure = "no resolution" if maps.resolution is None else f"{maps.resolution:.2f} Å"
            curve = maps.fsc if maps.validation is None else maps.validation.corrected_fsc
            curves[f"class {number}, {name}: {figure}" if number else f"{name}: {figure}"] = curve
            if maps.validation is not None and len(self.classes) == 1:
                curves["unmasked"] = maps.validation.unmasked_fsc
        text = f'<pre style="white-space: pre-wrap">{html.escape(repr(self))}</pre>'
        return text + (fsc_chart(curves, float(self.frequencies[-1])) if curves else "")

    def __reduce__(self) -> tuple[Callable[..., Result[FloatArray]], tuple[bytes, list[FloatArray]]]:
        if any(isinstance(maps.map, DeviceMap) for maps in self.classes.values()):
            raise TypeError("a Result whose map is on the GPU cannot be pickled or copied: finish() without on_device")
        return _unpickle, (self._maps.description(), self._maps.volumes())


def _unpickle(description: bytes, volumes: list[FloatArray]) -> Result[FloatArray]:
    """Pickles name this function, so it must stay where it is."""
    maps = _native.Maps(description)
    for empty, voxels in zip(maps.volumes(), volumes, strict=True):
        empty[...] = voxels
    return host_result(maps)


def host_result(maps: _native.Maps) -> Result[FloatArray]:
    return Result(maps, {each.class_number: class_maps(each, each.map()) for each in maps.classes()})


def device_result(maps: _native.Maps) -> Result[DeviceMap]:
    (only,) = maps.classes()
    return Result(maps, {0: class_maps(only, DeviceMap(maps.device_map(), only.box))})
