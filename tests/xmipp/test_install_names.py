"""recfourier-drop-in xmipp, on a mock Xmipp installation."""

import os
import shutil
import subprocess

import pytest

import phantom

CPU_NAMES = [f"xmipp_{mpi}reconstruct_fourier{end}" for mpi in ("", "mpi_") for end in ("", "_accel")]
NAMES = [*CPU_NAMES, "xmipp_cuda_reconstruct_fourier", "xmipp_mpi_cuda_reconstruct_fourier"]


def build_xmipp(folder, version):
    """Without CUDA. It writes through whatever holds a name, as cp does."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in [*CPU_NAMES, "xmipp_image_header"]:
        (folder / name).write_text(f"#!/bin/sh\necho {name} {version}\n")
        (folder / name).chmod(0o750)


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mode) for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my xmipp's $HOME" / "bin"
    build_xmipp(path, 1)
    return path


@pytest.fixture
def command(run, folder):
    def run_command(*arguments, env=None, **keywords):
        env = {"XMIPP_HOME": str(folder.parent), **(env or {})}
        return run("xmipp", *arguments, name="recfourier-drop-in", env=env, **keywords)

    return run_command


def test_names_run_our_program_with_xmipps_defaults(command, folder, small_set, reconstruct, tmp_path):
    command("install")
    expected = reconstruct(small_set.xmd, "--method", "xmipp", "--backend", "cpu")
    for name in NAMES:
        subprocess.run([folder / name, "-i", small_set.xmd, "-v", "0"], cwd=tmp_path, check=True)
        assert phantom.difference(phantom.read_map(tmp_path / "rec_fourier.vol"), expected) < 2e-4
        (tmp_path / "rec_fourier.vol").unlink()
    assert command("status").stdout.count(": reconstruct-fourier") == 6


def test_restore_undoes_install_however_often_each_is_run(command, folder):
    before = contents(folder)
    for action in ["restore", "install", "install"]:
        command(action)
    assert all(contents(folder)[f"{name}.original"] == before[name] for name in CPU_NAMES)
    for _ in range(2):
        command("restore")
        assert contents(folder) == before
    assert len(list(folder.iterdir())) == len(before)


@pytest.mark.parametrize("actions", [["restore"], ["install", "restore"]])
def test_an_upgrade_of_xmipp_is_never_undone(command, folder, tmp_path, actions):
    command("install")
    build_xmipp(folder, 2)
    for action in actions:
        command(action)
    build_xmipp(tmp_path / "fresh", 2)
    assert contents(folder) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("step", [1, 2, 3, 6, 9])
@pytest.mark.parametrize("actions", [["restore"], ["install", "restore"]])
def test_a_killed_install_loses_nothing(command, folder, tmp_path, step, actions):
    before = contents(folder)
    (tmp_path / "mv").write_text(
        f'#!/bin/sh\necho >>moves\n[ "$(wc -l <moves)" -lt {step} ] || kill -KILL $PPID $$\n'
        f'exec {shutil.which("mv")} "$@"\n'
    )
    (tmp_path / "mv").chmod(0o755)
    command("install", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, status=-9)
    assert all(os.access(folder / name, os.X_OK) for name in CPU_NAMES)
    for action in actions:
        command(action)
    assert contents(folder) == before


def test_a_removed_program_is_named_and_restore_still_works(bin_dir, command, folder, tmp_path):
    before, own = contents(folder), tmp_path / "it's $(elsewhere)"
    own.mkdir()
    (own / "reconstruct-fourier").symlink_to(bin_dir / "reconstruct-fourier")
    subprocess.run([shutil.copy(bin_dir / "recfourier-drop-in", own), "xmipp", "install", folder.parent], check=True)
    subprocess.run([folder / NAMES[0], "--help"], capture_output=True, check=True)
    shutil.rmtree(own)
    done = subprocess.run([folder / NAMES[0], "--help"], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"{own}/reconstruct-fourier is gone" in done.stderr
    command("restore")
    assert contents(folder) == before


def test_a_stand_in_of_the_first_release_is_not_taken_for_an_original(command, folder):
    before = contents(folder)
    (folder / NAMES[0]).rename(folder / f"{NAMES[0]}.original")
    (folder / NAMES[0]).write_text("#!/usr/bin/env bash\n# Written by recfourier-xmipp.\nexit 1\n")
    command("install")
    command("restore")
    assert contents(folder) == before


def test_wrong_usage(command, tmp_path):
    assert "Usage" in command("remove", status=2).stderr
    assert "XMIPP_HOME" in command("install", env={"XMIPP_HOME": ""}, status=2).stderr
    assert "no bin folder" in command("install", tmp_path, status=1).stderr
