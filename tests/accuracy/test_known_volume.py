"""The default map against the volume that the images came from, with no rescaling."""

import numpy as np
import pytest

import phantom

# Each set's options for the phantom and for the program, and the error allowed.
SETS = {
    "even": ({}, [], 0.0015),
    "odd_box": ({"box": 33}, [], 0.0015),
    "ctf": ({"with_ctf": True, "pixel": 5.0}, ["--ctf"], 0.0015),
    "preferred": ({"preferred": 0.8}, [], 0.012),
    "d3": ({"sym": "d3", "count": 120}, ["--sym", "d3"], 0.003),
}


@pytest.fixture(scope="module", params=SETS)
def known(request, tmp_path_factory):
    keywords, options, tolerance = SETS[request.param]
    data = phantom.make_set(tmp_path_factory.mktemp(request.param), **{"box": 32, "count": 600, **keywords})
    return data, options, tolerance


def with_images(data, images, folder):
    """A table of the first particles of `data`, with other pixels."""
    phantom.write_mrc(folder / data.stack.name, images, data.pixel)
    count = len(images)
    columns = {label: np.broadcast_to(values, len(data.images))[:count] for label, values in data.xmd_columns().items()}
    return phantom.write_xmd(folder / "changed.xmd", columns)


def test_error_against_the_truth(known, backend, reconstruct, measured):
    data, options, tolerance = known
    found = reconstruct(data.star, *options, "--backend", backend)
    assert measured("error", phantom.error(found, data.truth)) < tolerance


# Not the odd box, whose centre RELION puts one pixel further on.
@pytest.mark.parametrize("known", [name for name in SETS if name != "odd_box"], indirect=True)
def test_closer_to_the_truth_than_relion(known, relion, reconstruct, measured):
    data, options, _ = known
    theirs = measured("RELION", phantom.error(relion(data.star, *options), data.truth, fit=True))
    assert phantom.error(reconstruct(data.star, *options, "--backend", "cpu"), data.truth) < theirs / 2


def test_a_constant_in_each_image_changes_nothing(small_set, backend, reconstruct, tmp_path):
    levels = np.random.default_rng(1).normal(3, 5, (len(small_set.images), 1, 1)) * small_set.images.std()
    found = reconstruct(with_images(small_set, small_set.images + levels, tmp_path), "--backend", backend)
    assert phantom.difference(found, reconstruct(small_set.xmd, "--backend", backend)) < 2e-5


@pytest.mark.parametrize("options", [[], ["--method", "xmipp"], ["--ctf", "--regularize"]])
def test_blank_images_give_no_map(small_ctf_set, backend, options, run, tmp_path):
    table = with_images(small_ctf_set, np.zeros_like(small_ctf_set.images[:20]), tmp_path)
    assert "constant" in run("-i", table, "-o", "map.mrc", *options, "--backend", backend, status=1).stderr
    assert not list(tmp_path.glob("map*"))


@pytest.mark.parametrize("count", [1, 5])
def test_a_few_images_do_not_diverge(small_set, backend, count, reconstruct, tmp_path):
    found = reconstruct(
        with_images(small_set, small_set.images[:count], tmp_path), "--refine", 20, "--backend", backend
    )
    # An empty map has the error 1.
    assert phantom.error(found, small_set.truth) < 1


@pytest.mark.parametrize("steps", [2, 20])
def test_padding_1_does_not_diverge(small_set, backend, steps, reconstruct, measured):
    options = [small_set.xmd, "--padding", 1, 1, "--backend", backend]
    error = measured("error", phantom.error(reconstruct(*options, "--refine", steps), small_set.truth))
    unrefined = measured("unrefined", phantom.error(reconstruct(*options, "--refine", 0), small_set.truth))
    # Without padding there is nothing for refinement to gain, but unguarded steps would multiply the error.
    assert error < 1.1 * unrefined < 0.05


@pytest.mark.parametrize(("options", "tolerance"), [([], 0.001), (["--ctf"], 0.0012)])
def test_the_checkerboard_keeps_the_accuracy(run, reconstruct, measured, tmp_path, options, tolerance):
    """In a box of 64 it covers all but the coarsest frequencies."""
    run("simulate", "-o", "set", "--box", 64, "--count", 2000, *options)
    found = reconstruct(tmp_path / "set.star", "--backend", "cpu")
    assert measured("error", phantom.error(found, phantom.read_map(tmp_path / "set_truth.mrc"))) < tolerance


def test_the_checkerboard_adds_little_noise(reconstruct, measured, tmp_path):
    data = phantom.make_set(tmp_path, box=48, count=1000, snr=0.1)
    checkered, whole = (
        phantom.error(reconstruct(data.star, "--padding", padding, 2, "--backend", "cpu"), data.truth)
        for padding in (2, 2.5)
    )
    assert measured("noise power over that with every sample", (checkered / whole) ** 2) < 1.02
