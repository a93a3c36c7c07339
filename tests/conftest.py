"""Fixtures for every pytest suite.

RECFOURIER_BIN_DIR      the folder of the programs under test (default build/bin)
RECFOURIER_SHARED       the folder of reference data (default ../shared); tests that need it skip without it
RECFOURIER_REQUIRE_GPU  if 1, tests marked `gpu` fail without a GPU instead of skipping
"""

import functools
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import phantom

ROOT = Path(__file__).resolve().parent.parent
BIN_DIR = Path(os.environ.get("RECFOURIER_BIN_DIR", ROOT / "build" / "bin")).resolve()
SHARED = Path(os.environ.get("RECFOURIER_SHARED", ROOT.parent / "shared")).resolve()
PROGRAM = BIN_DIR / "reconstruct-fourier"
# Here, since the process that gathers parallel workers' warnings has to import their classes too.
sys.path.append(str(Path(os.environ.get("RECFOURIER_PYTHON_DIR", BIN_DIR.parent / "python")).resolve()))
GPU = pytest.param("gpu", marks=pytest.mark.gpu)


@functools.cache
def gpu_problem():
    """What `devices` says when it finds no GPU, or None when it finds one."""
    done = subprocess.run([PROGRAM, "devices"], capture_output=True, text=True, timeout=120, check=False)
    return " ".join((done.stdout + done.stderr).split()) if done.returncode else None


def reference_feature(item):
    """What a case that the `backend` fixture runs on `reference` stands for: its test, and its fixtures' parameters."""
    if not hasattr(item, "callspec") or item.callspec.params.get("backend") != "reference":
        return None
    lists = [mark.args[0] for mark in item.iter_markers("parametrize")]
    listed = {name.strip() for names in lists for name in (names.split(",") if isinstance(names, str) else names)}
    if "backend" in listed:
        return None
    return item.function, *(repr(value) for name, value in item.callspec.params.items() if name not in listed)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    first = {}
    repeats = [item for item in items if (key := reference_feature(item)) and first.setdefault(key, item) is not item]
    config.hook.pytest_deselected(items=repeats)
    items[:] = [item for item in items if item not in repeats]
    for item in items:
        if "shared" in getattr(item, "fixturenames", ()):
            item.add_marker("shared")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_problem() is not None:
        if os.environ.get("RECFOURIER_REQUIRE_GPU") == "1":
            pytest.fail(f"a GPU is required: {gpu_problem()}", pytrace=False)
        pytest.skip(f"no GPU: {gpu_problem()}")
    if item.get_closest_marker("shared") and not (SHARED / "realdata").is_dir():
        pytest.skip("no reference data: set RECFOURIER_SHARED")


@pytest.fixture(autouse=True)
def overruled_checks(request, monkeypatch):
    if mark := request.node.get_closest_marker("allow"):
        monkeypatch.setenv("RECFOURIER_ALLOW", ",".join(mark.args))


@pytest.fixture(scope="session")
def bin_dir():
    return BIN_DIR


@pytest.fixture(scope="session")
def program():
    if not PROGRAM.exists():
        pytest.fail(f"{PROGRAM} is missing: build it, or set RECFOURIER_BIN_DIR", pytrace=False)
    return PROGRAM


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(params=["cpu", "reference", GPU])
def backend(request):
    """The slow `reference` takes only the first case of a test's `parametrize` marks, but every case of a fixture."""
    return request.param


@pytest.fixture(params=["cpu", GPU])
def fast_backend(request):
    """For sets that would take the reference backend too long."""
    return request.param


@pytest.fixture
def run(program, tmp_path):
    """run(*arguments) runs the program in tmp_path, and returns the CompletedProcess with text output.

    It asserts the exit status, unless `status` is None. `name` picks another program of the same folder,
    `env` adds to the environment, or removes with None, and other keywords go to subprocess.run.
    """

    def run_program(*arguments, status=0, name=program.name, env=None, **keywords):
        command = [str(word) for word in (program.with_name(name), *arguments)]
        keywords = {"cwd": tmp_path, "timeout": 600, "encoding": "utf-8", "errors": "replace", **keywords}
        variables = {key: value for key, value in {**os.environ, **(env or {})}.items() if value is not None}
        done = subprocess.run(command, capture_output=True, check=False, env=variables, **keywords)
        assert status in (None, done.returncode), f"{' '.join(command)}: status {done.returncode}\n{done.stderr}"
        return done

    return run_program


@pytest.fixture
def reconstruct(run, tmp_path):
    """reconstruct(table, *options) returns the map as a float64 array, indexed [z, y, x]."""
    numbers = itertools.count(1)

    def reconstruct_map(table, *options, **keywords):
        output = tmp_path / f"map{next(numbers)}.mrc"
        run("-o", output, "-i", table, *options, **keywords)
        return phantom.read_map(output)

    return reconstruct_map


@pytest.fixture
def relion(tmp_path):
    """relion(table, *options) returns the map of relion_reconstruct, in its most accurate mode."""
    if not shutil.which("relion_reconstruct"):
        pytest.skip("relion_reconstruct is not installed (Debian package relion)")

    def relion_map(table, *options):
        output = tmp_path / "relion.mrc"
        command = ["relion_reconstruct", "--i", table, "--o", output, "--skip_gridding", *map(str, options)]
        done = subprocess.run(command, cwd=table.parent, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return phantom.read_map(output)

    return relion_map


@pytest.fixture
def measured(request):
    """measured(name, value) returns the value, and prints it for `pytest -rP`."""

    def record(name, value):
        print(f"{request.node.name}: {name} {value:.4g}")
        return value

    return record


@pytest.fixture(scope="session")
def small_set(tmp_path_factory):
    """A phantom.DataSet of 200 images of box 24, with shifts and no CTF. Tests share it, so leave it unchanged."""
    return phantom.make_set(tmp_path_factory.mktemp("small_set"))


@pytest.fixture(scope="session")
def small_ctf_set(tmp_path_factory):
    """The same with CTFs."""
    return phantom.make_set(tmp_path_factory.mktemp("small_ctf_set"), with_ctf=True)
