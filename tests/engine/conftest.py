"""Fixtures for jobs that are cut into passes, shared among ranks, saved or stopped."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import phantom

# Ranks talk only through shared memory and the loopback interface, and may outnumber the cores.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "ASAN_OPTIONS": "detect_leaks=0",  # Open MPI leaks.
}


@pytest.fixture(scope="session")
def noisy_set(tmp_path_factory):
    """600 images of box 24 with CTFs, two halves and three classes. With noise, every image shows in the map."""
    data = phantom.make_set(tmp_path_factory.mktemp("noisy_set"), count=600, with_ctf=True, snr=2)
    blocks = data.star_blocks()
    blocks["particles"]["rlnClassNumber"] = np.arange(600) // 2 % 3 + 1
    phantom.write_star(data.star, blocks)
    return data


@pytest.fixture(scope="session")
def long_set(tmp_path_factory):
    """A set that takes long enough to be stopped on the way, when its batches are small."""
    return phantom.make_set(tmp_path_factory.mktemp("long_set"), count=1500, snr=2)


class Launcher:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def start(self, *words, env=None):
        """Starts mpirun with these arguments."""
        command = ["mpirun", "--oversubscribe", "--bind-to", "none", *map(str, words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | OPEN_MPI | (env or {}), text=True, **pipes)

    def launch(self, *words, status=0, env=None):
        with self.start(*words, env=env) as job:
            try:
                output, errors = job.communicate(timeout=90)
            except subprocess.TimeoutExpired:
                job.terminate()
                raise
        assert job.returncode == status, errors
        return subprocess.CompletedProcess(job.args, job.returncode, output, errors)

    def __call__(self, ranks, *arguments, name="reconstruct-fourier", **keywords):
        return self.launch("-np", ranks, self.program.with_name(name), *arguments, **keywords)


@pytest.fixture(scope="session")
def built_with_mpi(program):
    return b"this program was built without MPI" not in program.read_bytes()


@pytest.fixture
def mpirun(program, built_with_mpi, tmp_path):
    """mpirun(ranks, *arguments) runs the program under Open MPI in tmp_path, and asserts the exit status."""
    if not built_with_mpi:
        pytest.skip("built without MPI")
    if not shutil.which("mpirun"):
        pytest.skip("no mpirun")
    return Launcher(program, tmp_path)


@pytest.fixture
def assert_same_maps(tmp_path):
    """Compares every map STEM*.mrc in tmp_path with the corresponding one of another stem."""

    def compare(stem, expected_stem, count=1):
        found, expected = (sorted(tmp_path.glob(f"{name}[._]*mrc")) for name in (stem, expected_stem))
        assert len(found) == len(expected) == count
        for path, expected_path in zip(found, expected, strict=True):
            assert phantom.difference(phantom.read_map(path), phantom.read_map(expected_path)) < 1e-5, path.name

    return compare


@pytest.fixture
def assert_same_audit(tmp_path, assert_same_maps):
    """For runs on the three classes of noisy_set."""

    def compare(*stems):
        assert_same_maps(*stems, 9)
        for block in ("particles", "micrographs"):
            found, expected = (phantom.read_star(tmp_path / f"{stem}_{block}.star")[block] for stem in stems)
            for label in ("rfScale", "rfNoise"):
                np.testing.assert_allclose(np.array(found[label], float), np.array(expected[label], float), atol=3e-4)

    return compare
