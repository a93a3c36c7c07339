"""Runs one command and measures it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

# Symmetries are timed on the images of one asymmetric specimen.
ENVIRONMENT = {**os.environ, "RECFOURIER_ALLOW": "symmetry"}


class RunError(Exception):
    """A command failed, or could not be started."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # Of the largest process, if it started others.
    output: str
    disk_bytes: int  # Those that it read from a disk, and not from the page cache.


@contextlib.contextmanager
def on_cores(count: int | None) -> Iterator[None]:
    """Confines this process, and so what it starts, to its first `count` cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def end_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def execute(command: Sequence[str], folder: Path, timeout_s: float, cores: int | None = None) -> Finished:
    with tempfile.TemporaryFile() as log, on_cores(cores):
        start = time.perf_counter()
        try:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise RunError(f"cannot start {command[0]}: {error.strerror}") from error
        watchdog = threading.Timer(timeout_s, end_group, [child.pid])
        watchdog.start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
        except BaseException:
            end_group(child.pid)
            child.wait()
            raise
        finally:
            watchdog.cancel()
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read().decode(errors="replace")
    if child.returncode != 0:
        cause = f"ran past {timeout_s:g} s" if seconds >= timeout_s else f"ended with status {child.returncode}"
        raise RunError(f"{' '.join(command)} {cause}: {' '.join(output.split())[-400:]}")
    return Finished(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output, usage.ru_inblock * 512)
