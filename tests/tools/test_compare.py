"""The `compare` subcommand, judged by numpy."""

import re

import numpy as np
import pytest

import phantom


@pytest.fixture
def compare(run, tmp_path):
    def output(found, reference, *options, voxel=2.0, status=0):
        phantom.write_mrc(tmp_path / "a.mrc", found, voxel, is_volume=True)
        phantom.write_mrc(tmp_path / "b.mrc", reference, 2.0, is_volume=True)
        done = run("compare", "a.mrc", "b.mrc", *options, status=status)
        return done.stdout + done.stderr

    return output


def figure(text, name):
    return float(re.search(rf"{name}:? ([^ ,)\n]+)", text)[1])


def noisy_pair(box):
    rng = np.random.default_rng(box)
    reference = phantom.Gaussians.random(rng, radius=box / 4).volume(box)
    return 1.5 * reference + 0.2 + rng.normal(0, 0.2, reference.shape), reference


@pytest.mark.parametrize("box", [16, 23, 34])
def test_figures_match_numpy(compare, box):
    found, reference = noisy_pair(box)
    reference += np.random.default_rng(0).normal(0, 0.01, reference.shape)
    text = compare(found, reference, "--thr", 3)
    assert figure(text, "relative error") == pytest.approx(phantom.error(found, reference), rel=1e-3)
    assert figure(text, "scale and offset") == pytest.approx(phantom.error(found, reference, fit=True), rel=1e-3)
    assert figure(text, r"\(scale") == pytest.approx(1.5, rel=0.03)

    _, frequencies, _, curve = np.loadtxt(text.split("FSC\n")[1].splitlines()).T
    assert curve == pytest.approx(phantom.fsc(found, reference)[1:], abs=2e-5)
    assert frequencies == pytest.approx(np.arange(1, box // 2 + 1) / (2 * box), abs=1e-5)
    below = np.flatnonzero(curve < 0.5)[0]
    crossing = np.interp(0.5, curve[[below, below - 1]], frequencies[[below, below - 1]])
    assert figure(text, "FSC 0.5") == pytest.approx(1 / crossing, abs=0.01)
    assert compare(found, reference, "--thr", 1) == text


def test_equal_opposite_and_blank_maps(compare):
    volume, _ = noisy_pair(16)
    assert "0.143: 4.00 Å (the sampling limit)" in compare(volume, volume, "--max_error", 0)
    assert "0.143: none" in compare(-volume, volume)
    blank = compare(0 * volume, volume)
    assert (figure(blank, "relative error"), figure(blank, "scale and offset")) == (1, float("inf"))
    assert figure(compare(volume, 0 * volume, "--max_error", 1e9, status=1), "relative error") == float("inf")


def test_max_error_decides_the_status(compare):
    volume, _ = noisy_pair(16)
    compare(1.1 * volume, volume, "--max_error", 0.11)
    assert "above 0.09" in compare(1.1 * volume, volume, "--max_error", 0.09, status=1)


def test_what_cannot_be_compared_is_named(compare, run):
    volume, _ = noisy_pair(16)
    assert "voxel sizes differ: 3 Å and 2 Å" in compare(volume, volume, voxel=3.0)
    assert "a.mrc has box 16, but b.mrc has box 15" in compare(volume, volume[1:, 1:, 1:], status=1)
    assert "b.mrc holds NaN" in compare(volume, np.where(volume == volume.max(), np.nan, volume), status=1)
    assert "absent.mrc" in run("compare", "a.mrc", "absent.mrc", status=1).stderr
    assert "two maps" in run("compare", "a.mrc", status=2).stderr


def soft_ball(box, radius):
    return np.clip((radius - phantom.radii(box)) / 3 + 1, 0, 1)


@pytest.mark.parametrize("box", [24, 25])
def test_a_mask_multiplies_both_maps(compare, tmp_path, box):
    found, reference = noisy_pair(box)
    mask = soft_ball(box, 6)
    phantom.write_mrc(tmp_path / "mask.mrc", mask, 2.0, is_volume=True)
    text = compare(found, reference, "--mask", "mask.mrc")
    assert figure(text, "relative error") == pytest.approx(phantom.difference(mask * found, mask * reference), rel=1e-3)
    assert figure(text, r"\(scale") == pytest.approx(1.5, rel=0.03)
    curve = np.loadtxt(text.split("FSC\n")[1].splitlines())[:, 3]
    assert curve == pytest.approx(phantom.fsc(mask * found, mask * reference)[1:], abs=2e-5)


def test_a_hard_mask_gives_no_resolution_that_the_maps_lack(compare, tmp_path):
    rng = np.random.default_rng(1)
    first, second = (rng.normal(5, 1, (32,) * 3) for _ in range(2))
    phantom.write_mrc(tmp_path / "mask.mrc", phantom.radii(32) < 9, 2.0, is_volume=True)
    text = compare(first, second, "--mask", "mask.mrc")
    assert "0.143: 4.00 Å" in text
    assert "without the mask's own correlation: none" in text


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("owner", ["map", "reference"])
def test_the_difference_holds_only_the_part_that_one_class_has(compare, tmp_path, owner, masked):
    rng = np.random.default_rng(3)
    body = phantom.Gaussians.random(rng, radius=9, count=60).volume(40)
    part = phantom.Gaussians(np.array([[9.0, 5, -4]]), np.array([2.5]), np.array([3.0])).volume(40)
    first, second = (body + (owner == own) * part + rng.normal(0, 0.1, body.shape) for own in ("map", "reference"))
    phantom.write_mrc(tmp_path / "mask.mrc", soft_ball(40, 14), 2.0, is_volume=True)
    text = compare(first, 7 * second - 3, "--difference", "d.mrc", *["--mask", "mask.mrc"] * masked)
    assert float(re.search(r"the map - \((\S+)", text)[1]) == pytest.approx(1 / 7, rel=0.03)
    rest = phantom.read_map(tmp_path / "d.mrc") - (part if owner == "map" else -part)
    # A least-squares scale leaves over a tenth of the body, if the part is the reference's.
    assert abs(np.vdot(rest, body) / np.vdot(body, body)) < 0.03
    assert rest.std() == pytest.approx(0.1 * np.sqrt(2), rel=0.03)
    assert abs(rest.mean()) < 0.1 * rest.std()  # The part moves the median by a little of the noise.
    assert phantom.read_voxel_size(tmp_path / "d.mrc") == pytest.approx(2)


def test_a_wrong_mask_or_difference_is_refused_and_nothing_is_lost(compare, tmp_path):
    volume, _ = noisy_pair(16)
    for mask, voxel, words in [
        (np.ones((12,) * 3), 2, "12"),
        (np.ones((16,) * 3), 3, "3 Å"),
        (volume, 2, "between 0 and 1"),
    ]:
        phantom.write_mrc(tmp_path / "mask.mrc", mask, voxel, is_volume=True)
        assert re.search(f"mask.mrc.*{words}", compare(volume, volume, "--mask", "mask.mrc", status=1))
    assert "resample" in compare(volume, volume, "--difference", "d.mrc", voxel=3.0, status=1)
    assert "names no format" in compare(volume, volume, "--difference", "d.txt", status=2)
    assert "--mask is empty" in compare(volume, volume, "--mask", "", status=2)
    assert "b.mrc" in compare(2 * volume, volume, "--difference", "b.mrc", status=None)
    assert phantom.read_map(tmp_path / "b.mrc") == pytest.approx(volume, abs=1e-6)
    assert not list(tmp_path.glob("d.*"))
