"""Where the sharpened map ends, and the locally filtered map."""

import numpy as np
import pytest

import phantom
from validation import halves


def amplitudes(volume):
    """Each shell's mean."""
    shells = np.rint(np.linalg.norm(halves.frequencies(len(volume)), axis=-1)).astype(int).ravel()
    return (np.bincount(shells, np.abs(np.fft.rfftn(volume)).ravel()) / np.bincount(shells))[: len(volume) // 2 + 1]


@pytest.mark.parametrize("b_factor", [[], ["--b_factor", -900]], ids=["fitted", "too strong"])
def test_the_sharpened_map_fades_with_the_fsc(run, b_factor, tmp_path):
    given = halves.make_halves(tmp_path, halves.blurred(halves.atoms(64), 200, 1.5), 1.5, 0.3)
    run("validate", *given.files, "-o", "map.mrc", *b_factor)
    curve = halves.postprocess(tmp_path / "map_postprocess.star")["FourierShellCorrelationCorrected"]
    last, end = (np.argmax(curve[1:] < level) for level in (0.143, 1e-4))
    assert last + 2 <= end < 32
    mean, sharp = (phantom.read_map(tmp_path / name) for name in ("map.mrc", "map_sharp.mrc"))
    kept = slice(1, end + 1)
    assert phantom.fsc(sharp, given.truth)[kept] == pytest.approx(phantom.fsc(mean, given.truth)[kept], abs=0.05)
    heights = amplitudes(sharp) / amplitudes(sharp)[last]
    assert heights[last + 1] > 0.1
    assert np.all(heights[last + 1 : end + 1] < 1.001 * curve[last + 1 : end + 1] / 0.125)
    assert heights[last + 1 :].max() < 1
    assert heights[end + 1 :].max() < 1e-5


def test_low_pass_cuts_the_sharpened_map_alone(run, given, tmp_path):
    run("validate", *given.files, "-o", "free.mrc", "--local_resolution")
    assert "finer" not in run("validate", *given.files, "-o", "map.mrc", "--local_resolution", "--low_pass", 12).stderr
    free, cut = (amplitudes(phantom.read_map(tmp_path / f"{stem}_sharp.mrc")) for stem in ("free", "map"))
    assert (cut / free)[1:10] == pytest.approx([1, 1, 1, 1, 1, 1, 1, 0.5, 0], abs=0.05)
    assert cut[10:].max() < 1e-5 * cut[1]
    assert np.array_equal(*(phantom.read_map(tmp_path / f"{stem}_locfilt.mrc") for stem in ("free", "map")))
    assert "finer than the resolution" in run("validate", *given.files, "-o", "map.mrc", "--low_pass", 4).stderr


@pytest.mark.parametrize("angstrom", [0, "nan", 0.25, 3.9, 49])
def test_a_low_pass_outside_the_map_is_refused(run, given, angstrom, tmp_path):
    assert "--low_pass" in run("validate", *given.files, "-o", "map.mrc", "--low_pass", angstrom, status=2).stderr
    assert not list(tmp_path.glob("map*"))


def test_each_region_keeps_the_detail_that_it_resolves(run, tmp_path):
    box, x = 64, phantom.coordinates(64)
    points = (phantom.radii(box) < 26) * np.random.default_rng(1).standard_normal((box,) * 3)
    truth = np.where(x > 0, halves.blurred(points, 100, 2), halves.blurred(points, 900, 2))
    in_shells = np.linalg.norm(halves.frequencies(box), axis=-1) <= box / 2
    truth = np.fft.irfftn(np.fft.rfftn(truth) * in_shells, truth.shape, (0, 1, 2))
    data = halves.make_halves(tmp_path, truth, 2, 0.03)
    for stem, b_factor in (("map", 0), ("more", -60)):
        run("validate", *data.files, "-o", f"{stem}.mrc", "--local_resolution", 12, "--b_factor", b_factor)
    mean, sharp, local = (phantom.read_map(tmp_path / f"map{part}.mrc") for part in ("", "_sharp", "_locfilt"))

    def error(volume, side):
        region = (phantom.radii(box) < 22) & (side * x > 10)
        return phantom.difference(volume[region], truth[region])

    assert error(local, -1) < 0.8 * error(sharp, -1)
    assert error(local, 1) < error(mean, 1)
    assert phantom.difference(phantom.read_map(tmp_path / "more_locfilt.mrc"), halves.blurred(local, -60, 2)) < 0.1
