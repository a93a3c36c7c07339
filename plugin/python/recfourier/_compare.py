from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import AnyArray, file_or_cube
from ._calls import Listener
from ._errors import UsageError
from ._options import FileName, make_options
from ._result import FloatArray


@dataclass(frozen=True, eq=False)
class Comparison:
    """What compare() finds. With a mask, every figure is of the masked maps."""

    error: float
    """|map - reference| / |reference|, inside the inscribed sphere or the mask."""
    fitted_error: float
    """The same after the least-squares fit map = scale * reference + offset."""
    scale: float
    offset: float
    resolution_05: float | None
    """At FSC 0.5, in angstroms. None if the maps do not correlate."""
    resolution_0143: float | None
    corrected_resolution: float | None
    """With a mask: at FSC 0.143, without the correlation that the mask itself makes."""
    fsc: NDArray[np.float64] = field(repr=False)
    frequencies: NDArray[np.float64] = field(repr=False)
    """Those of the FSC's shells, in 1/Å."""
    difference: FloatArray | None = field(repr=False)
    """If it was asked for: the map less the reference, which is first brought to the map's grey scale."""


def compare(
    map: FileName | AnyArray,
    reference: FileName | AnyArray,
    *,
    mask: FileName | AnyArray | None = None,
    difference: FileName | bool | None = None,
    sampling: float | None = None,
    thr: int | Literal["all"] | None = None,
) -> Comparison:
    """Does what the compare command does. Each map is a file, or an array indexed [z, y, x].

    `sampling` is the voxel size of arrays, in angstroms. `difference=True` gives the difference as an array, and a path
    also writes it.
    """
    checked = make_options({"sampling": sampling, "thr": thr}, _native.VALIDATE)
    first, second = file_or_cube("map", map), file_or_cube("reference", reference)
    if sampling is not None and isinstance(first, bytes) and isinstance(second, bytes):
        raise UsageError("sampling is the voxel size of arrays, and files state their own")
    region = None if mask is None else file_or_cube("mask", mask)
    path = b"" if difference is None or isinstance(difference, bool) else file_or_cube("difference", difference)
    if not isinstance(path, bytes):
        raise TypeError("difference must be True, False or a path")
    with Listener() as listener:
        members = _native.Comparison(checked, first, second, region, bool(difference), path, listener).members()
    fsc = np.array(members.pop("fsc"))
    return Comparison(fsc=fsc, frequencies=np.arange(len(fsc)) * members.pop("frequency_step"), **members)
