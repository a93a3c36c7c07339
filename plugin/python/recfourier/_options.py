"""Keywords become the command line's arguments, which the library checks. The classes here only inform editors."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import AnyArray, file_or_cube
from ._errors import UsageError

FileName = str | bytes | os.PathLike[str] | os.PathLike[bytes]
if TYPE_CHECKING:  # stubtest takes an alias of a Literal for a mistake.
    _Check = Literal["angles", "ctf", "pixel_size", "images", "fit", "symmetry", "halves", "all"]


class _CommonOptions(TypedDict, total=False):
    sampling: float | None
    voxel_size: float | None
    helix: Sequence[float] | None
    thr: int | Literal["all"] | None
    max_memory: int | str | None
    strict: bool | None
    allow: _Check | Sequence[_Check] | None
    validate: bool | None
    crop: int | None
    flip_hand: bool | None
    mask: FileName | AnyArray | None
    b_factor: float | None
    low_pass: float | None
    mtf: FileName | tuple[FileName, float] | None
    local_resolution: bool | float | None


class _OutputOptions(TypedDict, total=False):
    output: FileName | None
    report: FileName | None
    timings: FileName | None
    verbose: int | None


class ValidateOptions(_CommonOptions, _OutputOptions, total=False):
    """The keywords of validate()."""


class MapOptions(_CommonOptions, total=False):
    """The keywords of both reconstruct() and Reconstructor."""

    invert_contrast: bool | None
    half_maps: bool | None
    regularize: bool | None
    fsc: FileName | None
    recenter: ArrayLike | None
    sym: FileName | None
    method: Literal["least_squares", "xmipp"] | None
    refine: int | None
    padding: float | Sequence[float] | None
    max_resolution: float | None
    blob: float | Sequence[float] | None
    fast: bool | None
    ctf: bool | None
    no_ctf: bool | None
    useCTF: bool | None
    phaseFlipped: bool | None
    only_flip_phases: bool | None
    ctf_intact_first_peak: bool | None
    minCTF: float | None
    ewald: Literal["positive", "negative", "auto"] | None
    mask_diameter: float | None
    backend: Literal["auto", "gpu", "cpu", "reference"] | None
    device: int | Sequence[int] | None
    bufferSize: int | None


class TableOptions(MapOptions, _OutputOptions, total=False):
    """The keywords of reconstruct()."""

    datadir: FileName | None
    passthrough: FileName | Sequence[FileName] | None
    stack: FileName | None
    voltage: float | None
    cs: float | None
    amplitude_contrast: float | None
    odd_aberrations: Literal["on", "off", "reversed", "auto"] | None
    weight: bool | None
    select: str | Sequence[str] | None
    indices: FileName | ArrayLike | None
    random: int | tuple[int, int] | None
    subset: Literal[1, 2] | None
    class_: int | Literal["all"] | None
    tomograms: FileName | None
    trajectories: FileName | None
    particle_box: int | None
    bin: float | None
    tomo_hand: Literal[1, -1] | None
    max_tilt: float | None
    max_dose: float | None
    box: int | None
    reslog: bool | None
    audit: bool | None
    reweight: bool | None
    prepare_fsc: FileName | None
    save_table: FileName | None
    save_sums: FileName | None
    checkpoint: FileName | None
    checkpoint_interval: float | None
    cross_check: bool | None
    fftOnGPU: bool | None
    iter: Literal[1] | None
    mpi_job_size: int | None
    gpusPerNode: int | None
    threadsPerGPU: int | None


def _word(keyword: str, value: object) -> bytes:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(int(value) if isinstance(value, numbers.Integral) else float(value)).encode()
    raise TypeError(f"{keyword} takes numbers, text or paths, not {type(value).__name__}")


def _words(keyword: str, value: object) -> list[bytes]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_word(keyword, each) for each in value]
    return [_word(keyword, value)]


def make_options(keywords: Mapping[str, object], command: int) -> _native.Options:
    """A keyword that is None counts as absent, and so does a flag that is False, but ctf=False is --no_ctf."""
    arguments: list[tuple[str, list[bytes]]] = []
    mask = None if keywords.get("mask") is None else file_or_cube("mask", keywords["mask"])
    if isinstance(mask, np.ndarray):
        keywords = {**keywords, "mask": "<mask>"}
    for keyword, value in keywords.items():
        name = "class" if keyword == "class_" else keyword
        if name not in _native.VALUE_COUNTS:
            if name.startswith("-"):
                raise UsageError(f"a keyword has no dashes: {name} is {name.lstrip('-')}")
            arguments.append((name, []))  # The library refuses it, and names the nearest.
        elif value is None:
            continue
        elif _native.VALUE_COUNTS[name] > 0 and not (name in _native.FLAGS and isinstance(value, bool | np.bool_)):
            is_switched_level = name == "verbose" and isinstance(value, bool)
            arguments.append((name, [b"%d" % bool(value)] if is_switched_level else _words(keyword, value)))
        elif not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
            raise TypeError(f"{keyword} must be True or False, not {value!r:.40}")
        elif value:
            arguments.append((name, []))
        elif name == "ctf" and not keywords.get("useCTF") and not keywords.get("no_ctf"):
            arguments.append(("no_ctf", []))
    options = _native.Options(arguments, command)
    if isinstance(mask, np.ndarray):
        options.hold_mask(mask)
    return options
