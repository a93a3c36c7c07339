from __future__ import annotations

from typing import TYPE_CHECKING

from ._calls import Listener, Progress
from ._errors import UsageError
from ._options import FileName, TableOptions, make_options
from ._result import FloatArray, Result, host_result

if TYPE_CHECKING:
    from typing_extensions import Unpack


def reconstruct(
    input: FileName, *, progress: Progress | None = None, **options: Unpack[TableOptions]
) -> Result[FloatArray]:
    """Makes a map from a table of particles: Xmipp .xmd, RELION .star or cryoSPARC .cs.

    The keywords are the command line's options without their dashes, and `class_` is --class. A flag is True or
    False, and several values are a tuple. No map is written unless `output` names one.

    `progress(done, total)` counts images. It is called on the calling thread, and what it raises cancels the run.
    """
    checked = make_options({"input": input, **options})
    writes = options.get("output") is not None
    for keyword in ("report", "timings"):
        if options.get(keyword) is not None and not writes:
            raise UsageError(f"{keyword} is written together with the map, so it needs output")
    verbosity = 0 if options.get("verbose") is None else checked.verbosity
    with Listener(progress, verbose=verbosity >= 1) as listener:
        maps = checked.reconstruct(writes, listener)
        for stage, seconds in maps.timings().items() if verbosity >= 2 else ():
            listener.summary(f"{stage:<16}{seconds:8.3f} s")
    return host_result(maps)
