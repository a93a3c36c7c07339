"""Calls into the library: what they tell the caller, and how they end when the interpreter does."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import warnings
from collections.abc import Callable
from types import FrameType

from ._errors import MapWarning, Notice

Progress = Callable[[int, int], object]


class _Calls:
    """The calls in progress. Python kills daemon threads as it ends, which aborts the process if one is in C++."""

    def __init__(self) -> None:
        self.told_of_cpu = False
        self.reset()

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.running: set[Listener] = set()
        self.exiting_thread: int | None = None

    def stop_other_threads(self) -> None:
        with self.changed:
            self.exiting_thread = threading.get_ident()
            self.changed.wait_for(lambda: all(call.thread == self.exiting_thread for call in self.running))


_calls = _Calls()
os.register_at_fork(after_in_child=_calls.reset)
stop_other_threads = atexit.register(_calls.stop_other_threads)


def warn(line: str, category: type[UserWarning] = Notice) -> None:
    """Issues a warning at the caller's line, however deep in this package it comes up."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("recfourier."):
        level, frame = level + 1, frame.f_back
    warnings.warn(line, category, stacklevel=level)


class Listener:
    """Hears the library on the calling thread. Every call into the library is made inside `with Listener()`."""

    def __init__(self, progress: Progress | None = None, *, verbose: bool = False) -> None:
        if progress is not None and not callable(progress):
            raise TypeError(f"progress must be a function of (done, total), not {type(progress).__name__}")
        self.progress = progress
        self.verbose = verbose
        self.thread = threading.get_ident()

    def __enter__(self) -> Listener:
        with _calls.changed:
            self.poll()
            _calls.running.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        with _calls.changed:
            _calls.running.discard(self)
            _calls.changed.notify_all()

    def poll(self) -> None:
        if _calls.exiting_thread not in (None, self.thread):
            raise SystemExit  # It ends a thread without a traceback.

    def summary(self, line: str) -> None:
        if self.verbose:
            print(line, file=sys.stderr)

    def notice(self, line: str) -> None:
        warn(line)

    def notice_of_cpu(self, line: str) -> None:
        if not _calls.told_of_cpu:
            _calls.told_of_cpu = True
            warn(line)

    def warning(self, line: str) -> None:
        warn(line, MapWarning)


class Transcript(Listener):
    """Keeps the summary's lines, and does not print them."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def summary(self, line: str) -> None:
        self.lines.append(line)
