"""What leaves the checkout: the installation, and the library in another CMake project."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import phantom

ROOT = Path(__file__).resolve().parents[2]
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
# It asks for version 1, as the projects that follow that release's manual do.
HEADERS_PROJECT = """cmake_minimum_required(VERSION 3.22)
project(headers LANGUAGES C CXX)
find_package(recfourier 1 REQUIRED)
file(GLOB sources *.cpp)
add_library(headers OBJECT ${sources})
target_link_libraries(headers PRIVATE recfourier::plugin)
"""


def call(*command, cwd=None, **variables):
    environment = {**os.environ, **AS_ROOT, "LD_LIBRARY_PATH": "", **variables}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def need(*programs):
    for name in programs:
        if not shutil.which(name):
            pytest.skip(f"no {name}")


@pytest.fixture(scope="module")
def build_dir(program):
    if not (program.parents[1] / "CPackConfig.cmake").exists():
        pytest.skip("the program under test is not in a build folder")
    return program.parents[1]


@pytest.fixture(scope="module")
def installed(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.mark.parametrize("ranks", [1, 2])
def test_program_runs_outside_the_checkout(installed, build_dir, small_ctf_set, tmp_path, ranks):
    launcher = ["mpirun", "--oversubscribe", "-np", ranks] if ranks > 1 else []
    need(*launcher[:1])
    program = installed / "bin" / "reconstruct-fourier"
    said = call(*launcher, program, "-i", small_ctf_set.star, "--ctf", cwd=tmp_path)
    assert said.count("Wrote rec_fourier.h5") == 1
    assert phantom.error(phantom.read_map(tmp_path / "rec_fourier.h5"), small_ctf_set.truth) < 0.01
    assert str(build_dir) not in call("readelf", "--dynamic", program).replace(str(installed), "")


def test_xmipp_is_shadowed_only_on_request(installed, tmp_path):
    assert not list(installed.rglob("xmipp_*reconstruct_fourier*"))
    (tmp_path / "bin").mkdir()
    call(installed / "bin" / "recfourier-drop-in", "xmipp", "install", tmp_path)
    assert "rec_fourier.vol" in call(tmp_path / "bin" / "xmipp_reconstruct_fourier_accel", "--help")


def build_target(folder, target):
    """Builds in folder/build. ccache sees paths relative to that, so it shares objects with any other such folder."""
    call(
        "cmake", "--build", folder / "build", "--target", target, "--parallel", os.cpu_count(),
        CCACHE_BASEDIR=str(folder),
    )  # fmt: skip


def test_only_the_stable_headers_and_what_they_include_are_installed(installed):
    stable = re.findall(r"^\| `(\S+\.hpp)`", (ROOT / "docs" / "library.md").read_text("utf-8"), re.MULTILINE)
    assert "plugin/reconstruct.hpp" in stable
    folder = installed / "include"
    rules = call("c++", "-std=c++20", "-MM", "-I.", "-xc++", *(f"recfourier/{name}" for name in stable), cwd=folder)
    found = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert found == set(re.findall(r"recfourier/\S+\.hpp", rules))
    assert not {"recfourier/engine/engine.hpp", "recfourier/gpu/gpu_backend.hpp"} & found


def test_the_scipion_plugin_has_the_programs_version(installed):
    version = (installed / "share/recfourier/scipion/version.txt").read_text()
    assert call(installed / "bin" / "reconstruct-fourier", "--version") == f"reconstruct-fourier {version}"


def test_each_installed_header_compiles_on_its_own(installed):
    headers = [path.relative_to(installed / "include") for path in (installed / "include").rglob("*.hpp")]
    assert Path("recfourier/plugin/reconstruct.hpp") in headers
    folder = installed.parent
    for header in headers:
        (folder / f"{'.'.join(header.parts)}.cpp").write_text(f"#include <{header}>\n")
    (folder / "CMakeLists.txt").write_text(HEADERS_PROJECT)
    call("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={installed}")
    build_target(folder, "headers")
    assert len(list((folder / "build").rglob("*.hpp.cpp.o"))) == len(headers)


def test_a_plain_build_needs_no_googletest(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDAARCHS", raising=False)  # CMake then also tries nvcc on the default list of GPUs.
    call("cmake", "-S", ROOT, "-B", tmp_path, "-DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON")
    assert "reconstruct-fourier" in (tmp_path / "cmake_install.cmake").read_text()


def test_example_with_find_package(installed, small_ctf_set, tmp_path):
    call("cmake", "-S", ROOT / "examples", "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed}")
    build_target(tmp_path, "reconstruct_example")
    call(tmp_path / "build" / "reconstruct_example", small_ctf_set.star, tmp_path / "map.mrc")
    assert phantom.error(phantom.read_map(tmp_path / "map.mrc"), small_ctf_set.truth) < 0.01


def test_manual_shows_the_example():
    assert (ROOT / "examples" / "reconstruct.cpp").read_text() in (ROOT / "docs" / "library.md").read_text()
