"""What leaves the checkout: the installation, the Debian package, and the library in another CMake project."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import phantom

ROOT = Path(__file__).resolve().parents[2]
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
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


@pytest.fixture(scope="module")
def deb(build_dir, tmp_path_factory):
    need("dpkg-deb", "dpkg-shlibdeps", "file")
    if (build_dir / "conda-packages.txt").exists():
        pytest.skip("a Debian package takes the system's libraries, and this build has conda-forge's")
    folder = tmp_path_factory.mktemp("deb")
    call("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("reconstruct-fourier_*.deb")
    return package


@pytest.fixture(scope="module")
def unpacked(deb):
    call("dpkg-deb", "--extract", deb, deb.parent / "root")
    return deb.parent / "root" / "usr"


@pytest.fixture(params=["installed", "unpacked"])
def prefix(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("ranks", [1, 2])
def test_program_runs_outside_the_checkout(prefix, build_dir, small_ctf_set, tmp_path, ranks):
    launcher = ["mpirun", "--oversubscribe", "-np", ranks] if ranks > 1 else []
    need(*launcher[:1])
    program = prefix / "bin" / "reconstruct-fourier"
    said = call(*launcher, program, "-i", small_ctf_set.star, "--ctf", cwd=tmp_path)
    assert said.count("Wrote rec_fourier.h5") == 1
    assert phantom.error(phantom.read_map(tmp_path / "rec_fourier.h5"), small_ctf_set.truth) < 0.01
    assert str(build_dir) not in call("readelf", "--dynamic", program).replace(str(prefix), "")


def test_xmipp_is_shadowed_only_on_request(prefix, tmp_path):
    assert not list(prefix.rglob("xmipp_*reconstruct_fourier*"))
    (tmp_path / "bin").mkdir()
    call(prefix / "bin" / "recfourier-xmipp", "install", tmp_path)
    assert "rec_fourier.vol" in call(tmp_path / "bin" / "xmipp_reconstruct_fourier_accel", "--help")


def test_deb_depends_on_the_libraries_that_it_links(deb):
    depends = call("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ["libc6", "libstdc++6", "libfftw3", "libhdf5", "libboost-program-options"])


def build_target(folder, target):
    """Builds in folder/build. ccache sees paths relative to that, so it shares objects with any other such folder."""
    call(
        "cmake", "--build", folder / "build", "--target", target, "--parallel", os.cpu_count(),
        CCACHE_BASEDIR=str(folder),
    )  # fmt: skip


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


def check_example(data, folder, *settings):
    call("cmake", "-S", ROOT / "examples", "-B", folder / "build", *settings)
    build_target(folder, "reconstruct_example")
    call(folder / "build" / "reconstruct_example", data.star, folder / "map.mrc")
    assert phantom.error(phantom.read_map(folder / "map.mrc"), data.truth) < 0.01


def test_example_with_find_package(installed, small_ctf_set, tmp_path):
    check_example(small_ctf_set, tmp_path, f"-DCMAKE_PREFIX_PATH={installed}")


@pytest.mark.skipif("RECFOURIER_TEST_FETCH" not in os.environ, reason="compiles the library: set RECFOURIER_TEST_FETCH")
def test_example_with_fetch_content(small_ctf_set, tmp_path):
    # A repository of its own, because a checkout under test may be on no branch.
    call("git", "init", "--bare", "--initial-branch=main", tmp_path / "recfourier.git")
    call("git", "fetch", "--update-shallow", ROOT, "HEAD:main", cwd=tmp_path / "recfourier.git")
    url = (tmp_path / "recfourier.git").as_uri()
    settings = [f"-DRECFOURIER_GIT_URL={url}", "-DRECFOURIER_CUDA=OFF", "-DRECFOURIER_WERROR=ON"]
    settings += ["-DCMAKE_BUILD_TYPE=Release", f"-DFETCHCONTENT_BASE_DIR={tmp_path / 'fetched'}"]
    call("cmake", "-S", ROOT / "examples", "-B", tmp_path / "build", *settings)
    # With a build folder inside what that fetched, the compiler's commands are those of build/, which ccache has seen.
    check_example(small_ctf_set, tmp_path / "fetched/recfourier-src", *settings, "-DFETCHCONTENT_FULLY_DISCONNECTED=ON")


def test_manual_shows_the_example():
    assert (ROOT / "examples" / "reconstruct.cpp").read_text() in (ROOT / "docs" / "library.md").read_text()
