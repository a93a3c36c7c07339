"""Halves that would share their noise. The images are pure noise, so any resolution is false."""

import re
import subprocess
import time

import h5py
import numpy as np
import pytest

import phantom

BOX = 24


def noise_table(folder, images, **columns):
    count = len(images)
    phantom.write_mrc(folder / "noise.mrcs", images.astype(np.float32), 4.0)
    rows = {"rlnImageName": [f"{i + 1}@noise.mrcs" for i in range(count)], **columns}
    rows = {label: np.broadcast_to(column, count) for label, column in rows.items()}
    return {"particles": rows}


def mean_fsc(path):
    with h5py.File(path) as file:
        return file["reconstruction/fsc"][2:].mean()


@pytest.fixture
def repeated(tmp_path):
    """repeated(n) is a table of 200 images, whose first n rows stand again in the other half."""
    rng = np.random.default_rng(1)
    angles = {f"rlnAngle{name}": rng.uniform(0, 180, 200) for name in ("Rot", "Tilt", "Psi")}
    rows = noise_table(tmp_path, rng.normal(size=(200, BOX, BOX)), **angles)["particles"]

    def write(count):
        order = np.r_[:200, :count]
        halves = np.r_[np.arange(200) % 2 + 1, 2 - np.arange(count) % 2]
        particles = {label: column[order] for label, column in rows.items()} | {"rlnRandomSubset": halves}
        return ["-i", phantom.write_star(tmp_path / "t.star", {"particles": particles}), "--backend", "cpu"]

    return write


def test_rows_that_stand_in_both_halves_get_a_warning_and_no_resolution(run, repeated):
    job = repeated(200)
    first = run(*job, "--half_maps", "--save_sums", "sums.h5")
    for done in first, run("merge", "sums.h5", "--half_maps", "--backend", "cpu"):
        assert re.search("Warning: .*400 of the rows .* in both halves", done.stderr)
        assert "at FSC 0.143: none" in done.stdout
    assert "both halves" in run(*job, "--subset", 1).stderr
    assert "both halves" in run(*job, "--prepare_fsc", "root").stderr
    assert "both halves" not in run(*job).stderr


def test_one_repeated_row_gets_a_notice(run, repeated):
    assert "Notice: 2 of the rows of" in run(*repeated(1), "--half_maps").stderr
    assert "both halves" not in run(*repeated(0), "--half_maps").stderr


@pytest.fixture
def filaments(tmp_path):
    """filaments(n) is a table of 240 segments, two pixels apart, along n strips of noise."""

    def write(count, *, labelled=True):
        rng = np.random.default_rng(2)
        length = 240 // count
        strips = rng.normal(size=(count, BOX, BOX + 2 * length))
        images = np.array([strip[:, 2 * i : 2 * i + BOX] for strip in strips for i in range(length)])
        # Each segment is aligned on the same place as the one before it, as refinement can do with noise.
        tube, place = np.divmod(np.arange(240), length)
        columns = {"rlnAngleRot": rng.uniform(0, 360, count)[tube], "rlnAngleTilt": 90.0, "rlnAnglePsi": 0.0}
        columns |= {"rlnOriginX": 2.0 * (place % 2), "rlnOriginY": 0.0, "rlnMicrographName": "m.mrc"}
        if not (tmp_path / "noise.mrcs").exists():
            write.blocks = noise_table(tmp_path, images, **columns)
        particles = write.blocks["particles"] | ({"rlnHelicalTubeID": tube + 1} if labelled else {})
        table = phantom.write_star(tmp_path / "t.star", {"particles": particles})
        return ["-i", table, "--half_maps", "--backend", "cpu"]

    return write


def test_a_filament_stays_in_one_half(run, filaments, tmp_path):
    run(*filaments(60, labelled=False), "-o", "by_image.h5")
    done = run(*filaments(60), "-o", "by_filament.h5")
    assert "120 and 120 (split by filament)" in done.stderr
    assert "both halves" not in done.stderr
    assert mean_fsc(tmp_path / "by_image.h5") > 0.3
    assert abs(mean_fsc(tmp_path / "by_filament.h5")) < 0.05


def test_a_single_filament_gets_a_warning_and_no_resolution(run, filaments):
    done = run(*filaments(1))
    assert "Warning: segments of one filament are in both halves" in done.stderr
    assert "at FSC 0.143: none" in done.stdout


def test_a_table_whose_split_cuts_filaments_gets_no_resolution(run, filaments, tmp_path):
    job = filaments(60)
    particles = phantom.read_star(job[1])["particles"]
    phantom.write_star(job[1], {"particles": particles | {"rlnRandomSubset": np.arange(240) % 2 + 1}})
    done = run(*job)
    assert "Warning: segments of one filament are in both halves" in done.stderr
    assert "at FSC 0.143: none" in done.stdout
    assert "both halves, so" not in run(*job, "--allow", "halves").stderr
    phantom.write_star(job[1], {"particles": particles | {"rlnRandomSubset": np.arange(240) // 4 % 2 + 1}})
    assert "both halves" not in run(*job).stderr


@pytest.mark.parametrize("change", ["none", "poses", "order"])
def test_one_stack_under_two_names_keeps_each_image_in_one_half(run, tmp_path, change):
    rng = np.random.default_rng(3)
    images = rng.normal(size=(300, BOX, BOX))
    angles = {f"rlnAngle{name}": rng.uniform(0, 180, 300).round(2) for name in ("Rot", "Tilt", "Psi")}
    phantom.write_star(tmp_path / "a.star", noise_table(tmp_path, images, **angles))
    order = rng.permutation(300)[:250] if change == "order" else np.arange(300)
    phantom.write_mrc(tmp_path / "copy.mrcs", images[order], 4.0)
    rows = {label: column[order] + (0.3 if change == "poses" else 0) for label, column in angles.items()}
    rows["rlnImageName"] = [f"{i + 1}@copy.mrcs" for i in range(len(order))]
    phantom.write_star(tmp_path / "b.star", {"particles": rows})
    run("-i", "a.star", "b.star", "--half_maps", "--backend", "cpu", "-o", "m.h5")
    assert abs(mean_fsc(tmp_path / "m.h5")) < 0.05  # With the copies in either half it is 0.5.


@pytest.mark.parametrize("labelled", [False, True], ids=["by_image", "by_filament"])
@pytest.mark.allow("symmetry")
def test_a_checkpoint_resumes_with_its_own_split(run, program, filaments, tmp_path, labelled):
    job = [*filaments(60, labelled=labelled), "--sym", "c7"]
    run(*job, "-o", "whole.mrc")
    command = [program, *job, "--checkpoint", "run.ckpt", "--checkpoint_interval", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "run.ckpt").exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()

    done = run(*filaments(60), "--sym", "c7", "--checkpoint", "run.ckpt", "-o", "resumed.mrc")
    assert "resuming" in done.stderr
    assert ("Warning: segments" in done.stderr) != labelled
    halves = (phantom.read_map(tmp_path / name) for name in ("resumed_half1.mrc", "whole_half1.mrc"))
    assert phantom.difference(*halves) < 1e-5
