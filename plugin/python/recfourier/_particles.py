"""The values of each image, in the order that the library takes them. It judges them as a table's rows."""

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

_MOST_SKEW = 5e-3  # Of A Aᵀ from the identity. It lets float16 and three decimals pass.


def _refuse_rows(name: str, values: NDArray[np.float32], bad: NDArray[np.bool_], reason: str) -> None:
    if bad.any():
        row = np.argwhere(bad)[0][0]
        shown = ", ".join(f"{value:g}" for value in np.ravel(values[row]))
        raise UsageError(f"{name}[{row}] is {shown}: {reason}")


def _euler_angles_deg(matrices: NDArray[np.float32]) -> NDArray[np.float64]:
    """(rot, tilt, psi) of A = Z(psi) Y(tilt) Z(rot). At a pole rot is arbitrary, so psi comes from psi ± rot."""
    a = matrices.astype(np.float64).transpose(1, 2, 0)
    rot = np.arctan2(a[2, 1], a[2, 0])
    tilt = np.arctan2(np.hypot(a[2, 0], a[2, 1]), a[2, 2])
    total = np.arctan2(a[0, 1] - a[1, 0], a[0, 0] + a[1, 1])
    difference = np.arctan2(a[0, 1] + a[1, 0], a[1, 1] - a[0, 0])
    psi = np.where(a[2, 2] > 0, total - rot, difference + rot)
    return np.asarray(np.degrees([rot, tilt, psi]).T, np.float64)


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
        return self._checked(name, numbers_of(name, array, self.listener), widths)

    def _checked(self, name: str, values: NDArray[np.float32], widths: tuple[int, ...]) -> NDArray[np.float32]:
        if not widths and values.ndim == 0:
            values = np.full(self.count, values)
        shapes: list[tuple[int, ...]] = [(self.count, width) for width in widths] or [(self.count,)]
        if values.shape not in shapes:
            wanted = f"{shapes[0]} to {shapes[-1]}" if len(shapes) > 1 else shapes[0]
            raise UsageError(f"{name} must have the shape {wanted} for {self.count} images, not {values.shape}")
        _refuse_rows(name, values, ~np.isfinite(values), "every value must be finite")
        return values

    def set_poses(self, array: AnyArray) -> None:
        values = numbers_of("angles", array, self.listener)
        if values.ndim == 3:
            self._set_matrices(values)
        else:
            self.rows[:, ANGLES] = self._checked("angles", values, (3,))

    def _set_matrices(self, matrices: NDArray[np.float32]) -> None:
        if matrices.shape != (wanted := (self.count, 3, 3)):
            raise UsageError(f"matrices in angles must have the shape {wanted}, not {matrices.shape}")
        skew = np.abs(matrices @ matrices.transpose(0, 2, 1) - np.eye(3))
        _refuse_rows("angles", matrices, ~(skew < _MOST_SKEW), "that is not a rotation matrix")
        _refuse_rows("angles", matrices, np.linalg.det(matrices) < 0, "that is a reflection, and not a rotation")
        self.rows[:, ANGLES] = _euler_angles_deg(matrices)

    def set_shifts(self, array: AnyArray) -> None:
        self.rows[:, SHIFTS] = self._read("shifts", array, (2,))

    def set_ctf(self, array: AnyArray, *, divided: bool) -> None:
        ctf = self._read("ctf", array, (3, 4, 5, 6))
        self.rows[:, CTF][:, : ctf.shape[1]] = ctf
        self.rows[:, PHASE_SHIFT] = np.radians(self.rows[:, PHASE_SHIFT])
        _refuse_rows("ctf", ctf, (self.rows[:, B_FACTOR] != 0) & divided, "useCTF applies no B factor")

    def set_weights(self, array: AnyArray) -> None:
        self.rows[:, WEIGHT] = self._read("weights", array)

    def set_halves(self, array: AnyArray) -> None:
        halves = self._read("halves", array)
        _refuse_rows("halves", halves, (halves != 1) & (halves != 2), "a half is 1 or 2")
        self.rows[:, HALF] = halves - 1
