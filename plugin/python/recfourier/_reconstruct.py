from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from . import _native
from ._arrays import AnyArray, file_or_cube
from ._calls import Listener, Progress, Transcript
from ._errors import UsageError
from ._options import FileName, TableOptions, ValidateOptions, make_options
from ._result import FloatArray, Result, host_result
from ._tables import Table, name_indices, name_tables

if TYPE_CHECKING:
    from typing_extensions import Unpack


def reconstruct(
    input: Table | Sequence[Table], *, progress: Progress | None = None, **options: Unpack[TableOptions]
) -> Result[FloatArray]:
    """Makes a map from a table of particles: Xmipp .xmd, RELION .star or cryoSPARC .cs.

    It also takes what starfile.read returns, and a list of several tables. `indices` may be an array.

    The keywords are the command line's options without their dashes, and `class_` is --class. A flag is True or
    False, and several values are a tuple. No map is written unless `output` names one.

    `progress(done, total)` counts images. It is called on the calling thread, and what it raises cancels the run.
    """
    checked = _with_tables(input, options)
    return _run(checked.reconstruct, checked, options, progress)


def inspect(input: Table | Sequence[Table], **options: Unpack[TableOptions]) -> str:
    """Makes every check of reconstruct() that needs no pixels, and returns what the inspect command prints.

    It raises an Error that lists the problems. It writes no file but `save_table`, which needs no images.
    """
    checked = _with_tables(input, options)
    listener = Transcript()
    with listener:
        checked.inspect(listener)
    return "\n".join(listener.lines)


def _with_tables(input: Table | Sequence[Table], options: TableOptions) -> _native.Options:
    held: dict[bytes, bytes] = {}
    names = {"input": name_tables(input, held), "indices": name_indices(options.get("indices"), held)}
    checked = make_options({**options, **names}, _native.RECONSTRUCT)
    while held:
        checked.hold(*held.popitem())
    return checked


def validate(
    half1: FileName | AnyArray, half2: FileName | AnyArray, **options: Unpack[ValidateOptions]
) -> Result[FloatArray]:
    """Masks, sharpens and judges any program's half maps, as the validate command does.

    They are two files, or two arrays indexed [z, y, x], which need `sampling`.

    The result's map is their mean, and its `validation` has the rest. No file is written unless `output` names a map.
    """
    checked = make_options(options, _native.VALIDATE)
    first, second = file_or_cube("half1", half1), file_or_cube("half2", half2)
    if isinstance(first, bytes) and isinstance(second, bytes):
        return _run(functools.partial(checked.validate, first, second), checked, options, None)
    if isinstance(first, bytes) or isinstance(second, bytes):
        raise TypeError("the half maps must be two paths or two arrays, not one of each")
    if options.get("sampling") is None and options.get("voxel_size") is None:
        raise UsageError("half maps that are arrays need sampling, their voxel size in angstroms")
    return _run(functools.partial(checked.validate_arrays, first, second), checked, options, None)


def _run(
    call: Callable[[bool, Listener], _native.Maps],
    checked: _native.Options,
    options: Mapping[str, object],
    progress: Progress | None,
) -> Result[FloatArray]:
    writes = options.get("output") is not None
    for keyword in ("report", "timings"):
        if options.get(keyword) is not None and not writes:
            raise UsageError(f"{keyword} is written together with the map, so it needs output")
    verbosity = 0 if options.get("verbose") is None else checked.verbosity
    with Listener(progress, verbose=verbosity >= 1) as listener:
        maps = call(writes, listener)
        for stage, seconds in maps.timings().items() if verbosity >= 2 else ():
            listener.summary(f"{stage:<16}{seconds:8.3f} s")
    return host_result(maps)
