"""The caller's arrays, on the host or a GPU. Every error names the argument."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._calls import Listener
from ._errors import UsageError

# DLPack's numbers.
_CUDA_MEMORY = (2, 13)  # Plain and managed.
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6
_LEGACY_DEFAULT_STREAM = 1

_PIXEL_TYPES = ("float32", "float16", "int16", "uint16", "int8", "uint8")


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...


AnyArray = ArrayLike | SupportsDLPack


def gpu_of(array: Any) -> int | None:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if int(kind) in _CUDA_MEMORY else None


def _on_its_gpu(array: Any) -> contextlib.AbstractContextManager[object]:
    """PyTorch exports a tensor only while its GPU is the current one."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(array, torch.Tensor):
        return contextlib.nullcontext()
    scope: contextlib.AbstractContextManager[object] = torch.cuda.device(array.device)
    return scope


def _borrow(name: str, array: Any, stream: int) -> _native.Array:
    """Its producer makes `stream` wait for the work that is queued on its own current stream."""
    try:
        with _on_its_gpu(array):
            return _native.Array(array.__dlpack__(stream=stream))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} cannot be read through DLPack: {error}") from error


def _type_name(array: _native.Array) -> str:
    code, bits, lanes = array.dtype
    if code in _TYPE_NAMES and lanes == 1:
        return f"{_TYPE_NAMES[code]}{bits}"
    return "bool" if code == _BOOL else f"DLPack type {code} of {bits * lanes} bits"


def _on_host(name: str, array: Any) -> NDArray[Any]:
    if not hasattr(array, "__dlpack_device__") and hasattr(array, "__cuda_array_interface__"):
        raise TypeError(f"{name} is on a GPU and has no __dlpack__: wrap it with cupy.asarray or torch.as_tensor")
    if np.ma.is_masked(array):
        raise UsageError(f"{name} has masked values")
    try:
        only_dlpack = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
        values: NDArray[Any] = np.from_dlpack(array) if only_dlpack else np.asarray(array)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} is not an array of numbers: {error}") from error
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}")
    return values


def numbers_of(name: str, array: AnyArray, listener: Listener) -> NDArray[np.float32]:
    """A copy on the host. It is meant for a few values an image."""
    if gpu_of(array) is not None:
        borrowed = _borrow(name, array, _LEGACY_DEFAULT_STREAM)
        if not _type_name(borrowed).startswith(("int", "uint", "float", "bool")):
            raise TypeError(f"{name} must hold integers, float16, float32 or float64, not {_type_name(borrowed)}")
        array = borrowed.download(listener)
    with np.errstate(over="ignore"):  # What becomes infinite is refused by its row.
        return _on_host(name, array).astype(np.float32)


def file_or_cube(name: str, given: Any) -> bytes | NDArray[np.float32]:
    """A map's path, or its voxels on the host."""
    if isinstance(given, str | bytes | os.PathLike):
        path = os.fsencode(given)
        if not path or b"\0" in path:
            raise UsageError(f"the path of {name} is empty or holds a zero byte")
        return path
    shape = shape_of(name, given)
    if len(shape) != 3 or len(set(shape)) != 1 or shape[0] == 0:
        raise UsageError(f"{name} must be a path, or have the shape (box, box, box), not {shape}")
    if gpu_of(given) is not None:
        with Listener() as listener:
            given = numbers_of(name, given, listener)
    with np.errstate(over="ignore"):  # The library refuses what becomes infinite.
        return np.require(_on_host(name, given), np.float32, ["C", "A"])


def _check_image_shape(shape: tuple[int, ...], box: int) -> None:
    if shape[1:] != (box, box):
        raise UsageError(f"images must have the shape (n, {box}, {box}), not {shape}")


class HostImages:
    """Converts a batch at a time, so that a large or memory-mapped stack is never copied whole."""

    def __init__(self, images: AnyArray, box: int) -> None:
        self._images = _on_host("images", images)
        _check_image_shape(self._images.shape, box)
        self.count = len(self._images)

    def batch(self, first: int, end: int) -> tuple[_native.Array, int]:
        """An array that holds those images back to back, and the place of the first one in it."""
        name = self._images.dtype.name
        with np.errstate(over="ignore"):  # The backend refuses what becomes infinite.
            pixels = np.require(self._images[first:end], name if name in _PIXEL_TYPES else "float32", ["C", "A"])
        return _native.Array(pixels), 0


class DeviceImages:
    """They are read where they lie."""

    def __init__(self, images: AnyArray, box: int, stream: int) -> None:
        self._images = _borrow("images", images, stream)
        shape, strides = tuple(self._images.shape), self._images.strides
        _check_image_shape(shape, box)
        self.count = shape[0]
        if _type_name(self._images) not in _PIXEL_TYPES:
            raise TypeError(
                f"images on a GPU must be {', '.join(_PIXEL_TYPES[:-1])} or {_PIXEL_TYPES[-1]}, "
                f"not {_type_name(self._images)}"
            )
        if self.count > 0 and (strides[1:] != [box, 1] or (self.count > 1 and strides[0] != box * box)):
            raise UsageError("images on a GPU must be C-contiguous: use cupy.ascontiguousarray or Tensor.contiguous")

    def batch(self, first: int, end: int) -> tuple[_native.Array, int]:
        return self._images, first


def open_images(images: AnyArray, box: int, accumulator: _native.Accumulator) -> HostImages | DeviceImages:
    gpu = gpu_of(images)
    if gpu is None:
        return HostImages(images, box)
    if gpu != accumulator.device:
        place = "the CPU" if accumulator.device is None else f"GPU {accumulator.device}"
        raise UsageError(
            f"images are on GPU {gpu}, and this Reconstructor works on {place}: "
            f"make it with backend='gpu' and device={gpu}"
        )
    return DeviceImages(images, box, accumulator.stream)


def shape_of(name: str, array: Any) -> tuple[int, ...]:
    if gpu_of(array) is None:
        return _on_host(name, array).shape
    return tuple(_borrow(name, array, _LEGACY_DEFAULT_STREAM).shape)


def _floats_in_place(name: str, array: Any, shape: tuple[int, ...], projector: _native.Projector) -> _native.Array:
    gpu = gpu_of(array)
    if gpu is None:
        held = _native.Array(array)
    elif gpu == projector.device:
        held = _borrow(name, array, projector.stream)
    else:
        place = "the CPU" if projector.device is None else f"GPU {projector.device}"
        raise UsageError(
            f"{name} is on GPU {gpu}, and this Projector works on {place}: make it with backend='gpu' and device={gpu}"
        )
    if tuple(held.shape) != shape:
        raise UsageError(f"{name} must have the shape {shape}, not {tuple(held.shape)}")
    if _type_name(held) != "float32":
        raise TypeError(f"{name} must be float32, not {_type_name(held)}")
    steps = zip(shape, held.strides, (shape[1] * shape[2], shape[2], 1), strict=True)
    if shape[0] > 0 and any(size > 1 and step != dense for size, step, dense in steps):
        raise UsageError(f"{name} must be C-contiguous: use ascontiguousarray or Tensor.contiguous")
    return held


def open_map(array: AnyArray, box: int, projector: _native.Projector) -> _native.Array:
    """One on the host is converted if need be, and one on a GPU is read where it lies."""
    if gpu_of(array) is None:
        with np.errstate(over="ignore"):
            array = np.require(_on_host("map", array), np.float32, ["C", "A"])
        if not np.isfinite(array).all():
            raise UsageError("map holds NaN or infinity")
    return _floats_in_place("map", array, (box, box, box), projector)


def open_output(array: AnyArray, shape: tuple[int, ...], projector: _native.Projector) -> _native.Array:
    if gpu_of(array) is None:
        view = _on_host("out", array)
        is_view = isinstance(array, np.ndarray) or not view.flags.owndata
        if not (is_view and view.flags.writeable and view.flags.aligned and view.dtype.isnative):
            raise TypeError("out must be an array that can be written in place")
        array = view
    return _floats_in_place("out", array, shape, projector)
