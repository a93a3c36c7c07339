"""--recenter, --crop, --flip_hand and --voxel_size, against volumes that were moved, cut or mirrored beforehand."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import phantom
from input_files import angles_of, cs_fields, write_cs
from microscope import Group, simulate

POINT = np.array([2.3, -1.6, 1.2])
BLOBS = phantom.Gaussians.random(np.random.default_rng(3), radius=5)


def moved(blobs, point):
    return replace(blobs, centres=blobs.centres - point)


def middle(volume, box):
    first = len(volume) // 2 - box // 2
    return volume[first : first + box, first : first + box, first : first + box]


@pytest.mark.parametrize("kind", ["star", "xmd", "cs"])
def test_recenter_moves_the_point_to_the_centre(tmp_path, reconstruct, backend, kind):
    data = phantom.make_set(tmp_path, gaussians=BLOBS)
    table = write_cs(tmp_path / "set.cs", cs_fields(data)) if kind == "cs" else getattr(data, kind)
    found = reconstruct(table, "--recenter", *(data.pixel * POINT), "--backend", backend)
    assert phantom.error(found, moved(BLOBS, POINT).volume(24)) < 0.006


def test_recenter_follows_magnification_and_each_groups_pixel(tmp_path, reconstruct):
    skewed = Group(magnification=((1.06, 0.08), (-0.02, 0.95)), count=150)
    experiment = simulate(tmp_path, [skewed, replace(skewed, box=40, pixel=1.6)], BLOBS)
    found = reconstruct(experiment.table(), "--ctf", "--recenter", *(2 * POINT))
    assert phantom.error(found, moved(BLOBS, POINT).volume(32)) < 0.01


@pytest.mark.allow("fit")
def test_recenter_follows_xmipps_scale_and_flip(tmp_path, reconstruct):
    data = phantom.make_set(tmp_path, gaussians=BLOBS)
    table = phantom.write_xmd(tmp_path / "scaled.xmd", data.xmd_columns() | {"scale": 1.2, "flip": 1})
    whole = reconstruct(table, "--recenter", 8, 0, -4)
    assert phantom.difference(middle(whole, 16), middle(np.roll(reconstruct(table), (1, -2), (0, 2)), 16)) < 0.02


@pytest.mark.allow("ctf")  # No microscope has this voltage, or these defoci.
@pytest.mark.parametrize(("depth_sign", "options"), [(-1, ["--ctf"]), (1, ["--ewald", "negative"])])
def test_a_sub_particle_gets_the_defocus_of_its_own_depth(tmp_path, reconstruct, measured, depth_sign, options):
    # The scale model of test_ewald.py, with a small body far from the centre.
    group = Group(box=56, pixel=0.25, count=300, voltage_kv=20, cs_mm=0, defocus=(5, 20), depth_sign=depth_sign)
    point = np.array([9, -8, 7])
    body = phantom.Gaussians.random(np.random.default_rng(5), 2, count=5, sigmas=(0.9, 0.9))
    table = simulate(tmp_path, [group], moved(body, -point)).table()
    found = reconstruct(table, *options, "--recenter", *(group.pixel * point), "--crop", 16)
    shifted = middle(np.roll(reconstruct(table, "--ctf"), -point[::-1], (0, 1, 2)), 16)
    errors = [measured("error", phantom.error(each, body.volume(16), fit=True)) for each in (found, shifted)]
    assert errors[0] < errors[1] / 3


def test_an_expanded_table_gives_a_sub_particle_map(tmp_path, reconstruct, run):
    point = np.array([7, 1.5, -2])
    group = phantom.point_group("c3")
    whole = moved(phantom.Gaussians.random(np.random.default_rng(2), 2.5, 8), -point).copies(group)
    data = phantom.make_set(tmp_path, box=32, count=150, gaussians=whole)
    blocks = data.star_blocks()
    rows = phantom.take_rows(blocks["particles"], np.tile(np.arange(150), 3))
    angles = angles_of(np.concatenate([phantom.euler_matrix(data.angles) @ g for g in group]))
    rows |= zip(["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"], angles.T, strict=True)
    table = phantom.write_star(tmp_path / "expanded.star", blocks | {"particles": rows})
    found = reconstruct(table, "--recenter", *(4 * point), "--crop", 14, "--half_maps", "--strict")
    assert phantom.difference(found, moved(whole, point).volume(14)) < 0.01
    assert "symmetry-expanded" in run(data.star, "--sym", "c3", "--recenter", *(4 * point), status=1).stderr
    run(data.star, "--sym", "c3", "--recenter", 0, 0, 8, "--strict")


def test_sums_of_different_centres_do_not_merge(small_set, run):
    run(small_set.star, "--subset", 1, "--save_sums", "a.h5", "--recenter", 4, 0, 0)
    run(small_set.star, "--subset", 2, "--save_sums", "b.h5")
    assert "--recenter is 4 0 0 in a.h5" in run("merge", "a.h5", "b.h5", status=1).stderr


@pytest.mark.parametrize(("box", "crop"), [(24, 24), (24, 16), (24, 15), (25, 25), (25, 16)])
def test_flip_and_crop_keep_the_centre(tmp_path, reconstruct, fast_backend, box, crop):
    data = phantom.make_set(tmp_path, box=box, gaussians=BLOBS)
    options = [data.xmd, "--backend", fast_backend]
    assert np.array_equal(reconstruct(*options, "--crop", crop), middle(reconstruct(*options), crop))
    mirrored = BLOBS.copies([np.diag([1, 1, -1])]).volume(crop)
    assert phantom.error(reconstruct(*options, "--crop", crop, "--flip_hand"), mirrored) < 0.006


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    blobs = phantom.Gaussians.random(np.random.default_rng(1), radius=18, count=130, sigmas=(0.8, 2.5))
    return phantom.make_set(tmp_path_factory.mktemp("noisy"), box=48, count=900, pixel=3, gaussians=blobs, snr=0.05)


def figures(tmp_path, stem):
    return json.loads((tmp_path / f"{stem}_validation.json").read_text())


def test_every_output_has_the_frame_also_after_a_merge(noisy, run, tmp_path):
    frame = ["--crop", 44, "--flip_hand", "--voxel_size", 3.3, "--validate"]
    run(noisy.star, "-o", "plain.mrc", "--half_maps", "--save_sums", "sums.h5")
    run(noisy.star, "-o", "map.mrc", *frame, "--report", "report.html")
    run("merge", "sums.h5", "-o", "merged.mrc", *frame, "--mask", "map_mask.mrc")
    for stem in ("map", "merged"):
        for end in ("", "_half1", "_half2"):
            expected = middle(np.roll(phantom.read_map(tmp_path / f"plain{end}.mrc")[::-1], 1, 0), 44)
            assert phantom.difference(phantom.read_map(tmp_path / f"{stem}{end}.mrc"), expected) < 1e-5
        for end in ("", "_half1", "_sharp", "_mask"):
            assert phantom.read_map(tmp_path / f"{stem}{end}.mrc").shape == (44, 44, 44)
            assert phantom.read_voxel_size(tmp_path / f"{stem}{end}.mrc") == pytest.approx(3.3)


def test_voxel_size_only_relabels_and_sampling_says_that_it_does_more(small_ctf_set, run, reconstruct):
    options = [small_ctf_set.star, "--ctf"]
    assert np.array_equal(reconstruct(*options, "--voxel_size", 4.4), reconstruct(*options))
    assert phantom.difference(reconstruct(*options, "--sampling", 4.4), reconstruct(*options)) > 0.01
    for table in (small_ctf_set.star, small_ctf_set.xmd):
        notice = run("inspect", table, "--ctf", "--sampling", 4.4).stderr
        assert "changes the CTF" in notice
        assert "--voxel_size" in notice


def test_the_resolution_follows_the_voxel_size(noisy, run, tmp_path):
    run(noisy.star, "-o", "plain.mrc", "--validate")
    run(noisy.star, "-o", "map.mrc", "--validate", "--voxel_size", 3.3)
    run("validate", "plain_half1.mrc", "plain_half2.mrc", "-o", "given.mrc", "--voxel_size", 3.3)
    plain, *relabelled = (figures(tmp_path, stem)["unmasked_resolution_angstrom"] for stem in ("plain", "map", "given"))
    assert relabelled == pytest.approx([1.1 * plain] * 2, rel=1e-3)


def crossing_shell(curve):
    below = np.argmax(np.less(curve, 0.143))
    return below - (0.143 - curve[below]) / (curve[below - 1] - curve[below])


def local_crossing_shell(halves, crop):
    """Where the halves' middle stops correlating. Each shell is cut out of the whole box first, so none can leak."""
    box = len(halves[0])
    shells = np.rint(np.fft.ifftshift(phantom.radii(box)))
    hann = np.sin(np.pi * (np.arange(crop) + 0.5) / crop) ** 2
    window = np.einsum("z,y,x->zyx", hann, hann, hann)
    spectra = np.fft.fftn(halves, axes=(1, 2, 3))
    curve = [1.0]
    while curve[-1] >= 0.143:
        a, b = (window * middle(np.fft.ifftn(each * (shells == len(curve))).real, crop) for each in spectra)
        curve.append((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))
    return crossing_shell(curve) * crop / box


@pytest.mark.parametrize("option", ["--half_maps", "--validate"])
def test_a_cut_through_density_is_no_resolution(run, tmp_path, measured, option):
    blobs = phantom.Gaussians.random(np.random.default_rng(1), radius=24, count=300, sigmas=(2.5, 3))
    data = phantom.make_set(tmp_path, box=64, count=700, pixel=3, gaussians=blobs, snr=1)
    run(data.star, "-o", "whole.mrc", "--half_maps")
    done = run(data.star, "-o", "map.mrc", option, "--crop", 32)
    assert "the crop cuts through density" in done.stderr
    whole, cut = (
        [phantom.read_map(tmp_path / f"{stem}_half{half}.mrc") for half in (1, 2)] for stem in ("whole", "map")
    )
    expected = local_crossing_shell(whole, 32)
    found = 32 * 3 / float(re.search(r"FSC 0.143: ([\d.]+)", done.stdout)[1])
    assert abs(measured("shells gained", found - expected)) < 1
    assert crossing_shell(phantom.fsc(*cut)) > expected + 1  # The control: as they are, the cut halves mislead.


def test_a_crop_of_the_solvent_needs_no_window(noisy, run, tmp_path):
    assert "cuts through" not in run(noisy.star, "--half_maps", "--crop", 46, "-o", "map.mrc").stderr
    curve = next(iter(phantom.read_star(tmp_path / "map_fsc.star").values()))["rlnFourierShellCorrelation"]
    halves = (phantom.read_map(tmp_path / f"map_half{half}.mrc") for half in (1, 2))
    assert np.array(curve, float)[1:] == pytest.approx(phantom.fsc(*halves)[1:], abs=1e-3)


def test_a_cropped_map_is_regularized_at_the_same_frequencies(noisy, reconstruct):
    filtered = reconstruct(noisy.star, "--regularize", "--crop", 24)
    truth = middle(noisy.truth, 24)
    whole = middle(reconstruct(noisy.star, "--regularize"), 24)
    assert phantom.error(filtered, truth) < 1.1 * phantom.error(whole, truth)
