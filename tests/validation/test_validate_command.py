"""validate, on half maps with a known volume."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import phantom
from validation import halves


def test_figures_and_files_follow_the_known_volume(run, given, tmp_path):
    done = run("validate", *given.files, "-o", "map.mrc", "--strict")
    figures, table = halves.summary(tmp_path), halves.postprocess(tmp_path / "map_postprocess.star")
    mean, mask = (phantom.read_map(tmp_path / name) for name in ("map.mrc", "map_mask.mrc"))
    first, second = given.read()

    assert mean == pytest.approx((first + second) / 2, abs=1e-6)
    assert mask[given.truth > given.truth.max() / 5].min() == 1
    assert mask.mean() < 0.35
    assert table["FourierShellCorrelationMaskedMaps"][1:] == pytest.approx(
        phantom.fsc(first * mask, second * mask)[1:], abs=2e-5
    )
    shell = halves.crossing(phantom.fsc(mean * mask, given.truth * mask), 0.5)
    assert 96 / figures["resolution_angstrom"] == pytest.approx(shell, abs=1)
    assert 96 / figures["unmasked_resolution_angstrom"] == pytest.approx(
        halves.crossing(phantom.fsc(first, second), 0.143), abs=1e-3
    )
    assert (figures["format_version"], figures["scf"]) == (1, None)
    assert f"Resolution at FSC 0.143: {figures['resolution_angstrom']:.2f} Å (masked" in done.stdout
    assert [table[f"UnfilteredMapHalf{half}"] for half in (1, 2)] == [str(file) for file in given.files]

    root = ElementTree.parse(tmp_path / "map_fsc.xml").getroot()
    points = np.array([[float(point.findtext(axis)) for axis in "xy"] for point in root.iter("coordinate")])
    assert (root.tag, root.get("xaxis")) == ("fsc", "Resolution (A-1)")
    assert points.transpose() == pytest.approx(
        np.array([np.arange(25) / 96, table["FourierShellCorrelationCorrected"]]), abs=1e-6
    )


def test_mask_and_cfar_are_those_of_the_independent_check(run, shared, given, tmp_path):
    run("validate", *given.files, "-o", "map.mrc")
    command = [sys.executable, shared / "tools/validate.py", *given.files, "--pixel", "2", "-o", tmp_path / "check"]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert halves.summary(tmp_path)["cfar"] == pytest.approx(float(words[words.index("cfar_steady") + 1]), abs=1e-4)
    ours, theirs = (phantom.read_map(tmp_path / f"{name}_mask.mrc") for name in ("map", "check"))
    assert np.abs(ours - theirs).max() < 1e-6


@pytest.mark.parametrize("box", [32, 33])
def test_a_missing_cone_gets_its_cfar_and_a_notice(run, box, tmp_path):
    k = halves.frequencies(box)
    radii = np.linalg.norm(k, axis=-1)
    spectrum = np.fft.rfftn(halves.blurred(halves.atoms(box), 200, 3)) * np.exp(-(np.abs(k[..., 0]) ** 2) / 12)
    data = halves.make_halves(tmp_path, np.fft.irfftn(spectrum, (box,) * 3, (0, 1, 2)), 3, 0.03)
    done = run("validate", *data.files, "-o", "map.mrc", "--strict")  # Half maps tell nothing of the views.
    assert "Notice: the map is anisotropic" in done.stderr
    assert ", 1.0). Only the" in done.stderr  # It is smeared along z.

    mask = phantom.read_map(tmp_path / "map_mask.mrc")
    a, b = (np.fft.rfftn(half * mask) for half in data.read())
    copies = np.where(2 * k[..., 2] % box == 0, 1, 2)
    terms = np.stack([(a * b.conj()).real, abs(a) ** 2, abs(b) ** 2], axis=-1) * copies[..., None]
    curves = [np.zeros(1536)]
    for shell in range(1, box // 2 + 1):
        here = np.rint(radii) == shell
        inside = np.abs(halves.spiral(1536) @ k[here].T) >= radii[here] * np.cos(np.radians(20))
        cross, power_a, power_b = (inside @ terms[here]).T
        held = inside.any(axis=1)
        curves.append(np.where(held, cross / np.sqrt(np.where(held, power_a * power_b, 1)), 0.143))
    shells = np.arange(len(curves))[:, None]
    ends = np.argmax(np.cumsum(shells * (np.array(curves) - 0.143), axis=0), axis=0)
    areas = (shells**2 * curves * (shells <= ends)).sum(axis=0)
    assert halves.summary(tmp_path)["cfar"] == pytest.approx(areas.min() / areas.max(), abs=1e-4)


def test_bits_do_not_depend_on_the_threads(run, given, tmp_path):
    for threads in (1, 3):
        (tmp_path / str(threads)).mkdir()
        words = ["-o", "map.h5", "--local_resolution", 16, "--thr", threads]
        run("validate", *given.files, *words, cwd=tmp_path / str(threads))
    files = sorted((tmp_path / "1").iterdir())
    assert len(files) == 9
    for file in files:
        assert file.read_bytes() == (tmp_path / "3" / file.name).read_bytes(), file.name


@pytest.mark.parametrize("factor", [-1, 1e-12, 1e12])
def test_contrast_and_grey_scale_change_nothing(run, given, factor, tmp_path):
    scaled = halves.make_halves(tmp_path, factor * given.truth, 2, factor * 0.05)
    run("validate", *given.files, "-o", "plain.mrc")
    run("validate", *scaled.files, "-o", "map.mrc")
    for key in ("resolution_angstrom", "b_factor", "cfar"):
        assert halves.summary(tmp_path)[key] == pytest.approx(halves.summary(tmp_path, "plain")[key], rel=1e-3)


def test_the_fit_finds_the_volumes_b_factor(run, given, tmp_path):
    # Weighted by their own FSC, the amplitudes are the signal's. A masked FSC leaves some noise in them.
    phantom.write_mrc(tmp_path / "ones.mrc", np.ones(given.truth.shape), 2, is_volume=True)
    run("validate", *given.files, "-o", "map.mrc", "--mask", "ones.mrc")
    assert halves.summary(tmp_path)["b_factor"] == pytest.approx(-300, rel=0.1)


def test_a_given_b_factor_is_applied(run, given, tmp_path):
    for name, b_factor in (("flat", 0), ("map", -150)):
        run("validate", *given.files, "-o", f"{name}.mrc", "--b_factor", b_factor, "--low_pass", 5)
    flat, sharp = (phantom.read_map(tmp_path / f"{name}_sharp.mrc") for name in ("flat", "map"))
    assert phantom.difference(sharp, halves.blurred(flat, -150, 2)) < 1e-4
    assert halves.summary(tmp_path)["b_factor"] == -150
    assert (
        "is not applied" in run("validate", *given.files, "-o", "map.mrc", "--b_factor", -90000, "--low_pass", 5).stderr
    )
    assert np.array_equal(phantom.read_map(tmp_path / "map_sharp.mrc"), flat)


def test_sampling_replaces_the_headers_voxel(run, given, tmp_path):
    run("validate", *given.files, "-o", "plain.mrc")
    run("validate", *given.files, "-o", "map.mrc", "--sampling", 1.5, "--mask", "plain_mask.mrc")
    expected = 0.75 * halves.summary(tmp_path, "plain")["resolution_angstrom"]
    assert halves.summary(tmp_path)["resolution_angstrom"] == pytest.approx(expected)
    assert phantom.read_voxel_size(tmp_path / "map_sharp.mrc") == 1.5


def test_a_runs_own_mask_can_be_given_back(run, given, tmp_path):
    run("validate", *given.files, "-o", "map.mrc")
    before = halves.summary(tmp_path)
    run("validate", *given.files, "-o", "map.mrc", "--mask", "map_mask.mrc")
    assert halves.summary(tmp_path) == before


def test_a_tight_mask_gets_a_warning(run, given, tmp_path):
    phantom.write_mrc(tmp_path / "tight.mrc", given.truth > 0.3 * given.truth.max(), 2, is_volume=True)
    done = run("validate", *given.files, "-o", "map.mrc", "--mask", "tight.mrc", "-v", 0)
    assert done.stderr.startswith("Warning: the mask")
    assert "too tight" in halves.summary(tmp_path)["warnings"][0]


def test_a_helix_is_masked_in_the_middle(run, tmp_path):
    axis = phantom.coordinates(64)
    tube = np.broadcast_to(axis[:, None] ** 2 + axis**2 < 10**2, (64, 64, 64))
    truth = halves.blurred(tube * (np.random.default_rng(1).standard_normal(tube.shape) + 0.2), 300, 2)
    run("validate", *halves.make_halves(tmp_path, truth, 2, 0.05).files, "-o", "map.mrc", "--helix", 20, 4, 1)
    along_z = phantom.read_map(tmp_path / "map_mask.mrc")[:, 32, 32]
    assert along_z[np.abs(axis) <= 9].min() == 1
    assert along_z[np.abs(axis) >= 18].max() == 0


def test_noise_gets_no_resolution(run, tmp_path):
    data = halves.make_halves(tmp_path, np.zeros((32, 32, 32)), 2, 1)
    done = run("validate", *data.files, "-o", "map.mrc", "--local_resolution", "--report", "map.html")
    assert "no resolution" in done.stdout
    assert "Warning: no resolution" in done.stderr
    figures = halves.summary(tmp_path)
    assert {figures[key] for key in ("resolution_angstrom", "unmasked_resolution_angstrom", "b_factor", "cfar")} == {
        None
    }
    assert {file.name for file in tmp_path.glob("map*")} == {
        "map.mrc",
        "map_fsc.star",
        "map_validation.json",
        "map.html",
    }


def test_without_a_mask_the_rest_is_still_written(run, tmp_path):
    # Signal that fills the box, and is as strong as the noise.
    texture = halves.blurred(np.random.default_rng(5).standard_normal((32, 32, 32)), 100, 2)
    done = run("validate", *halves.make_halves(tmp_path, texture, 2, 1.2).files, "-o", "map.mrc", "--report", "r.html")
    assert "Notice: no automatic mask: no density stands out" in done.stderr
    assert "Å (unmasked)" in done.stdout
    files = halves.summary(tmp_path)["files"]
    assert (files["mask"], files["postprocess_star"], files["sharpened"]) == (None, None, "map_sharp.mrc")
    assert phantom.read_map(tmp_path / "map_sharp.mrc").std() > 0


def test_without_a_b_factor_the_map_is_still_weighted(run, tmp_path):
    data = halves.make_halves(tmp_path, halves.blurred(halves.atoms(32), 2500, 6), 6, 0.05)
    assert "no B factor: the fit needs" in run("validate", *data.files, "-o", "map.mrc").stderr
    assert halves.summary(tmp_path)["b_factor"] is None
    mean, sharp = (phantom.read_map(tmp_path / name) for name in ("map.mrc", "map_sharp.mrc"))
    assert phantom.difference(sharp, data.truth) < 0.7 * phantom.difference(mean, data.truth)


CUBE = (48, 48, 48)


@pytest.mark.parametrize(
    ("role", "volume", "pixel", "words"),
    [
        ("half", np.arange(32**3).reshape(32, 32, 32), 2, "differ in size"),
        ("half", np.arange(48**3).reshape(CUBE), 2.1, "differ in voxel size"),
        ("half", np.zeros(CUBE), 2, "is empty"),
        ("half", np.full(CUBE, np.nan), 2, "NaN"),
        ("half", None, 2, "the same half map"),
        ("mask", np.ones((32, 32, 32)), 2, "has a box of 32"),
        ("mask", np.ones(CUBE), 1, "has a voxel of 1 Å"),
        ("mask", np.full(CUBE, 255), 2, "between 0 and 1"),
        ("mask", np.full(CUBE, -0.01), 2, "between 0 and 1"),
        ("mask", np.zeros(CUBE), 2, "is empty"),
        ("mask", np.full(CUBE, np.nan), 2, "NaN"),
    ],
)
def test_bad_maps_are_refused_by_name(run, given, role, volume, pixel, words, tmp_path):
    phantom.write_mrc(tmp_path / "bad.mrc", given.read()[0] if volume is None else volume, pixel, is_volume=True)
    inputs = [given.files[0], "bad.mrc"] if role == "half" else [*given.files, "--mask", "bad.mrc"]
    message = run("validate", *inputs, "-o", "map.mrc", status=1).stderr
    assert words in message
    assert "bad.mrc" in message
    assert not list(tmp_path.glob("map*"))


def test_wrong_usage_is_refused(run, given):
    assert "two half maps" in run("validate", given.files[0], "-o", "map.mrc", status=2).stderr
    for option in ("--ctf", "--reslog"):
        assert f"validate does not take {option}" in run("validate", *given.files, option, status=2).stderr
    assert given.files[0].name in run("validate", *given.files, "-o", given.files[0], status=1).stderr
    assert "not enough host memory" in run("validate", *given.files, "--max_memory", "1M", status=1).stderr
    assert "--local_resolution" in run("validate", "-h").stdout
