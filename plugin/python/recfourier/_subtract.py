"""Signal subtraction."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from numpy.typing import ArrayLike

from . import _native
from ._calls import Listener, Progress
from ._errors import UsageError
from ._options import FileName, make_options
from ._tables import Table, name_indices, name_tables

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import _Check


class SubtractOptions(TypedDict, total=False):
    """The keywords of subtract()."""

    datadir: FileName | None
    passthrough: FileName | None
    stack: FileName | None
    voltage: float | None
    cs: float | None
    amplitude_contrast: float | None
    tomograms: FileName | None
    tomo_hand: Literal[1, -1] | None
    select: str | Sequence[str] | None
    indices: FileName | ArrayLike | None
    class_: int | Literal["all"] | None
    sampling: float | None
    voxel_size: float | None
    crop: int | None
    sym: FileName | None
    helix: Sequence[float] | None
    ctf: bool | None
    no_ctf: bool | None
    phaseFlipped: bool | None
    odd_aberrations: Literal["on", "off", "reversed", "auto"] | None
    ewald: Literal["positive", "negative", "auto"] | None
    invert_contrast: bool | None
    padding: float | Sequence[float] | None
    backend: Literal["auto", "gpu", "cpu", "reference"] | None
    device: int | Sequence[int] | None
    thr: int | Literal["all"] | None
    max_memory: int | str | None
    allow: _Check | Sequence[_Check] | None
    strict: bool | None
    verbose: int | None


def _path(name: FileName | None) -> bytes:
    path = b"" if name is None else os.fsencode(name)
    if b"\0" in path:
        raise UsageError("a path holds a zero byte")
    return path


def subtract(
    input: Table,
    output: FileName,
    *,
    keep: FileName | None = None,
    remove: FileName | None = None,
    halves: Sequence[FileName] | None = None,
    recenter: ArrayLike | Literal["mask"] | None = None,
    output_stacks: int | None = None,
    float16: bool = False,
    revert: bool = False,
    progress: Progress | None = None,
    **options: Unpack[SubtractOptions],
) -> list[Path]:
    """Does what the subtract command does: writes `output`.star and its stacks, and returns the files' names.

    `input` is a table of particles, or what starfile.read returns. Give the mask of what to `keep` in the images, or of
    what to `remove`. Without `halves`, two files, the half maps are made from the table. With `revert`, `input` is a
    table of subtracted particles, and the new one has their first images.
    """
    if halves is not None and (isinstance(halves, str | bytes | os.PathLike) or len(halves) != 2):
        raise UsageError("halves must be the names of two half maps")
    if output_stacks is not None and not 1 <= operator.index(output_stacks) < 2**31:
        raise UsageError(f"output_stacks must be a whole number from 1, not {output_stacks}")
    on_mask = isinstance(recenter, str) and recenter == "mask"
    held: dict[bytes, bytes] = {}
    names = {"input": name_tables(input, held), "indices": name_indices(options.get("indices"), held)}
    checked = make_options({**options, **names, "recenter": None if on_mask else recenter}, _native.RECONSTRUCT)
    while held:
        checked.hold(*held.popitem())
    files = _path(output), _path(keep), _path(remove), [_path(half) for half in halves or ()]
    with Listener(progress, verbose=options.get("verbose") is not None and checked.verbosity >= 1) as listener:
        written = checked.subtract(*files, on_mask, int(output_stacks or 0), bool(float16), bool(revert), listener)
    return [Path(os.fsdecode(name)) for name in written]
