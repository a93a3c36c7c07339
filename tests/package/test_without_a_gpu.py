"""What the program says when it finds no GPU."""

import re
import subprocess
from pathlib import Path

import pytest

POINTER = 'See "When no GPU is found" in docs/install.md'


@pytest.fixture
def diagnosis(run):
    said = run("devices", status=None).stdout
    if "CUDA runtime" not in said:
        pytest.skip("this program was built without CUDA")
    return said


def test_without_a_driver_devices_shows_the_cufft_that_a_job_would_load(diagnosis):
    if ", driver " in diagnosis:
        pytest.skip("this machine has an NVIDIA driver")
    assert f"no NVIDIA driver was found. {POINTER}" in diagnosis
    assert b"cufftExecR2C" in Path(re.search("^cuFFT: (.*)", diagnosis, re.MULTILINE)[1]).read_bytes()


@pytest.mark.usefixtures("diagnosis")
def test_an_old_driver_is_named_by_devices_and_by_a_run(run, small_set, tmp_path):
    (tmp_path / "old.c").write_text("int cuDriverGetVersion(int* version) { *version = 11040; return 0; }")
    subprocess.run(["cc", "-shared", "-fPIC", "old.c", "-o", "libcuda.so.1"], cwd=tmp_path, check=True)
    old = {"LD_LIBRARY_PATH": str(tmp_path)}
    said = run("devices", status=1, env=old).stdout
    assert re.search(f"supports CUDA 11.4, which is older.*{POINTER}", said)
    assert "cuFFT" not in said
    assert re.search(f"using the CPU.*supports CUDA 11.4.*{POINTER}", run("-i", small_set.star, env=old).stderr)
