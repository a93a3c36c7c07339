"""Each fault is named with its file, series and row, by a run and by `inspect`, and no map is written."""

import os

import numpy as np
import pytest

import phantom
from tomography.project import BOX, TILTS, listed


@pytest.fixture
def refused(run, tmp_path):
    def check(project, *words, options=(), status=1):
        project.save()
        for command in ([], ["inspect"]):
            done = run(*command, "-i", project.table, *project.options, *options, "-o", "map.mrc", status=status)
            for word in words:
                assert word in done.stderr
        assert not (tmp_path / "map.mrc").exists()

    return check


def shorten(path, count):
    phantom.write_mrc(path, phantom.read_map(path)[:count])


def test_an_unknown_series(make_project, refused):
    project = make_project()
    project.particles["rlnTomoName"][4] = "TS_09"
    refused(project, "particles.star, row 5", "'TS_09' is not in", "tomograms.star")


@pytest.mark.parametrize("layout", ["angles", "matrices"])
def test_a_missing_short_or_truncated_stack(make_project, refused, layout):
    project = make_project(layout)
    path = project.folder / "tilts/TS_02.mrc"
    shorten(path, TILTS - 2)
    refused(project, "TS_02.mrc", "series 'TS_02', row", f" {TILTS - 2}")
    os.truncate(path, path.stat().st_size - 10)
    refused(project, "TS_02.mrc", "series 'TS_02', row 1")
    path.unlink()
    refused(project, "cannot find the tilt images tilts/TS_02.mrc", "series 'TS_02', row 1")


def test_a_missing_file_of_one_tilt(make_project, refused):
    project = make_project("files")
    (project.folder / "tilts/TS_01_7.mrc").unlink()
    refused(project, "TS_01.star, series 'TS_01', row 7", "TS_01_7.mrc")


def test_a_series_without_particles_may_be_broken(make_project, average):
    project = make_project()
    project.particles = {label: values[:8] for label, values in project.particles.items()}
    project.save()
    (project.folder / "tilts/TS_02.star").unlink()
    assert phantom.error(average(project), project.truth) < 0.02


def test_visibility_flags(make_project, refused):
    project = make_project("plain")
    flags = project.particles["rlnTomoVisibleFrames"]
    flags[9], kept = "[1,1,1]", flags[9]
    refused(project, "particles.star, row 10", "3 flags", f"'TS_02' has {TILTS} tilts")
    flags[9] = kept
    shorten(project.folder / "stacks/TS_02_2.mrcs", 5)
    refused(project, "particles.star, row 10", "TS_02_2.mrcs holds 5 images", "'TS_02'")


def test_trajectories(make_project, refused):
    project = make_project(motion_px=1.0)
    project.trajectories["TS_02/3"] = {label: rows[1:] for label, rows in project.trajectories["TS_02/3"].items()}
    refused(project, "particles.star, row 11", "motion.star", f"{TILTS - 1} rows", "'TS_02'")
    del project.trajectories["TS_02/3"]
    refused(project, "particles.star, row 11", "motion.star has no trajectory for 'TS_02/3'")


@pytest.mark.parametrize(
    ("label", "value", "words"),
    [
        ("rlnTomoHand", 0, "rlnTomoHand is 0, and must be 1 or -1"),
        ("rlnTomoSizeZ", "thick", "rlnTomoSizeZ is 'thick'"),
        ("rlnVoltage", 200, "rlnVoltage is 300 in its optics group 1, and 200 in"),
        ("rlnTomoDeformationType", "cubic", "must be linear, spline or Fourier"),
    ],
)
def test_a_series_row(make_project, refused, label, value, words):
    project = make_project(deformation="spline")
    project.tomograms[label][1] = value
    refused(project, "tomograms.star, row 2", "series 'TS_02'", words)


@pytest.mark.parametrize(
    ("label", "value", "words"),
    [
        ("rlnDefocusU", np.nan, "rlnDefocusU is 'nan'"),
        ("rlnMicrographPreExposure", -3, "is negative"),
        ("rlnTomoProjX", "[1,0,0]", "a list of 4 numbers"),
        ("rlnTomoProjY", "[0,0,0,0]", "far from a rotation"),
        ("rlnTomoDeformationCoefficients", "[0,0]", "2 deformation coefficients, and needs 3"),
    ],
)
def test_a_tilt_row(make_project, refused, label, value, words):
    project = make_project("matrices", deformation="linear")
    column = project.tilts["TS_01"][label] = list(project.tilts["TS_01"][label])
    column[3] = value
    refused(project, "tomograms.star, series 'TS_01', row 4", words)


def test_reprojected_tomograms(make_project, refused):
    project = make_project("plain")
    project.optics["rlnCtfDataAreCtfCorrected"] = 1
    refused(project, "particles.star, optics row 1", "reprojected tomograms", "give --particle_box")
    for path in (project.folder / "tilts").glob("*.mrc"):
        path.unlink()
    refused(project, "reprojected tomograms", "provide the tilt images", options=["--particle_box", BOX])


@pytest.mark.parametrize("layout", ["matrices", "warp"])
def test_coordinates_from_the_corner_need_the_tomogram_s_size(make_project, refused, layout):
    project = make_project(layout)
    del project.tomograms["rlnTomoSizeZ"]
    refused(project, "tomograms.star, row 1", "no rlnTomoSizeX, Y and Z")


def change(table, labels, how):
    for label in labels:
        table[label] = how(np.array(table[label]))


ANGLES = [f"rln{start}{end}" for start in ("Angle", "TomoSubtomogram") for end in ("Rot", "Tilt", "Psi")]


@pytest.mark.parametrize(
    ("how", "words"),
    [
        (np.zeros_like, "every angle is 0"),
        (lambda angles: np.full_like(angles, 90), "the same angles"),
        (np.degrees, "57.29578"),
        (np.radians, "looks like radians"),
    ],
)
def test_angles_that_are_no_poses(make_project, refused, how, words):
    project = make_project("plain")
    change(project.particles, ANGLES, how)
    refused(project, "particles.star", words, "--allow angles")


def test_missing_angles(make_project, refused, run):
    project = make_project()
    del project.particles[ANGLES[0]]
    refused(project, "no rlnAngleRot, so the poses are incomplete", "--allow angles")
    for label in ANGLES[1:]:
        del project.particles[label]
    refused(project, "it has no angles", "--allow angles")
    run("inspect", "-i", project.table, *project.options, "--allow", "angles")


def test_the_subtomograms_angles_alone_are_poses(make_project, average):
    project = make_project("warp")
    for own, frame in zip(ANGLES[:3], ANGLES[3:], strict=True):
        project.particles[frame], project.particles[own] = project.particles[own], 0
    frames = phantom.euler_matrix(np.transpose([project.particles[label] for label in ANGLES[3:]]))
    labels = [f"rlnOrigin{axis}Angst" for axis in "XYZ"]
    origins = np.einsum("pji,jp->ip", frames, [project.particles[label] for label in labels])
    project.particles |= dict(zip(labels, origins, strict=True))
    assert phantom.error(average(project.save()), project.truth) < 0.01


def test_the_real_export_with_angles_converted_twice(shared, run):
    folder = shared / "realdata/cryocat"
    tables = ["-i", folder / "warp2_particles_matching.star", "--tomograms", folder / "warp2_matching_tomograms.star"]
    message = run(*tables, status=1).stderr
    assert "57.29578" in message
    assert "placeholder" not in message


@pytest.mark.parametrize(
    ("how", "words"), [(np.zeros_like, "span only 0"), (np.radians, "radians"), (np.degrees, "57.2")]
)
def test_angles_that_are_no_tilts(make_project, refused, how, words):
    project = make_project("plain")
    change(project.tilts["TS_02"], ["rlnTomoYTilt"], how)
    refused(project, "tomograms.star, row 2", words, "--allow angles")


def test_a_shear_that_would_blur_the_map(make_project, refused, run):
    project = make_project("matrices")
    tilts = project.tilts["TS_01"]
    tilts["rlnTomoProjX"] = [
        listed(1.04 * np.array(row.strip("[]").split(","), float)) for row in tilts["rlnTomoProjX"]
    ]
    assert "Notice: some tilts' matrices shear" in run("inspect", "-i", project.save().table, *project.options).stderr
    assert "shear the images by 3.9%" in run("-i", project.table, "--particle_box", 56, status=1).stderr


def test_particles_outside_their_tomogram(make_project, refused, run):
    project = make_project("warp")
    project.particles["rlnCoordinateZ"][4] += 40000
    refused(project, "row 5 lie outside their tomogram", "'TS_01'", "--allow pixel_size")
    change(project.particles, [f"rlnCoordinate{axis}" for axis in "XYZ"], lambda values: 2 * values)
    refused(project, "16 rows", "outside their tomogram")
    assert "defocus" not in run("-i", project.table, status=1).stderr


def test_particles_outside_their_tomogram_and_its_tilts(make_project, refused):
    project = make_project()
    change(project.particles, ["rlnCenteredCoordinateYAngst"], lambda values: values + 5000 * (np.arange(16) < 6))
    refused(project, "6 rows", "outside their tomogram")


def test_origins_in_pixels(make_project, refused):
    project = make_project()
    for axis in "XYZ":
        project.particles[f"rlnOrigin{axis}"] = project.particles.pop(f"rlnOrigin{axis}Angst")
    refused(project, "rlnOriginX, Y and Z", "--allow pixel_size")


def test_stacks_without_their_optics_block(make_project, refused, run, average):
    project = make_project("plain")
    del project.optics["rlnCtfDataAreCtfPremultiplied"]
    refused(project, "premultiplied", "--allow ctf")
    table = project.folder / "particles.star"
    phantom.write_star(table, {"particles": project.particles})
    assert "no optics block" in run("-i", project.table, status=1).stderr
    for cure in (["--allow", "ctf"], ["--particle_box", BOX]):
        assert phantom.error(average(project, *cure), project.truth) < 0.01


def test_subtomograms_without_their_tilt_series(make_project, refused):
    project = make_project("warp")
    project.optics["rlnImageDimensionality"] = 3
    refused(project, "tomograms.star, row 1", "'TS_01'", "3-D subtomograms cannot be used without their tilt series")


def test_particles_alone_ask_for_their_tomograms(raw, run):
    assert "--tomograms" in run("-i", raw.folder / "particles.star", status=1).stderr


def test_warp_s_stacks_cannot_be_cut_anew(make_project, refused):
    refused(make_project("warp"), "leads to none that can be used", options=["--particle_box", BOX + 4])


def test_no_particle_in_any_tilt(raw, run):
    assert "no particle is in any tilt" in run("-i", raw.table, "--particle_box", 200, status=1).stderr


def test_a_pixel_that_is_not_finite(make_project, run, fast_backend):
    project = make_project()
    images = phantom.read_map(project.folder / "tilts/TS_02.mrc")
    images[4] = np.nan
    phantom.write_mrc(project.folder / "tilts/TS_02.mrc", images)
    done = run("-i", project.table, *project.options, "--backend", fast_backend, status=1)
    assert "image 5 of" in done.stderr
    assert "TS_02.mrc" in done.stderr


def test_an_output_never_replaces_a_tilt_stack(make_project, run):
    project = make_project()
    path = project.folder / "tilts/TS_01.mrc"
    before = path.read_bytes()
    assert run("-i", project.table, *project.options, "-o", path, status=None).returncode != 0
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [["--bin", 0.5], ["--tomo_hand", 2], ["--max_tilt", -1], ["--useCTF"], ["--phaseFlipped"], ["--box", BOX + 2]],
)
def test_wrong_usage(raw, run, options):
    assert options[0] in run("-i", raw.table, *raw.options, *options, status=2).stderr


@pytest.mark.parametrize("option", ["--only_flip_phases", "--ctf_intact_first_peak"])
def test_a_variant_of_the_ctf_is_not_called_idle_in_a_project(raw, run, tmp_path, option):
    run("-i", raw.table, *raw.options, "-o", "plain.mrc")
    assert "has no effect" not in run("-i", raw.table, *raw.options, "-o", "variant.mrc", option).stderr
    assert phantom.difference(*(phantom.read_map(tmp_path / name) for name in ("variant.mrc", "plain.mrc"))) > 0.01


def test_tilt_images_need_a_box(raw, run):
    assert "--particle_box" in run("-i", raw.table, status=2).stderr


@pytest.mark.parametrize("options", [["--particle_box", 16], ["--bin", 2], ["--tomo_hand", 1], ["--max_dose", 9]])
def test_single_particles_refuse_the_options_of_tilt_series(small_set, run, options):
    assert options[0] in run("-i", small_set.star, *options, status=2).stderr
