"""The project command against images in closed form, for each term of the optics."""

from dataclasses import replace

import numpy as np
import pytest

import phantom
from microscope import Group, simulate
from test_ewald import GROUP as CURVED
from test_ewald import large_particle
from test_optics import CASES, TILT, filtered, sharp_mtf, soft_mtf

TOLERANCE = 0.005


@pytest.fixture
def project(run, tmp_path):
    """project(volume, voxel, table, *options) returns a list of images, read through the table that it wrote."""

    def images(volume, voxel, table, *options):
        phantom.write_mrc(tmp_path / "map.mrc", volume, voxel, is_volume=True)
        run("project", "map.mrc", "-i", table, "-o", "out", *options)
        return images_of(tmp_path / "out.star")

    return images


def images_of(table):
    names = [name.split("@") for name in phantom.read_star(table)["particles"]["rlnImageName"]]
    stacks = {path: phantom.read_map(table.parent / path) for path in {path for _, path in names}}
    return [stacks[path][int(number) - 1] for number, path in names]


def difference(found, expected):
    return phantom.difference(*(np.concatenate(images, axis=None) for images in (found, expected)))


@pytest.mark.parametrize(("box", "with_ctf"), [(48, True), (33, True), (32, False)])
def test_the_images_of_gaussians(tmp_path, backend, project, measured, box, with_ctf):
    data = phantom.make_set(tmp_path, box=box, count=20, pixel=3.0, shift=3, with_ctf=with_ctf)
    for table in (data.star, data.xmd):
        found = project(data.truth, data.pixel, table, "--backend", backend)
        assert measured("error", difference(found, data.images)) < TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_each_term_of_the_optics(tmp_path, fast_backend, project, reconstruct, measured, name):
    groups, columns = CASES[name]
    experiment = simulate(tmp_path, groups)
    voxel, volume = groups[0].pixel, experiment.truth
    if groups[0].mtf:
        volume = filtered(volume, voxel, lambda k: (sharp_mtf(k) + soft_mtf(k)) / 2)
    expected = images_of(experiment.table())
    found = project(volume, voxel, experiment.table(), "--backend", fast_backend, "--cross_check")
    assert measured("error", difference(found, expected)) < TOLERANCE
    # The new table states all that was applied.
    assert phantom.error(reconstruct(tmp_path / "out.star", "--backend", "cpu"), volume) < 0.006
    for column in columns:
        found = project(volume, voxel, experiment.table(without=[column]), "--backend", fast_backend)
        assert difference(found, expected) > 5 * TOLERANCE, column


def test_phase_flipped_images(tmp_path, project, reconstruct):
    experiment = simulate(tmp_path, [Group(phase_flipped=True, defocus=(2000, 4500), **TILT)])
    expected = images_of(experiment.table())
    # The kinks of |CTF| spread a little signal beyond any frame.
    assert difference(project(experiment.truth, 2.0, experiment.table(), "--phaseFlipped"), expected) < 2 * TOLERANCE
    assert phantom.error(reconstruct(tmp_path / "out.star"), experiment.truth) < 2 * TOLERANCE  # Its table says so.
    assert difference(project(experiment.truth, 2.0, experiment.table()), expected) > 10 * TOLERANCE


def test_the_ewald_sphere(tmp_path, backend, project, measured):
    experiment = large_particle(tmp_path, replace(CURVED, count=10))
    expected = images_of(experiment.table())
    job = [experiment.truth, CURVED.pixel, experiment.table(), "--allow", "ctf", "--backend", backend]
    # Gaussians this narrow reach beyond Nyquist, where no map can follow them.
    assert measured("right", difference(project(*job, "--ewald", "positive"), expected)) < 0.02
    assert measured("flat", difference(project(*job), expected)) > 0.1
    assert measured("wrong", difference(project(*job, "--ewald", "negative"), expected)) > 0.2
