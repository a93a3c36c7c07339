"""The refinement's mask, with the options that change the map's frame."""

import numpy as np
import pytest

import phantom
from validation import halves

BOX, PIXEL = 32, 3
CENTRE = np.array([2, -1, 5])  # The particle's, as (x, y, z) in voxels.


def ball(centre, box=BOX, step=1, radius=9):
    z, y, x = np.meshgrid(*[step * phantom.coordinates(box)] * 3, indexing="ij")
    distance = np.linalg.norm(np.stack([x, y, z], axis=-1) - centre, axis=-1)
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((distance - radius + 4) / 5, 0, 1))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    blobs = phantom.Gaussians.random(np.random.default_rng(1), radius=4).copies([np.eye(3)], CENTRE)
    return phantom.make_set(tmp_path_factory.mktemp("off"), box=BOX, count=150, pixel=PIXEL, snr=1, gaussians=blobs)


def mask_used(run, data, folder, mask, *words):
    phantom.write_mrc(folder / "given.mrc", mask, PIXEL, is_volume=True)
    run(data.star, "-o", "map.mrc", "--mask", "given.mrc", *words)
    return phantom.read_map(folder / "map_mask.mrc")


FLIPPED = CENTRE * [1, 1, -1]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--flip_hand", ball(FLIPPED)),
        ("--crop 26", ball(CENTRE, 26)),
        ("--box 16", ball(CENTRE, 16, 2)),
        ("--recenter 6 0 9", ball(CENTRE - [2, 0, 3])),
        (
            "--box 24 --crop 19 --flip_hand --recenter 4 0 5 --voxel_size 4.1",
            ball(FLIPPED - [4 / 3, 0, -5 / 3], 19, 4 / 3),
        ),
    ],
)
def test_it_follows_the_map(run, data, words, expected, tmp_path):
    found = mask_used(run, data, tmp_path, ball(CENTRE), *words.split())
    whole_steps = "24" not in words
    assert np.abs(found - expected)[1:, 1:, 1:].max() < (1e-6 if whole_steps else 0.04)
    density = phantom.read_map(tmp_path / "map.mrc")
    assert found[density > density.max() / 3].min() > 0.5


@pytest.mark.parametrize(("words", "centre"), [("--flip_hand", FLIPPED), ("--recenter 6 0 12", CENTRE - [2, 0, 4])])
def test_a_mask_that_is_in_the_maps_frame_stays(run, data, words, centre, tmp_path):
    assert mask_used(run, data, tmp_path, ball(centre), *words.split()) == pytest.approx(ball(centre), abs=1e-6)


@pytest.mark.parametrize("given_centre", [[0, 0, 0], [2, -1, 10]])
def test_a_mask_around_the_point_of_recenter_ends_in_the_middle(run, data, given_centre, tmp_path):
    found = mask_used(run, data, tmp_path, ball(given_centre, radius=3), "--recenter", 6, -3, 30)
    assert found == pytest.approx(ball([0, 0, 0], radius=3), abs=1e-6)


def test_a_runs_own_mask_is_not_overwritten_when_it_moves(run, data, tmp_path):
    mask_used(run, data, tmp_path, ball(CENTRE))
    run(data.star, "-o", "map.mrc", "--mask", "map_mask.mrc", "--flip_hand")
    assert halves.postprocess(tmp_path / "map_postprocess.star")["MaskName"] == "map_mask_moved.mrc"
    for name, centre in (("map_mask.mrc", CENTRE), ("map_mask_moved.mrc", FLIPPED)):
        assert phantom.read_map(tmp_path / name) == pytest.approx(ball(centre), abs=1e-6)


def test_a_merge_knows_the_point_that_its_sums_were_centred_on(run, data, tmp_path):
    expected = mask_used(run, data, tmp_path, ball(CENTRE), "--recenter", 6, 0, 9, "--save_sums", "sums.h5")
    run("merge", "sums.h5", "-o", "merged.mrc", "--mask", "given.mrc")
    assert np.array_equal(phantom.read_map(tmp_path / "merged_mask.mrc"), expected)
    assert expected[1:, 1:, 1:] == pytest.approx(ball(CENTRE - [2, 0, 3])[1:, 1:, 1:], abs=1e-6)
