"""recfourier-drop-in, on a mock RELION. tests/xmipp has the cases that the two hosts share."""

import subprocess

import numpy as np

import phantom

NAMES = ["relion_reconstruct", "relion_reconstruct_mpi"]


def test_the_names_come_and_go_and_the_originals_stay(run, ours, data, bin_dir, tmp_path):
    folder = tmp_path / "my relion" / "bin"
    folder.mkdir(parents=True)
    (folder / NAMES[0]).write_text("#!/bin/sh\necho original\n")
    (folder / NAMES[0]).chmod(0o750)
    (folder / NAMES[1]).symlink_to("elsewhere")

    def command(action):
        return run("relion", action, name="recfourier-drop-in", env={"RELION_HOME": str(folder.parent)}).stdout

    assert command("status").count("RELION's own") == 2
    command("install")
    command("install")
    assert command("status").count(": reconstruct-fourier") == 2
    assert subprocess.check_output([folder / f"{NAMES[0]}.original"]) == b"original\n"
    for name in NAMES:
        subprocess.run([folder / name, "--i", data.star, "--ctf", "--o", tmp_path / f"{name}.mrc"], check=True)
        assert np.array_equal(phantom.read_map(tmp_path / f"{name}.mrc"), ours(data.star, "--ctf"))
        assert name.encode() in subprocess.check_output([folder / name])
    command("restore")
    command("restore")
    assert sorted(path.name for path in folder.iterdir()) == NAMES
    assert subprocess.check_output([folder / NAMES[0]]) == b"original\n"
    assert (folder / NAMES[1]).readlink().name == "elsewhere"
    assert not list(bin_dir.glob("relion*"))


def test_one_tool_serves_both_hosts(run, tmp_path):
    (tmp_path / "bin").mkdir()
    run("xmipp", "install", tmp_path, name="recfourier-drop-in")
    assert run("xmipp", "status", tmp_path, name="recfourier-drop-in").stdout.count(": reconstruct-fourier") == 6
    assert (
        "RELION_HOME" in run("relion", "install", name="recfourier-drop-in", env={"RELION_HOME": ""}, status=2).stderr
    )
    run("install", tmp_path, name="recfourier-drop-in", status=2)
