from __future__ import annotations

from dataclasses import dataclass, field

from . import _native
from ._calls import Listener


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    compute_capability: tuple[int, int]
    memory_bytes: int


@dataclass(frozen=True)
class Devices:
    """It is true if there is a GPU, and str() gives what `reconstruct-fourier devices` prints."""

    gpus: tuple[Gpu, ...]
    problem: str | None
    """Why there is no GPU."""
    _text: str = field(repr=False)

    def __bool__(self) -> bool:
        return bool(self.gpus)

    def __str__(self) -> str:
        return self._text


def devices() -> Devices:
    """The GPUs, or exactly why there is none. It loads the driver, but makes no context."""
    with Listener() as listener:
        survey = _native.Survey(listener)
    gpus = tuple(Gpu(index, name, divmod(version, 10), memory) for index, name, version, memory in survey.gpus())
    return Devices(gpus, survey.problem or None, survey.text.rstrip("\n"))
