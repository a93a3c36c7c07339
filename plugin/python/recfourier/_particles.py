"""The values of each image, checked as the rows of a table are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ._arrays import AnyArray, numbers_of
from ._calls import Listener
from ._errors import UsageError

# The columns of ParticleTable in arrays.hpp.
ANGLES, SHIFTS, CTF = slice(0, 3), slice(3, 5), slice(5, 11)
PHASE_SHIFT, B_FACTOR, CTF_SCALE, WEIGHT, HALF = 8, 9, 10, 11, 12
_COLUMNS = 13

_LEAST_DEFOCUS_ANGSTROM = 20


def _refuse_rows(name: str, values: NDArray[np.float32], bad: NDArray[np.bool_], reason: str) -> None:
    if bad.any():
        row = np.argwhere(bad)[0][0]
        shown = ", ".join(f"{value:g}" for value in np.ravel(values[row]))
        raise UsageError(f"{name}[{row}] is {shown}: {reason}")


@dataclass
class ParticleTable:
    """Filled in argument by argument. Those left out mean no shift, no CTF and a weight of 1."""

    count: int
    listener: Listener

    def __post_init__(self) -> None:
        self.rows = np.zeros((self.count, _COLUMNS), np.float32)
        self.rows[:, [CTF_SCALE, WEIGHT]] = 1

    def _read(self, name: str, array: AnyArray, widths: tuple[int, ...] = ()) -> NDArray[np.float32]:
        """With no widths, there is one value for each image or one for all."""
        values = numbers_of(name, array, self.listener)
        if not widths and values.ndim == 0:
            values = np.full(self.count, values)
        shapes: list[tuple[int, ...]] = [(self.count, width) for width in widths] or [(self.count,)]
        if values.shape not in shapes:
            wanted = f"{shapes[0]} to {shapes[-1]}" if len(shapes) > 1 else shapes[0]
            raise UsageError(f"{name} must have the shape {wanted} for {self.count} images, not {values.shape}")
        _refuse_rows(name, values, ~np.isfinite(values), "every value must be finite")
        return values

    def set_angles(self, array: AnyArray) -> None:
        angles = self.rows[:, ANGLES] = self._read("angles", array, (3,))
        size = np.abs(angles)
        _refuse_rows("angles", angles, (size == 999) | (size >= 9999), "that is a placeholder, and not a pose")

    def set_shifts(self, array: AnyArray, box: int) -> None:
        shifts = self.rows[:, SHIFTS] = self._read("shifts", array, (2,))
        _refuse_rows("shifts", shifts, np.abs(shifts) > box, f"that is larger than the box of {box} pixels")

    def set_ctf(self, array: AnyArray, *, divided: bool) -> None:
        ctf = self._read("ctf", array, (3, 4, 5, 6))
        self.rows[:, CTF][:, : ctf.shape[1]] = ctf
        self.rows[:, PHASE_SHIFT] = np.radians(self.rows[:, PHASE_SHIFT])
        defocus = ctf[:, :2]
        _refuse_rows("ctf", ctf, (defocus == -999) | (np.abs(defocus) > 1e7), "its defocus is a placeholder")
        if self.count > 0 and (largest := np.abs(defocus).max()) < _LEAST_DEFOCUS_ANGSTROM:
            raise UsageError(f"the largest defocus in ctf is {largest:g}, and it must be in angstroms")
        _refuse_rows("ctf", ctf, (self.rows[:, B_FACTOR] != 0) & divided, "useCTF applies no B factor")

    def set_weights(self, array: AnyArray) -> None:
        weights = self.rows[:, WEIGHT] = self._read("weights", array)
        _refuse_rows("weights", weights, weights < 0, "a weight must not be negative")

    def set_halves(self, array: AnyArray) -> None:
        halves = self._read("halves", array)
        _refuse_rows("halves", halves, (halves != 1) & (halves != 2), "a half is 1 or 2")
        self.rows[:, HALF] = halves - 1
