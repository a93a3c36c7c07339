"""validate with --flip_hand and --crop, which then needs no images."""

import mrcfile
import numpy as np
import pytest

import phantom
from validation import halves

FRAME = ("--flip_hand", "--crop", 36)


def reframed(volume):
    return np.roll(volume[::-1], 1, axis=0)[6:42, 6:42, 6:42]


def test_the_files_are_those_of_a_run_with_the_images(run, noisy_set, tmp_path):
    run(noisy_set.star, "-o", "first.mrc", "--half_maps")
    run(noisy_set.star, "-o", "images.mrc", "--validate", "--flip_hand", "--crop", 31)
    run("validate", "first_half1.mrc", "first_half2.mrc", "-o", "map.mrc", "--flip_hand", "--crop", 31)
    for part in ("half1", "half2", "mask", "sharp"):
        ours, theirs = (phantom.read_map(tmp_path / f"{stem}_{part}.mrc") for stem in ("map", "images"))
        assert phantom.difference(ours, theirs) < 1e-5
    resolutions = [halves.summary(tmp_path, stem)["resolution_angstrom"] for stem in ("map", "images")]
    assert resolutions[0] == pytest.approx(resolutions[1], rel=1e-5)
    assert halves.postprocess(tmp_path / "map_postprocess.star")["UnfilteredMapHalf1"] == "map_half1.mrc"


def test_the_mask_follows_and_the_origin_keeps_a_cropped_map_in_place(run, given, tmp_path):
    for name, half in zip(("a.mrc", "b.mrc"), given.read(), strict=True):
        with mrcfile.new(tmp_path / name, half.astype(np.float32)) as file:
            file.voxel_size, file.header.origin = 2, (10, 0, -4)
    mask = np.roll(np.clip(5 - phantom.radii(48) / 3, 0, 1), 2, axis=0)
    phantom.write_mrc(tmp_path / "mask.mrc", mask, 2, is_volume=True)
    run("validate", "a.mrc", "b.mrc", "-o", "map.mrc", "--mask", "mask.mrc", *FRAME)
    assert phantom.read_map(tmp_path / "map.mrc") == pytest.approx(reframed(sum(given.read()) / 2), abs=1e-6)
    assert phantom.read_map(tmp_path / "map_mask.mrc") == pytest.approx(reframed(mask), abs=1e-6)
    with mrcfile.open(tmp_path / "map_sharp.mrc") as file:
        assert file.header.origin.tolist() == (22, 12, 8)


def test_a_crop_does_not_hide_that_the_halves_were_masked(run, given, tmp_path):
    mask = np.clip(6 - phantom.radii(48) / 3, 0, 1)
    for name, half in zip(("a.mrc", "b.mrc"), given.read(), strict=True):
        phantom.write_mrc(tmp_path / name, half * mask, 2, is_volume=True)
    done = run("validate", "a.mrc", "b.mrc", "-o", "map.mrc", "--crop", 18)
    assert "masked already" in done.stderr
    assert halves.summary(tmp_path)["resolution_angstrom"] is None


def test_neither_the_given_halves_nor_their_map_is_lost(run, small_set, tmp_path):
    run(small_set.star, "-o", "map.mrc", "--half_maps")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    command = ("validate", "map_half1.mrc", "map_half2.mrc")
    assert "another name" in run(*command, "-o", "map.mrc", "--flip_hand", status=1).stderr
    assert "larger than the map's box, 24" in run(*command, "-o", "new.mrc", "--crop", 26, status=2).stderr
    del before[tmp_path / "map.mrc"]
    (tmp_path / "map.mrc").unlink()
    assert "map_half1.mrc" in run(*command, "-o", "map.mrc", "--flip_hand", status=None).stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
