"""Tables and indices that are in memory, as the bytes of the files that would hold them."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ._errors import UsageError
from ._options import FileName


@runtime_checkable
class DataFrame(Protocol):
    """pandas' own, which this package does not import."""

    @property
    def columns(self) -> Iterable[Any]: ...
    def to_csv(self, *arguments: Any, **keywords: Any) -> Any: ...


Table = FileName | DataFrame | Mapping[str, Any]
"""A file, or what starfile.read returns."""


def _block(name: str, block: object) -> str:
    if isinstance(block, DataFrame):
        labels = "".join(f"_{str(label).lstrip('_')}\n" for label in block.columns)
        rows = block.to_csv(
            sep=" ", header=False, index=False, na_rep="nan", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
        )
        return f"data_{name}\nloop_\n{labels}{rows}\n"
    if isinstance(block, Mapping):
        return f"data_{name}\n" + "".join(f'_{label} "{value}"\n' for label, value in block.items())
    raise TypeError(f"the block {name!r} must be a DataFrame or a dict of values, not {type(block).__name__}")


def _star_text(table: object) -> str:
    if isinstance(table, DataFrame):
        return _block("particles", table)
    if not isinstance(table, Mapping):
        raise TypeError(f"a table is a path, a DataFrame or a dict of STAR blocks, not {type(table).__name__}")
    if not any(isinstance(block, DataFrame | Mapping) for block in table.values()):
        if not all(np.isscalar(value) for value in table.values()):
            raise TypeError("a dict must hold STAR blocks, each a DataFrame, as starfile.read returns them")
        return _block("", table)  # An optimisation set.
    return "".join(_block(name, block) for name, block in table.items())


def _is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def name_tables(tables: Table | Sequence[Table], held: dict[bytes, bytes]) -> list[object]:
    """The paths, and a name for each table in memory, under which `held` gets its text."""
    listed = list(tables) if isinstance(tables, Sequence) and not _is_path(tables) else [tables]
    names: list[object] = []
    for number, table in enumerate(listed, 1):
        if _is_path(table):
            names.append(table)
            continue
        name = b"<table>" if len(listed) == 1 else b"<table %d>" % number
        held[name] = os.fsencode(_star_text(table))
        names.append(name)
    return names


def name_indices(indices: object, held: dict[bytes, bytes]) -> object:
    """The same for `indices`."""
    if indices is None or _is_path(indices):
        return indices
    array = np.asarray(indices)
    if array.dtype.kind not in "biuf" or np.squeeze(array).ndim > 1:
        raise UsageError("indices must be a path, a list of rows from 0, or a True or False for every row")
    content = io.BytesIO()
    np.save(content, array.ravel())
    held[b"<indices>"] = content.getvalue()
    return b"<indices>"
