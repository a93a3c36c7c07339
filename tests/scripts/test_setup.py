"""Where scripts/setup takes the libraries from. The package managers are stand-ins that write down their words."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UTILITIES = "bash cat cmp cp dirname env find grep mkdir mktemp nproc realpath rm sed tail tr"
CONDA = 'while [[ $1 != --prefix ]]; do shift; done; mkdir -p "$2/bin"'
NOBODY = 65534


class Machine:
    """A checkout's scripts, a user without privileges, and a path with nothing but the utilities."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        shutil.copy(ROOT / "environment.yml", folder)
        (folder / "bin").mkdir()
        for name in UTILITIES.split():
            (folder / "bin" / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
        self.has("id", "echo users")
        self.user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        if self.user:
            os.chown(folder, NOBODY, NOBODY)

    def has(self, name, body=""):
        path = self.folder / "bin" / name
        path.write_text(f'#!/usr/bin/env bash\necho "{name} $*" >>"$HOME/calls"\n{body}\n')
        path.chmod(0o755)

    def run(self, script, status=0):
        (self.folder / "calls").unlink(missing_ok=True)
        variables = {"PATH": str(self.folder / "bin"), "HOME": str(self.folder)}
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=variables, capture_output=True, text=True, check=False,
            **self.user,
        )  # fmt: skip
        assert done.returncode == status, done.stderr
        return done.stderr

    def calls(self, name):
        log = self.folder / "calls"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line.split()[1:] for line in lines if line.split()[0] == name]


@pytest.fixture
def machine():
    with tempfile.TemporaryDirectory() as folder:  # Only its owner can reach tmp_path.
        yield Machine(Path(folder))


def test_the_systems_libraries_come_first(machine):
    machine.has("cmake")
    machine.has("micromamba", CONDA)
    machine.run("scripts/setup build")
    assert len(machine.calls("cmake")) == 1
    assert machine.calls("micromamba") == []


@pytest.mark.parametrize("tool", ["micromamba", "mamba", "conda"])
def test_conda_forge_supplies_what_cmake_misses_and_sudo_is_not_tried(machine, tool):
    machine.has("cmake", "echo 'CMake Error: no FFTW'; exit 1")
    machine.has("apt-get")
    machine.has("sudo", "exit 1")
    machine.has(tool, CONDA)
    assert "no FFTW" in machine.run("scripts/setup build")
    (words,) = machine.calls(tool)
    assert {"--override-channels", "conda-forge", "fftw", "cuda-nvcc", "sysroot_linux-64<=2.28"} <= set(words)
    assert all(words[0] == "-n" for words in machine.calls("sudo"))  # It asks for no password.
    machine.run("scripts/setup build")
    assert machine.calls(tool) == machine.calls("cmake") == []


def test_a_user_of_sudo_gets_apt(machine):
    machine.has("id", "echo users sudo")
    machine.has("sudo", '"$@"')
    machine.has("apt-get")
    machine.has("micromamba", CONDA)
    machine.run("scripts/setup build")
    assert "libfftw3-dev" in machine.calls("apt-get")[-1]
    assert machine.calls("micromamba") == []


def test_with_nothing_it_says_what_to_install(machine):
    said = machine.run("scripts/setup build", status=1)
    assert all(name in said for name in ["micromamba", "FFTW", "ICU", "LZ4"])
    assert "apt-get" not in said


def test_the_choice_of_cuda_is_kept_until_another_is_made(machine):
    machine.has("conda", CONDA)
    machine.run("scripts/setup build --conda --cuda none")
    assert not [word for word in machine.calls("conda")[0] if "cuda" in word or "cufft" in word]
    machine.run("scripts/setup build")
    assert machine.calls("conda") == []
    machine.run("scripts/setup build --cuda 12")
    assert {"cuda-nvcc", "cuda-version=12"} <= set(machine.calls("conda")[0])


def test_a_half_made_environment_is_made_again(machine):
    machine.has("conda", f"{CONDA}; exit 1")
    assert "could not make the environment" in machine.run("scripts/setup build", status=1)
    machine.has("conda", CONDA)
    machine.run("scripts/setup build")
    assert len(machine.calls("conda")) == 1


def test_a_build_folder_forgets_the_other_routes_libraries(machine):
    def keeps_cache_after(change):
        configure = "bash -c 'source scripts/common.sh; configure build'"
        machine.run(f"mkdir -p build && echo >build/CMakeCache.txt && {change} && {configure}")
        return (machine.folder / "build" / "CMakeCache.txt").exists()

    machine.has("cmake")
    machine.has("conda", CONDA)
    assert keeps_cache_after("scripts/setup build")
    assert not keeps_cache_after("scripts/setup build --conda")
    assert keeps_cache_after("scripts/setup build")
    assert not keeps_cache_after("rm -r .conda")


@pytest.mark.parametrize("words", ["--cuda", "--cuda 11", "everything"])
def test_wrong_words_get_the_usage(machine, words):
    assert "usage:" in machine.run(f"scripts/setup {words}", status=1)
