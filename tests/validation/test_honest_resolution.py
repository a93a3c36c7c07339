"""No resolution that the truth does not support: each figure is within a shell of the honest one, or there is none."""

import re

import numpy as np
import pytest

import phantom
from validation import halves

OPTIONS = ["--half_maps", "--validate"]


def resolutions(done):
    return [float(figure) for figure in re.findall(r"at FSC 0.143: ([\d.]+) Å", done.stdout)]


def curve(path):
    return np.array(phantom.read_star(path)["fsc"]["rlnFourierShellCorrelation"], float)


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    """It has signal almost to the sampling limit of 6 Å."""
    blobs = phantom.Gaussians.random(np.random.default_rng(1), radius=8, sigmas=(0.7, 1.2))
    return phantom.make_set(tmp_path_factory.mktemp("strong"), box=32, count=300, pixel=3, snr=3, gaussians=blobs)


@pytest.mark.parametrize("option", OPTIONS)
def test_every_curve_ends_at_max_resolution(run, strong, fast_backend, option, tmp_path):
    words = [option, "-o", "map.mrc", "--report", "map.html", "--strict", "--backend", fast_backend]
    for done in (
        run(strong.star, *words, "--max_resolution", 0.25, "--save_sums", "sums.h5"),
        run("merge", "sums.h5", *words),
    ):
        assert "0.143: 12.00 Å (the last shell with data)" in done.stdout
        assert "12.00 Å (the last shell with data)" in (tmp_path / "map.html").read_text()
        assert curve(tmp_path / "map_fsc.star")[:9].min() > 0.9
        assert not curve(tmp_path / "map_fsc.star")[9:].any()


def test_so_do_the_fit_the_windows_and_the_subsets(run, strong, tmp_path):
    run(strong.star, "-o", "map.mrc", "--max_resolution", 0.41, "--local_resolution", "--reslog")
    figures, table = halves.summary(tmp_path), halves.postprocess(tmp_path / "map_postprocess.star")
    fitted = np.polyfit(table["ResolutionSquared"][10:14], table["LogAmplitudesWeighted"][10:14], 1)
    assert figures["b_factor"] == pytest.approx(4 * fitted[0], rel=1e-4)
    local = phantom.read_map(tmp_path / "map_locres.mrc")
    finest = [local[local > 0].min(), min(point["resolution_angstrom"] for point in figures["reslog"]["points"])]
    assert finest == pytest.approx([96 / 13] * 2, rel=1e-4)


@pytest.mark.parametrize("option", OPTIONS)
def test_a_class_of_coarse_images_ends_at_their_limit(run, strong, fast_backend, option, tmp_path):
    blobs = phantom.Gaussians.random(np.random.default_rng(1), radius=4, sigmas=(0.6, 0.9))
    coarse = phantom.make_set(tmp_path, box=16, count=200, pixel=6, snr=3, gaussians=blobs)
    for number, data in enumerate((strong, coarse), 1):
        blocks = data.star_blocks()
        blocks["particles"] |= {"rlnClassNumber": number}
        blocks["particles"]["rlnImageName"] = [f"{i + 1}@{data.stack}" for i in range(len(data.images))]
        phantom.write_star(tmp_path / f"{number}.star", blocks)
    words = [option, "--class", "all", "-o", "map.mrc", "--backend", fast_backend]
    fine, limited = resolutions(run("-i", "1.star", "2.star", *words, "--save_sums", "sums.h5"))
    assert (fine < 7.5, limited) == (True, 12)
    assert resolutions(run("merge", "sums.h5", *words)) == [fine, 12]


@pytest.mark.parametrize("option", OPTIONS)
def test_density_that_is_pushed_through_a_face_is_no_resolution(run, option, tmp_path):
    blobs = phantom.Gaussians.random(np.random.default_rng(2), radius=13, count=100, sigmas=(1.5, 2.5))
    data = phantom.make_set(tmp_path, box=48, count=500, pixel=1.5, snr=3, gaussians=blobs, seed=2)
    (honest,) = resolutions(run(data.star, option, "-o", "whole.mrc"))
    runs = [run(data.star, option, "-o", "map.mrc", "--recenter", 25, 0, 0, "--save_sums", "sums.h5")]
    runs.append(run("merge", "sums.h5", option, "-o", "merged.mrc"))
    if option == "--validate":
        runs.append(run("validate", "map_half1.mrc", "map_half2.mrc", "-o", "given.mrc"))
    for done in runs:
        assert 72 / resolutions(done)[0] == pytest.approx(72 / honest, abs=1)
        assert "cuts through density" in done.stderr
    cut = phantom.fsc(*(phantom.read_map(tmp_path / f"map_half{half}.mrc") for half in (1, 2)))
    assert halves.crossing(cut, 0.143) > 72 / 6.86 + 1  # The control, against the unmasked figure of the whole map.


SHELLS = np.linalg.norm(halves.frequencies(48), axis=-1)


def filtered(gain):
    return lambda *maps: [np.fft.irfftn(np.fft.rfftn(each) * gain) for each in maps]


def masked(radius, edge):
    mask = 0.5 + 0.5 * np.cos(np.pi * np.clip((phantom.radii(48) - radius) / edge, 0, 1))
    return lambda *maps: [each * mask for each in maps]


def validate(run, folder, maps, *words):
    for half, volume in enumerate(maps, 1):
        phantom.write_mrc(folder / f"treated{half}.mrc", volume, 2, is_volume=True)
    return run("validate", "treated1.mrc", "treated2.mrc", "-o", "map.mrc", *words)


@pytest.mark.parametrize(
    ("treat", "cause"),
    [
        (lambda a, b: (a, (a + b) / 2), "a half map and the full map"),
        (lambda a, b: (5 * (a + b), b), "a half map and the full map"),
        (masked(9, 0.01), "masked already"),
        (masked(8, 3), "masked already"),
        (filtered(SHELLS < 9.4), "filtered at 10.7 Å"),
        (filtered(np.exp(-((SHELLS / 6) ** 2))), "low-pass filtered"),
    ],
)
def test_maps_that_are_not_raw_halves_get_no_resolution(run, given, treat, cause, tmp_path):
    maps = treat(*given.read())
    done = validate(run, tmp_path, maps)
    assert re.search(f"Warning: no resolution.*{cause}.*--allow halves", done.stderr)
    assert (resolutions(done), halves.summary(tmp_path)["resolution_angstrom"]) == ([], None)
    assert not (tmp_path / "map_sharp.mrc").exists()
    assert resolutions(validate(run, tmp_path, maps, "--allow", "halves"))


@pytest.mark.parametrize("treat", [masked(24, 3), masked(20, 3), filtered(SHELLS < 22.5), lambda a, b: (a, 3 * b)])
def test_a_harmless_treatment_leaves_the_resolution(run, given, treat, tmp_path):
    (honest,) = resolutions(run("validate", *given.files, "-o", "raw.mrc"))
    (found,) = resolutions(validate(run, tmp_path, treat(*given.read()), "--strict"))
    assert 96 / found == pytest.approx(96 / honest, abs=0.5)


def test_unequal_halves_at_the_sampling_limit_are_no_full_map(run, tmp_path):
    truth, noise = halves.atoms(48), np.random.default_rng(3).standard_normal((2, 48, 48, 48))
    assert resolutions(validate(run, tmp_path, [truth + 0.12 * noise[0], truth + 0.24 * noise[1]], "--strict")) == [4]


def test_a_dip_gets_a_notice_with_both_crossings(run, given, tmp_path):
    (whole,) = resolutions(run("validate", *given.files, "-o", "raw.mrc"))
    (notched,) = filtered(np.abs(SHELLS - 7) > 2.5)(given.truth)
    phantom.write_mrc(tmp_path / "ones.mrc", np.ones(notched.shape), 2, is_volume=True)
    maps = halves.make_halves(tmp_path, notched, 2, 0.05).read()
    done = validate(run, tmp_path, maps, "--mask", "ones.mrc")
    first, second = map(float, re.search(r"Notice: the FSC dips .* at (\S+) Å, .* at (\S+) Å", done.stderr).groups())
    fsc = phantom.fsc(*maps)
    assert 96 / first == pytest.approx(halves.crossing(fsc, 0.143), abs=0.01)
    assert 96 / second == pytest.approx(10 + halves.crossing(fsc[10:], 0.143), abs=0.02)
    assert resolutions(done) == [first]
    assert whole < second < first


def test_the_real_warp_export_has_relions_resolution(run, shared, tmp_path):
    (table,) = (shared / "realdata/tomodrgn/project").glob("*_optimisation_set.star")
    (found,) = resolutions(run(table, "-o", "map.mrc", "--validate"))
    assert 384 / found == pytest.approx(384 / 29.5, abs=1)
    assert not halves.summary(tmp_path)["warnings"]


@pytest.mark.parametrize("draw", [[], ["--random", 100, 1], ["--random", 200, 5], ["--random", 500, 2]])
def test_sound_real_particles_get_no_warning(run, shared, draw, tmp_path):
    run(shared / "realdata/betagal/refined.star", "--sym", "d2", "--validate", "-o", "map.mrc", *draw)
    figures = halves.summary(tmp_path)
    assert not figures["warnings"]
    assert draw or (figures["notices"], round(figures["cfar"], 2)) == ([], 0.67)
