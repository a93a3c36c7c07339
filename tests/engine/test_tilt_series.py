"""Particles that are cut out of tilt images, over ranks, passes, saved sums and checkpoints."""

import subprocess
import time

import h5py
import numpy as np
import pytest

import phantom
from tomography.project import Maker


@pytest.fixture
def project(tmp_path):
    return Maker("angles").make(tmp_path / "project")


@pytest.fixture
def job(project, fast_backend):
    return ["-i", project.table, *project.options, "--half_maps", "--backend", fast_backend]


def test_ranks(run, mpirun, job, assert_same_maps):
    run(*job, "-o", "alone.mrc")
    mpirun(2, *job, "-o", "shared.mrc")
    assert_same_maps("shared", "alone", 3)


def test_small_buffers_and_sums(run, job, assert_same_maps):
    run(*job, "-o", "plain.mrc")
    run(*job, "-o", "small.mrc", "--bufferSize", 1, "--cross_check")
    assert_same_maps("small", "plain", 3)
    for number in (1, 2):
        run(*job, "--class", number, "--save_sums", f"sums{number}.h5")
    run("merge", "sums1.h5", "sums2.h5", "--half_maps", "-o", "merged.mrc")
    assert_same_maps("merged", "plain", 3)


def test_a_checkpoint_resumes_and_knows_its_particles(program, run, project, fast_backend, tmp_path):
    job = ["-i", project.table, *project.options]
    run(*job, "-o", "plain.mrc")
    job += ["-o", "resumed.mrc", "--checkpoint", "run.ckpt", "--checkpoint_interval", 0]
    with subprocess.Popen([program, *map(str, job), "--backend", "reference"], cwd=tmp_path) as slow:
        while not (tmp_path / "run.ckpt").exists() and slow.poll() is None:
            time.sleep(0.002)
        slow.terminate()
    with h5py.File(tmp_path / "run.ckpt") as file:
        assert 0 < file["inserted"][()].min() < project.visible.sum()

    tilts = project.tilts["TS_01"]
    dose = tilts["rlnMicrographPreExposure"]
    tilts["rlnMicrographPreExposure"] = dose + 1
    project.save()
    assert "have changed" in run(*job, status=1).stderr
    tilts["rlnMicrographPreExposure"] = dose
    project.save()
    assert "resuming" in run(*job, "--backend", fast_backend).stderr
    assert phantom.difference(*(phantom.read_map(tmp_path / f"{name}.mrc") for name in ("resumed", "plain"))) < 2e-4


def test_a_hot_pixel_of_a_tilt_image_costs_only_the_squares_that_hold_it(run, project, job, tmp_path):
    run(*job, "-o", "clean.h5")
    path = project.folder / "tilts/TS_01.mrc"
    images = phantom.read_map(path)
    images[np.unravel_index(images.argmin(), images.shape)] = 1e5
    phantom.write_mrc(path, images, phantom.read_voxel_size(path))
    assert "hot pixel" in run(*job, "-o", "hot.h5").stderr
    assert phantom.difference(*(phantom.read_map(tmp_path / name) for name in ("hot.h5", "clean.h5"))) < 0.01
    with h5py.File(tmp_path / "hot.h5") as file:
        assert file["reconstruction/counts"].attrs["particles"] == len(project.visible)


def test_a_particle_whose_tilts_are_all_bright_is_not_counted(run, tmp_path):
    project = Maker("flat").make(tmp_path / "project")
    rows = phantom.read_star(project.table)[""]
    count = len(rows["rlnImageName"])
    rows = phantom.take_rows(rows, np.tile(np.arange(count), 4))
    rows["rlnGroupName"] = np.char.add(rows["rlnGroupName"], np.repeat(list("abcd"), count))
    bright = rows["rlnGroupName"] == rows["rlnGroupName"][0]
    stack = rows["rlnImageName"][0].split("@")[1]
    phantom.write_mrc(project.folder / "bright.mrcs", 1000 * phantom.read_map(project.folder / stack))
    names = rows["rlnImageName"]
    rows["rlnImageName"] = np.where(bright, np.char.replace(names, stack, "bright.mrcs"), names)
    for name, kept in [("all", slice(None)), ("others", ~bright)]:
        table = phantom.write_star(project.folder / f"{name}.star", {"": phantom.take_rows(rows, kept)})
        run("-i", table, *project.options, "--backend", "cpu", "-o", f"{name}.h5")
        with h5py.File(tmp_path / f"{name}.h5") as file:
            assert file["reconstruction/counts"].attrs["particles"] == 4 * len(project.visible) - 1
    assert phantom.difference(*(phantom.read_map(tmp_path / name) for name in ("all.h5", "others.h5"))) < 1e-5
