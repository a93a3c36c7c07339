"""RECFOURIER_PYTHON_DIR is the folder that holds the package under test (default: python, beside the programs')."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import phantom

TESTS = Path(__file__).resolve().parent.parent
BIN_DIR = Path(os.environ.get("RECFOURIER_BIN_DIR", TESTS.parent / "build" / "bin"))
PACKAGE_DIR = Path(os.environ.get("RECFOURIER_PYTHON_DIR", BIN_DIR.parent / "python")).resolve()
sys.path.insert(0, str(PACKAGE_DIR))


@pytest.fixture
def python(tmp_path):
    """python(code, *arguments) runs a new interpreter in tmp_path, and asserts its exit status."""

    def run_python(code, *arguments, status=0, env=None):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [PACKAGE_DIR, TESTS, *sys.path])), **(env or {})}
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env, timeout=300, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run_python


@pytest.fixture(scope="session")
def long_table(small_set):
    """The small set's rows 250 times over, so that a run has many batches."""
    columns = {label: np.tile(np.broadcast_to(values, 200), 250) for label, values in small_set.xmd_columns().items()}
    return phantom.write_xmd(small_set.xmd.with_name("long.xmd"), columns)


@pytest.fixture(scope="session")
def microscope(small_ctf_set):
    """The keywords of a Reconstructor for the set with CTFs."""
    return {
        "ctf": True,
        "sampling": small_ctf_set.pixel,
        "voltage_kv": phantom.VOLTAGE_KV,
        "cs_mm": phantom.CS_MM,
        "amplitude_contrast": phantom.AMPLITUDE_CONTRAST,
    }
