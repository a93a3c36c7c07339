from __future__ import annotations

import atexit
import numbers
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NoReturn, overload

import numpy as np

from . import _native
from ._arrays import AnyArray, open_images
from ._calls import Listener, Progress, stop_other_threads
from ._errors import Error, UsageError
from ._options import MapOptions, make_options
from ._particles import HALF, WEIGHT, ParticleTable
from ._result import DeviceMap, FloatArray, Result, device_result, host_result

if TYPE_CHECKING:
    from typing_extensions import Unpack

_IMAGE_IDS = 2**32 - 1  # The backends number images in 32 bits, and keep the last number for themselves.


def make_optics(box: int, applies_ctf: bool, given: dict[str, float | None]) -> _native.Optics:
    """There are no defaults, since a guess would give a wrong map."""
    if isinstance(box, bool) or not isinstance(box, numbers.Integral):
        raise TypeError(f"box must be a whole number of pixels, not {type(box).__name__}")
    if abs(box) >= 2**31:
        raise UsageError(f"the box cannot be {box} pixels")
    ranges = {"voltage_kv": (10, 5000), "cs_mm": (-1000, 1000), "amplitude_contrast": (-1, 1)}
    values = []
    for name, (low, high) in ranges.items():
        value = given[name]
        if (value is not None) != applies_ctf:
            raise UsageError(f"the CTF needs {name}" if applies_ctf else f"{name} has no use with ctf=False")
        if value is not None and not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be one number, not {type(value).__name__}")
        if value is not None and not low <= float(value) <= high:
            raise UsageError(f"{name} must be from {low} to {high}, not {value}")
        values.append(float(value or 0))
    return _native.Optics(int(box), *values)


@dataclass
class _History:
    """What went into the sums."""

    images: int = 0
    own_split: bool = False
    spoiled_by: str | None = None

    def notices(self) -> Iterator[str]:
        if self.own_split:
            yield (
                "no halves were given, so the images alternate; if their poses were refined together, "
                "the halves are not independent and their FSC is too optimistic"
            )


class Reconstructor:
    """Makes a map from images in memory: insert() any number of times, then finish().

    `box` is the side of the images in pixels, and `map_box` is the command line's --box. The other keywords are those
    of reconstruct() that concern neither a table nor files. The CTF is corrected if `voltage_kv`, `cs_mm` and
    `amplitude_contrast` are given, with `sampling`. Several threads may share a Reconstructor: their calls take turns.
    """

    def __init__(
        self,
        box: int,
        *,
        map_box: int | None = None,
        voltage_kv: float | None = None,
        cs_mm: float | None = None,
        amplitude_contrast: float | None = None,
        **options: Unpack[MapOptions],
    ) -> None:
        self._options = make_options({**options, "box": map_box}, _native.RECONSTRUCTOR)
        microscope = {"voltage_kv": voltage_kv, "cs_mm": cs_mm, "amplitude_contrast": amplitude_contrast}
        applies_ctf = self._options.applies_ctf
        self._applies_ctf = (
            any(value is not None for value in microscope.values()) if applies_ctf is None else applies_ctf
        )
        optics = make_optics(box, self._applies_ctf, microscope)
        in_angstroms = options.get("helix") is not None or options.get("recenter") is not None
        in_angstroms = in_angstroms or (self._options.validates and options.get("voxel_size") is None)
        if options.get("sampling") is None and (self._applies_ctf or in_angstroms):
            raise UsageError("a CTF, a helix, recenter or validate needs sampling, the pixel size in angstroms")

        self._box = int(box)
        self._history = _History()
        self._lock = threading.RLock()
        self._busy = False
        with Listener() as listener:
            self._accumulator: _native.Accumulator | None = _native.Accumulator(self._options, optics, listener)
            self._device = self._accumulator.device
            _alive.add(self)

    @property
    def device(self) -> int | None:
        """The GPU that it works on, or None for the CPU."""
        return self._device

    def insert(
        self,
        images: AnyArray,
        angles: AnyArray,
        shifts: AnyArray | None = None,
        ctf: AnyArray | None = None,
        weights: AnyArray | None = None,
        *,
        halves: AnyArray | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Adds n images. Each array may be on the host or a GPU, and may be reused once this returns.

        images   (n, box, box), indexed [image, y, x].
        angles   (n, 3): rot, tilt and psi in degrees, as in RELION and Xmipp. Or (n, 3, 3): rotation matrices A,
                 such that the map's point r = (x, y, z) appears in the image at (A @ r)[:2].
        shifts   (n, 2): the x and y that centre each image, in pixels.
        ctf      (n, 3) to (n, 6): defocus U and V in Å and their angle in degrees, then optionally the phase shift
                 in degrees, the B factor in Å² and the scale.
        weights  (n,), or one for all. An image of weight 0 is left out.
        halves   (n,), or one for all: 1 or 2. It needs half_maps, and without it the images alternate.

        A call that is refused for its arguments changes nothing. One that fails or is cancelled while it inserts
        leaves the sums undefined, and then only clear() works.
        """
        if (ctf is not None) != self._applies_ctf:
            raise UsageError(
                "this Reconstructor corrects the CTF, so it needs the ctf of every image"
                if ctf is None
                else "ctf is given, but this Reconstructor was made without voltage_kv, cs_mm and amplitude_contrast"
            )
        if halves is not None and not self._options.half_maps:
            raise UsageError("halves is given, but this Reconstructor was made without half_maps=True")

        with Listener(progress) as listener, self._turn() as accumulator:
            history = self._history
            source = open_images(images, self._box, accumulator)
            table = ParticleTable(source.count, listener)
            table.set_poses(angles)
            if shifts is not None:
                table.set_shifts(shifts)
            if ctf is not None:
                table.set_ctf(ctf, divided=self._options.divides_by_ctf)
            if weights is not None:
                table.set_weights(weights)
            if halves is not None:
                table.set_halves(halves)
            elif self._options.half_maps:
                table.rows[:, HALF] = (history.images + np.arange(source.count)) % 2
                history.own_split = True

            table.rows[accumulator.screen(table.rows, history.images % _IMAGE_IDS), WEIGHT] = 0
            with self._changing_sums():
                step = accumulator.batch_size
                for first in range(0, source.count, step):
                    listener.poll()
                    end = min(first + step, source.count)
                    first_id = history.images % (_IMAGE_IDS - step)
                    accumulator.insert(*source.batch(first, end), table.rows[first:end], first_id, listener)
                    history.images += end - first
                    if progress is not None:
                        progress(end, source.count)

    @overload
    def finish(self, *, on_device: Literal[False] = False) -> Result[FloatArray]: ...
    @overload
    def finish(self, *, on_device: Literal[True]) -> Result[DeviceMap]: ...
    def finish(self, *, on_device: bool = False) -> Result[FloatArray] | Result[DeviceMap]:
        """The map of all the images so far. More can be inserted afterwards.

        With `on_device`, the result's map stays on the GPU. Half maps always come to the host.
        """
        if on_device and self._device is None:
            raise UsageError("on_device needs a GPU, and this Reconstructor works on the CPU")
        with Listener() as listener, self._turn() as accumulator:
            try:
                accumulator.wait(listener)
            except Error as error:  # Ctrl-C here costs nothing: the wait still ends.
                self._history.spoiled_by = str(error)
                raise
            history = self._history
            maps = accumulator.finish(bool(on_device), list(history.notices()), listener)
            return device_result(maps) if on_device else host_result(maps)

    def clear(self) -> None:
        """Forgets every image, and any failure. It is quicker than making a new Reconstructor."""
        with Listener() as listener, self._turn(needs_sums=False) as accumulator:
            with self._changing_sums():
                accumulator.clear(listener)
            self._history = _History()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Reconstructor cannot be pickled or copied")

    @contextmanager
    def _turn(self, *, needs_sums: bool = True) -> Iterator[_native.Accumulator]:
        with self._lock:
            if self._busy:
                raise Error("a Reconstructor cannot be used from its own progress callback, or from a signal handler")
            if self._accumulator is None:
                raise Error("this Reconstructor was released, because the interpreter is exiting")
            if needs_sums and (cause := self._history.spoiled_by) is not None:
                raise Error(f"the sums are undefined after an earlier failure ({cause}): call clear() to start again")
            try:
                self._busy = True
                yield self._accumulator
            finally:
                self._busy = False

    @contextmanager
    def _changing_sums(self) -> Iterator[None]:
        # Marked beforehand, so that no exception, wherever it strikes, leaves them looking sound.
        self._history.spoiled_by = "it was interrupted"
        try:
            yield
        except BaseException as error:
            self._history.spoiled_by = str(error) or type(error).__name__
            raise
        self._history.spoiled_by = None


_alive: weakref.WeakSet[Reconstructor] = weakref.WeakSet()


@atexit.register
def _release_all() -> None:
    """Ends each backend's threads while CUDA is still loaded. Python need not destroy what is alive at its exit."""
    stop_other_threads()
    for reconstructor in list(_alive):
        reconstructor._accumulator = None
