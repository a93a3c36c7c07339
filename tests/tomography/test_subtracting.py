"""The subtract command on tilt series."""

import numpy as np
import pytest

import phantom
from subtraction.specimen import assert_same_table, ball, numbers, rows_of
from tomography.project import BOX, PIXEL

CENTRE = np.array([2, -1, 1])


@pytest.fixture
def mask(tmp_path):
    """It cuts through the specimen."""
    return phantom.write_mrc(tmp_path / "mask.mrc", ball(CENTRE, 2, BOX), PIXEL, is_volume=True)


@pytest.mark.parametrize("layout", ["plain", "premultiplied", "warp", "flat"])
def test_the_stacks_are_centred_on_what_is_kept_and_revert(make_project, run, reconstruct, mask, tmp_path, layout):
    project = make_project(layout)
    run("subtract", "-i", project.table, "--keep", mask, "--recenter", "mask", "--crop", 24, "-o", "out")
    table = "out.star" if layout == "flat" else "out_optimisation_set.star"
    kept = np.roll(project.truth * phantom.read_map(mask), -CENTRE[::-1], (0, 1, 2))[2:-2, 2:-2, 2:-2]
    assert phantom.error(reconstruct(table), kept) < 0.1

    run("subtract", "--revert", table, "-o", "back")
    first = project.table if layout == "flat" else project.folder / "particles.star"
    if layout != "flat":
        assert_same_table(tmp_path / "back.star", first)
    assert phantom.difference(reconstruct(table.replace("out", "back")), reconstruct(project.table)) < 1e-4


@pytest.mark.parametrize("layout", ["plain", "warp"])
def test_the_coordinates_are_those_of_the_new_centre(make_project, run, mask, tmp_path, layout):
    project = make_project(layout)
    run("subtract", "-i", project.table, "--keep", mask, "--recenter", *PIXEL * CENTRE, "-o", "out")
    before, after = rows_of(project.folder / "particles.star"), rows_of(tmp_path / "out.star")

    def triple(rows, pattern, names="XYZ"):
        labels = [pattern.format(name) for name in names]
        return numbers(rows, *labels) if labels[0] in rows else np.zeros((1, 3))

    frame, pose = (
        phantom.euler_matrix(triple(before, f"rln{stem}{{}}", ["Rot", "Tilt", "Psi"]))
        for stem in ("TomoSubtomogram", "Angle")
    )
    expected = (frame @ (pose @ (PIXEL * CENTRE) - triple(before, "rlnOrigin{}Angst"))[..., None])[..., 0]
    pattern, unit = ("rlnCoordinate{}", PIXEL) if layout == "warp" else ("rlnCenteredCoordinate{}Angst", 1)
    assert unit * (triple(after, pattern) - triple(before, pattern)) == pytest.approx(expected, abs=1e-4)
    assert abs(triple(after, "rlnOrigin{}Angst")).max() < 1e-5


def test_tilt_images_are_refused_and_a_failure_leaves_no_folder(raw, make_project, run, mask, tmp_path):
    assert "extract 2-D stacks" in run("subtract", "-i", raw.table, "--keep", mask, "-o", "out", status=2).stderr
    run("subtract", "-i", make_project("plain").table, "--keep", mask, "-o", "out", "--max_memory", "100K", status=1)
    assert list(tmp_path.glob("out*")) == []
