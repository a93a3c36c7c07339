"""Particles that were picked twice, and those that only look so."""

import numpy as np
import pytest

import input_files
import phantom

BOX = 24
COUNT = 300
PIXEL = 4.0


@pytest.fixture
def picked(tmp_path):
    """picked(n) is the columns of a set of noise, whose first n particles stand again, 2 pixels off, at its end."""

    def make(twice):
        rng = np.random.default_rng(5)
        fields = rng.normal(size=(COUNT, BOX, BOX + 2))
        phantom.write_mrc(tmp_path / "s.mrcs", np.r_[fields[:, :, :BOX], fields[:twice, :, 2:]], PIXEL)
        rows = np.r_[:COUNT, :twice]
        is_twin = np.arange(len(rows)) >= COUNT
        angles = phantom.random_angles(rng, COUNT)[rows] + rng.normal(0, 1, (len(rows), 3))
        return dict(zip(["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"], angles.T, strict=True)) | {
            "rlnImageName": np.array([f"{i + 1}@s.mrcs" for i in range(len(rows))]),
            "rlnMicrographName": np.array([f"m{row % 10}.mrc" for row in rows]),
            "rlnCoordinateX": 40.0 * (rows // 10 % 6) + 2 * is_twin,
            "rlnCoordinateY": 40.0 * (rows // 60),
            "rlnOriginX": 2.0 * is_twin,
            "rlnOriginY": np.zeros(len(rows)),
            "rlnRandomSubset": (rows + is_twin) % 2 + 1,
        }

    return make


@pytest.fixture
def run_on(run, tmp_path):
    def run_columns(columns, *options, output="m.mrc"):
        table = phantom.write_star(tmp_path / "t.star", {"particles": columns})
        return run("-i", table, "-o", output, "--half_maps", "--backend", "cpu", *options)

    return run_columns


def halves_agree(folder):
    return phantom.fsc(*(phantom.read_map(folder / f"m_half{half}.mrc") for half in (1, 2)))[2:8].mean()


@pytest.mark.parametrize("twice", [30, 150])
def test_the_map_is_that_of_one_of_each_pair(picked, run_on, tmp_path, twice):
    columns = picked(twice)
    run_on(phantom.take_rows(columns, slice(COUNT)), output="once.mrc")
    done = run_on(phantom.take_rows(columns, np.random.default_rng(1).permutation(COUNT + twice)))
    assert f"picked twice, since {twice} rows" in done.stderr
    for name in "", "_half1", "_half2":
        assert np.array_equal(*(phantom.read_map(tmp_path / f"{stem}{name}.mrc") for stem in ("m", "once")))


def test_they_would_pass_for_signal(picked, run_on, tmp_path):
    assert "overruled by --allow halves" in run_on(picked(150), "--allow", "halves").stderr
    assert halves_agree(tmp_path) > 0.3
    run_on(picked(150))
    assert abs(halves_agree(tmp_path)) < 0.1


def test_a_pose_counts_up_to_the_symmetry(picked, run_on):
    columns = picked(30)
    columns["rlnAngleRot"][COUNT:] += 120
    assert "picked twice, since 30 rows" in run_on(columns, "--sym", "c3").stderr
    assert "picked twice" not in run_on(columns).stderr  # So they are sub-particles.


@pytest.mark.parametrize(
    "change",
    [
        {"rlnHelicalTubeID": 1},
        {"rlnCoordinateX": 0.0, "rlnCoordinateY": 0.0},
        {"rlnMicrographName": [f"m{i}.mrc" for i in range(COUNT + 30)]},
        {"rlnImageName": [f"{i % COUNT + 1}@s.mrcs" for i in range(COUNT + 30)]},
    ],
    ids=["segments", "placeholders", "other_micrographs", "one_image"],
)
def test_what_only_looks_so_is_kept(picked, run_on, change):
    assert "picked twice" not in run_on(picked(30) | change).stderr


def test_the_pairs_are_found_across_tables(picked, run, tmp_path):
    columns = picked(30)
    for name, rows in ("a.star", slice(COUNT)), ("b.star", slice(COUNT, None)):
        phantom.write_star(tmp_path / name, {"particles": phantom.take_rows(columns, rows)})
    assert "without 30 picked twice" in run("inspect", "-i", "a.star", "b.star").stdout


def test_the_other_formats_have_coordinates_too(run, small_set, tmp_path):
    rows = np.r_[:150, :50]
    place = 40.0 * rows + 2 * (np.arange(200) >= 150)
    angles = small_set.angles[rows]
    xmd = small_set.xmd_columns() | dict(zip(["angleRot", "angleTilt", "anglePsi"], angles.T, strict=True))
    phantom.write_xmd(tmp_path / "t.xmd", xmd | {"micrographId": 1, "xcoor": place, "ycoor": 50})
    fields = input_files.cs_fields(small_set) | {
        "alignments3D/pose": input_files.rotation_vectors(angles).astype("<f4"),
        "location/micrograph_uid": np.full(200, 7, "<u8"),
        "location/micrograph_shape": np.tile(np.array([100, 8000], "<u4"), (200, 1)),
        "location/center_x_frac": (place / 8000).astype("<f4"),
        "location/center_y_frac": np.full(200, 0.5, "<f4"),
    }
    input_files.write_cs(tmp_path / "t.cs", fields)
    for table in "t.xmd", "t.cs":
        assert "without 50 picked twice" in run("inspect", table, "--datadir", small_set.xmd.parent).stdout


def test_real_particles_are_not_taken_for_pairs(run, shared):
    assert "picked twice" not in run("inspect", shared / "realdata/betagal/refined.star", "--sym", "d2").stderr
