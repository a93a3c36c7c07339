"""Which map a particle may see, and half maps that are not what they seem."""

import numpy as np
import pytest

import phantom
from subtraction import specimen
from subtraction.specimen import images_of, remarks, rows_of


@pytest.fixture
def with_halves(subtract, noisy, volume_file):
    """with_halves(change, *options) subtracts the half maps after change(volume)."""

    def done(change, *options, call=subtract, **keywords):
        halves = [volume_file(f"h{i}", change(phantom.read_map(half))) for i, half in enumerate(noisy.halves)]
        return call(noisy.star, "--halves", *halves, *options, **keywords)

    return done


def fsc_of_noise(run, tmp_path, table):
    """The Gaussians have nothing in these shells."""
    run("-i", table, "--half_maps", "-o", "left.mrc")
    return phantom.fsc(*(phantom.read_map(tmp_path / f"left_half{half}.mrc") for half in (1, 2)))[13:16].mean()


@pytest.mark.parametrize("has_split", [True, False])
def test_no_false_fsc_appears(subtract, refusal, run, noisy, volume_file, fast_backend, tmp_path, has_split):
    mask = volume_file("side", np.broadcast_to(np.clip(0.5 - phantom.coordinates(32) / 4, 0, 1), (32, 32, 32)))
    subtract(noisy.star if has_split else noisy.xmd, "--remove", mask, "--backend", fast_backend)
    assert abs(fsc_of_noise(run, tmp_path, "out.star")) < 0.05
    # The full map, which has the noise of both halves, does show.
    full = noisy.halves[0].with_name("map.mrc")
    twice = ["--remove", mask, "--halves", full, full]
    assert "are the same map" in refusal(noisy.star, *twice)
    assert "are the same map" in subtract(noisy.star, *twice, "--allow", "halves").stderr
    assert fsc_of_noise(run, tmp_path, "out.star") < -0.15


def test_any_grey_scale_and_either_order_give_the_same_images(subtract, with_halves, noisy, fast_backend, tmp_path):
    def taken():
        return noisy.images - images_of(tmp_path / "out.star")

    subtract(noisy.star)
    expected = taken()
    for factor in (1, 1e-4, -300):
        assert remarks(with_halves(lambda half, factor=factor: factor * half, "--backend", fast_backend)) == []
        assert phantom.difference(taken(), expected) < 0.02
    (notice,) = remarks(subtract(noisy.star, "--halves", *noisy.halves[::-1], "--backend", fast_backend))
    assert "they are exchanged" in notice
    assert phantom.difference(taken(), expected) < 0.02


def sharpened(volume):
    radii = np.fft.ifftshift(phantom.radii(32))
    return np.fft.ifftn(np.fft.fftn(volume) * np.exp(np.minimum(radii, 16) ** 2 / 40)).real


@pytest.mark.parametrize(
    "change",
    [lambda half: half[::-1], lambda half: half[..., ::-1], lambda half: np.roll(half, 3, 1), sharpened],
    ids=["hand z", "hand x", "moved", "sharpened"],
)
def test_maps_in_another_frame_or_with_a_filter_are_refused(with_halves, refusal, change):
    assert "have the other hand" in with_halves(change, call=refusal)


def test_maps_that_cannot_be_used(with_halves, refusal, noisy, volume_file):
    assert "h0.mrc has a box of 28" in with_halves(lambda half: half[2:-2, 2:-2, 2:-2], call=refusal)
    assert "h0.mrc holds NaN" in with_halves(lambda half: half * np.nan, call=refusal)
    assert "do not show" in with_halves(lambda half: 0 * half, call=refusal)
    rng = np.random.default_rng(1)
    assert "do not show" in with_halves(lambda half: rng.normal(size=half.shape), call=refusal)
    assert "fine.mrc has voxels" in refusal(
        noisy.star, "--halves", noisy.halves[0], volume_file("fine", noisy.truth, 3.0)
    )


def test_halves_of_another_split(subtract, refusal, run, noisy, tmp_path):
    run("-i", noisy.xmd, "--half_maps", "-o", "own.mrc")
    own = ["--halves", "own_half1.mrc", "own_half2.mrc"]
    assert "were not made from the halves" in refusal(noisy.star, *own)
    assert "were not made from the halves" in subtract(noisy.star, *own, "--allow", "halves").stderr
    assert "--allow halves" in refusal(noisy.xmd, "--halves", *noisy.halves)
    # A table without a split passes with the maps of the split that this program makes.
    assert "Warning" not in subtract(noisy.xmd, *own).stderr


def test_a_second_subtraction_needs_the_maps_of_what_is_left(subtract, refusal, noisy, volume_file, tmp_path):
    part = volume_file("part", specimen.ball([-6, 3, -3], 1))
    subtract(noisy.star, "--remove", part, "-o", "once")
    assert "as after an earlier subtraction" in refusal("once.star", "--remove", part, "--halves", *noisy.halves)
    assert remarks(subtract("once.star", "-o", "twice")) == []
    subtract(noisy.star)
    taken = (noisy.images - images_of(tmp_path / f"{name}.star") for name in ("twice", "out"))
    assert phantom.difference(*taken) < 0.1
    assert rows_of(tmp_path / "twice.star")["rlnImageOriginalName"] == noisy.image_names()


@pytest.mark.shared
def test_real_particles_pass_and_no_symmetry_is_asked_for(subtract, run, shared, volume_file, tmp_path):
    table = shared / "realdata" / "betagal" / "refined.star"
    run("-i", table, "--sym", "d2", "--half_maps", "-o", "whole.mrc")
    mask = np.broadcast_to(np.clip(0.5 + phantom.coordinates(64) / 6, 0, 1), (64, 64, 64))
    done = subtract(table, "--keep", volume_file("side", mask, 3.54), "--halves", "whole_half1.mrc", "whole_half2.mrc")
    assert "Warning" not in done.stderr
    run("-i", "out.star", "-o", "left.mrc")
    whole, left = (phantom.read_map(tmp_path / f"{name}.mrc") for name in ("whole", "left"))
    for share in (0, 1):
        part = whole * (mask == share)
        assert np.sum(left * part) / np.sum(part**2) == pytest.approx(share, abs=0.1)
