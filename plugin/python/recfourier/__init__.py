"""Cryo-EM 3-D reconstruction by direct Fourier inversion, on a GPU or the CPU.

reconstruct() makes a map from a table of particles, and a Reconstructor makes one from arrays in memory.
validate() masks, sharpens and judges any program's half maps, and compare() holds one map against another.
inspect() checks a table without its pixels, and can save a selection of its rows.
project() and a Projector go the other way, from a map to images.
subtract() takes a part of the density out of the particles' images.
Importing this package does not start CUDA.
"""

from . import _native
from ._audit import Audit, Micrograph
from ._compare import Comparison, compare
from ._devices import Devices, Gpu, devices
from ._errors import Error, MapWarning, Notice, UsageError
from ._projector import Projector, project
from ._reconstruct import inspect, reconstruct, validate
from ._reconstructor import Reconstructor
from ._result import ClassMaps, DeviceMap, Result, Validation
from ._subtract import subtract

__all__ = [
    "Audit",
    "ClassMaps",
    "Comparison",
    "DeviceMap",
    "Devices",
    "Error",
    "Gpu",
    "MapWarning",
    "Micrograph",
    "Notice",
    "Projector",
    "Reconstructor",
    "Result",
    "UsageError",
    "Validation",
    "compare",
    "devices",
    "inspect",
    "project",
    "reconstruct",
    "subtract",
    "validate",
]

__version__: str = _native.VERSION
