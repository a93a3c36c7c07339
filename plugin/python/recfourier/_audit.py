from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

_PARTICLE = np.dtype([("row", np.uint32), ("scale", np.float32), ("scale_error", np.float32), ("noise", np.float32)])


class Micrograph(NamedTuple):
    """The audit of one micrograph or tilt series: a row of MAP_micrographs.star."""

    name: str
    verdict: str
    """'sound', or some of 'weak', 'blurred' and 'ice' with '+' between them."""
    particles: int
    scale: float
    coarse_scale: float
    fine_scale: float
    noise: float
    ice_ring: float | None
    ice_ring_resolution: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What audit=True finds. The arrays have an entry for each particle that was used, in the table's order."""

    rows: NDArray[np.int64]
    """The particles' rows, counted from 0. In a table that has a row for each tilt, each particle's first."""
    scale: NDArray[np.float32]
    """How much of its half map's projection an image holds: 1 on average, and 0 for junk."""
    scale_error: NDArray[np.float32]
    noise: NDArray[np.float32]
    micrographs: list[Micrograph]
    """The worst first."""

    def __repr__(self) -> str:
        return f"<recfourier.Audit of {len(self.rows)} particles in {len(self.micrographs)} micrographs>"


def audit_of(maps: _native.Maps) -> Audit | None:
    if (members := maps.audit()) is None:
        return None
    particles = np.frombuffer(members[0], _PARTICLE)
    return Audit(
        rows=particles["row"].astype(np.int64) - 1,
        scale=particles["scale"].copy(),
        scale_error=particles["scale_error"].copy(),
        noise=particles["noise"].copy(),
        micrographs=[Micrograph(*each) for each in members[1]],
    )
