"""Scipion plugin for reconstruct-fourier."""

from __future__ import annotations

import os
import shutil
from importlib import metadata

import pwem
from pyworkflow.utils import Environ

__version__ = metadata.version("scipion-em-recfourier")

HOME = "RECFOURIER_HOME"
PROGRAM = "reconstruct-fourier"


class Plugin(pwem.Plugin):
    _homeVar = HOME

    @classmethod
    def _defineVariables(cls) -> None:
        cls._defineVar(HOME, "", description=f"The folder that holds bin/{PROGRAM}. If empty, PATH is searched.")

    @classmethod
    def getEnviron(cls) -> Environ:
        return Environ(os.environ)

    @classmethod
    def getProgram(cls) -> str | None:
        home = cls.getVar(HOME)
        return shutil.which(PROGRAM, path=os.path.join(os.path.expanduser(home), "bin") if home else None)

    @classmethod
    def validateInstallation(cls) -> list[str]:
        if cls.getProgram():
            return []
        if cls.getVar(HOME):
            return [f"{HOME} is {cls.getVar(HOME)}, which has no bin/{PROGRAM}."]
        return [f"{PROGRAM} is not on PATH. Install it, or set {HOME} in Scipion's configuration."]
