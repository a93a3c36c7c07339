"""Each layout and each term of the geometry gives the known volume, and the controls show that the term matters."""

import shutil

import numpy as np
import pytest

import phantom
from tomography.project import BOX, IMAGE_PX, PIXEL, SERIES, SIZE_PX, WARPS, listed

GOOD, WRONG = 0.006, 0.05


@pytest.mark.parametrize("layout", ["angles", "files", "matrices", "relion4", "premultiplied", "plain", "warp", "flat"])
def test_every_layout_gives_the_volume(make_project, average, backend, layout):
    project = make_project(layout)
    assert not project.visible.all()
    assert phantom.error(average(project, "--backend", backend, "--strict"), project.truth) < GOOD


@pytest.mark.parametrize("layout", ["angles", "plain"])
def test_the_hand(make_project, average, layout):
    project = make_project(layout, hand=1)
    assert phantom.error(average(project), project.truth) < GOOD
    assert phantom.error(average(project, "--tomo_hand", -1), project.truth) > WRONG
    project.tomograms["rlnTomoHand"] = -1
    assert phantom.error(average(project.save(), "--tomo_hand", 1), project.truth) < GOOD


def test_relion4_s_pixel_is_added_to_its_own_tables_alone(make_project, average, run):
    project = make_project("relion4")
    assert "one pixel is added" in run("inspect", "-i", project.table, *project.options).stderr
    table = project.folder / "particles.star"
    table.write_text(table.read_text().replace("30001", "50001"))
    assert phantom.error(average(project), project.truth) > WRONG


@pytest.mark.parametrize("blocks", ["named", "unnamed particles", "numbered"])
def test_trajectories(make_project, average, reconstruct, blocks):
    project = make_project(motion_px=1.5)
    if blocks == "unnamed particles":
        del project.particles["rlnTomoParticleName"]
    if blocks == "numbered":
        project.trajectories = {str(number): rows for number, rows in enumerate(project.trajectories.values())}
    expected = average(project.save())
    assert phantom.error(expected, project.truth) < GOOD
    parts = [project.folder / "particles.star", *project.options, "--tomograms", project.folder / "tomograms.star"]
    assert np.array_equal(reconstruct(*parts, "--trajectories", project.folder / "motion.star"), expected)
    assert phantom.error(reconstruct(*parts), project.truth) > WRONG


@pytest.mark.parametrize("kind", WARPS)
def test_deformations(make_project, average, kind):
    project = make_project(deformation=kind)
    assert phantom.error(average(project), project.truth) < GOOD
    for tilts in project.tilts.values():
        del tilts["rlnTomoDeformationCoefficients"]
    assert phantom.error(average(project.save()), project.truth) > WRONG


@pytest.mark.parametrize("layout", ["angles", "plain"])
def test_aberrations_phase_plates_and_envelopes(make_project, average, fast_backend, layout):
    project = make_project(layout, aberrations=True)
    assert phantom.error(average(project, "--backend", fast_backend), project.truth) < GOOD
    for label in ["rlnEvenZernike"] + ["rlnOddZernike"] * (layout == "angles"):
        terms = project.optics.pop(label)
        assert phantom.error(average(project.save()), project.truth) > 3 * GOOD
        project.optics[label] = terms


def test_a_b_factor_for_each_electron_replaces_the_dose_weight(make_project, reconstruct):
    project = make_project("flat")
    found = reconstruct(project.folder / "particles.star", "--tomograms", project.folder / "tomograms.star")
    assert phantom.error(found, project.truth) < GOOD


def test_the_background_level_does_not_matter(make_project, average, fast_backend):
    project = make_project(level=500.0)
    assert phantom.error(average(project, "--backend", fast_backend, "--strict"), project.truth) < GOOD


def test_mirrored_tomograms(make_project, average):
    """With z reversed in the matrices and the coordinates, the images and the defoci are the same."""
    project = make_project("matrices")
    depth = project.tomograms["rlnTomoSizeZ"][0]
    for tilts in project.tilts.values():
        for label in ("rlnTomoProjX", "rlnTomoProjY", "rlnTomoProjZ"):
            rows = np.array([text.strip("[]").split(",") for text in tilts[label]], float)
            tilts[label] = [listed([a, b, -c, d + c * depth]) for a, b, c, d in rows]
    particles = project.particles
    particles["rlnCoordinateZ"] = depth - np.array(particles["rlnCoordinateZ"])
    for label in ("rlnTomoSubtomogramTilt", "rlnAngleTilt", "rlnOriginZAngst"):
        particles[label] = -np.array(particles[label])
    mirrored = np.roll(project.truth[::-1], 1, axis=0)
    assert phantom.error(average(project.save()), mirrored) < GOOD


@pytest.mark.parametrize(("box", "binning"), [(16, 1.25), (15, 1.4), (24, 1)])
def test_any_box_and_binning(raw, reconstruct, tmp_path, fast_backend, box, binning):
    found = reconstruct(raw.table, "--particle_box", box, "--bin", binning, "--backend", fast_backend)
    assert phantom.error(found, raw.blobs.volume(box, binning)) < 2 * GOOD
    assert phantom.read_voxel_size(tmp_path / "map1.mrc") == pytest.approx(binning * PIXEL)


def test_a_binning_that_gives_no_whole_square_is_adjusted(raw, run, tmp_path):
    done = run("-i", raw.table, "--particle_box", 16, "--bin", 1.27, "-o", "map.mrc")
    assert "the binning is 1.25" in done.stderr
    assert phantom.read_voxel_size(tmp_path / "map.mrc") == pytest.approx(1.25 * PIXEL)


def test_a_box_takes_the_tilt_images_where_there_are_some(make_project, average):
    project = make_project("premultiplied")
    from_stacks = average(project)
    shutil.move(project.folder / "stacks", project.folder / "away")
    assert phantom.error(average(project, "--particle_box", BOX), project.truth) < GOOD
    shutil.move(project.folder / "away", project.folder / "stacks")
    for name in SERIES:
        (project.folder / f"tilts/{name}.mrc").unlink()
    assert np.array_equal(average(project, "--particle_box", BOX), from_stacks)


def test_reprojected_tomograms_are_cut_anew(make_project, average):
    project = make_project("plain")
    project.optics["rlnCtfDataAreCtfCorrected"] = 1
    shutil.rmtree(project.folder / "stacks")
    assert phantom.error(average(project.save(), "--particle_box", BOX), project.truth) < GOOD


@pytest.mark.parametrize(("layout", "refined"), [("angles", False), ("angles", True), ("premultiplied", True)])
def test_tomograms_without_a_size(make_project, average, layout, refined):
    """The map is that of an even size, or after RELION's refinement that of its own stand-in, -999."""
    project = make_project(layout)
    for axis, size in zip("XYZ", SIZE_PX, strict=True):
        del project.tomograms[f"rlnTomoSize{axis}"]
        if layout == "angles":
            label = f"rlnCenteredCoordinate{axis}Angst"
            stand_in = -999 / 2 - int(-999 / 2) if refined else 0
            project.particles[label] = np.add(project.particles[label], PIXEL * (size / 2 - size // 2 - stand_in))
    if refined:
        project.particles["rlnLogLikeliContribution"] = 1000
    assert phantom.error(average(project.save()), project.truth) < GOOD


def test_subtomograms_are_cut_anew_at_their_own_box(make_project, reconstruct):
    project = make_project()
    project.optics |= {"rlnImageDimensionality": 3, "rlnImageSize": 16, "rlnTomoSubtomogramBinning": 1.25}
    project.optics |= {"rlnCtfDataAreCtfPremultiplied": 1, "rlnImagePixelSize": 1.25 * PIXEL}
    project.particles |= {"rlnImageName": "absent_data.mrc", "rlnCtfImage": "absent_weights.mrc"}
    assert phantom.error(reconstruct(project.save().table), project.blobs.volume(16, 1.25)) < 2 * GOOD


@pytest.mark.parametrize("layout", ["angles", "plain"])
def test_a_project_keeps_to_its_own_files_from_inside_another(make_project, average, layout):
    project, other = make_project(layout), make_project(layout, hand=1)
    assert np.array_equal(average(project, cwd=other.folder), average(project, cwd=project.folder))


def test_whole_numbers_as_pixels(make_project, average, fast_backend):
    project = make_project()
    for name in SERIES:
        path = project.folder / f"tilts/{name}.mrc"
        images = phantom.read_map(path)
        assert images.shape[1:] == tuple(IMAGE_PX[::-1])
        phantom.write_mrc(path, np.rint(1000 * images + 30000), PIXEL, mode=6, is_volume=True)
    assert phantom.error(average(project, "--backend", fast_backend) / 1000, project.truth) < GOOD


def test_the_real_warp_export_resolves(shared, run, tmp_path):
    folder = shared / "realdata/tomodrgn/project"
    (tomograms,) = folder.glob("*_tomograms.star")
    blocks = phantom.read_star(str(tomograms).replace("_tomograms", ""))
    blocks["particles"]["rlnRandomSubset"] = np.arange(40) % 2 + 1
    table = phantom.write_star(tmp_path / "particles.star", {name: blocks[name] for name in ("optics", "particles")})
    done = run("-i", table, "--tomograms", tomograms, "--datadir", folder, "--half_maps", "-o", "map.mrc")
    assert "Warp used the hand +1 in 4 series" in done.stderr
    mask = 0.5 + 0.5 * np.cos(np.pi * np.clip((phantom.radii(32) - 11) / 3, 0, 1))
    halves = [mask * phantom.read_map(tmp_path / f"map_half{half}.mrc") for half in (1, 2)]
    assert phantom.fsc(*halves)[6:11].mean() > 0.35
