"""The cure that follows each of the GPU backend's complaints. tests/engine/gpu_cure_test.cpp has every route's."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def test_the_backend_still_words_its_problems_as_the_cures_expect():
    """Some of them take a GPU to provoke."""
    parts = re.findall(r'std::string_view k\w+ = "(.*)";', (ROOT / "engine" / "gpu_cure.cpp").read_text())
    backend = "".join(path.read_text() for path in (ROOT / "gpu").glob("*.cpp"))
    assert len(parts) == 4
    assert [part for part in parts if part not in backend] == []


def test_without_a_driver_devices_shows_the_cufft_that_a_job_would_load(run):
    said = run("devices", status=None).stdout
    if "no NVIDIA driver" not in said:
        pytest.skip("it needs a build with CUDA, and no driver")
    assert "in a job that has a GPU" in said
    assert b"cufftExecR2C" in Path(re.search("^cuFFT: (.*)", said, re.MULTILINE)[1]).read_bytes()


def test_an_old_driver_gets_the_command_for_an_older_cuda(run, small_set, tmp_path):
    if "CUDA runtime 13" not in run("devices", status=None).stdout or not shutil.which("cc"):
        pytest.skip("it needs a build with CUDA 13, and a C compiler")
    (tmp_path / "old.c").write_text("int cuDriverGetVersion(int* version) { *version = 12040; return 0; }")
    subprocess.run(["cc", "-shared", "-fPIC", "old.c", "-o", "libcuda.so.1"], cwd=tmp_path, check=True)
    old = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "--cuda 12'" in run("devices", status=1, env=old).stdout
    assert re.search("using the CPU.*supports CUDA 12.4.*--cuda 12'", run("-i", small_set.star, env=old).stderr)
