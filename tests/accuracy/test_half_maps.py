"""--half_maps, --subset, --regularize and --class."""

import re

import h5py
import numpy as np
import pytest

import phantom

# The same sums, added in another order in float32.
SAME = 2e-5


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("noisy"), box=32, count=500, pixel=3.0, with_ctf=True, snr=0.1)


def star_with(data, path, rows=slice(None), **columns):
    """Those rows of the set, with those columns changed, or removed by None."""
    blocks = data.star_blocks()
    particles = blocks["particles"] | {"rlnImageName": [f"{i + 1}@{data.stack}" for i in range(len(data.images))]}
    blocks["particles"] = {
        label: np.broadcast_to(values, len(data.images))[rows]
        for label, values in (particles | columns).items()
        if values is not None
    }
    return phantom.write_star(path, blocks)


def read_halves(folder, stem="out"):
    return [phantom.read_map(folder / f"{stem}_half{half}.mrc") for half in (1, 2)]


def read_fsc(path):
    columns = phantom.read_star(path)["fsc"]
    label = next(label for label in columns if label.startswith("rlnFourierShellCorrelation"))
    return np.array(columns["rlnResolution"], float), np.array(columns[label], float)


def test_halves_follow_an_unequal_split(small_ctf_set, backend, run, reconstruct, tmp_path):
    split = np.random.default_rng(1).choice([1, 2, 2], len(small_ctf_set.images))
    table = star_with(small_ctf_set, tmp_path / "split.star", rlnRandomSubset=split)
    options = ["--ctf", "--backend", backend]
    run("-i", table, "-o", "out.mrc", "--half_maps", *options)
    halves = read_halves(tmp_path)
    assert phantom.difference(*halves) > 100 * SAME
    assert phantom.difference(phantom.read_map(tmp_path / "out.mrc"), reconstruct(table, *options)) < SAME
    for number, half in enumerate(halves, 1):
        alone = reconstruct(star_with(small_ctf_set, tmp_path / "alone.star", split == number), *options)
        assert phantom.difference(half, alone) < SAME
        assert phantom.difference(reconstruct(table, "--subset", number, *options), alone) < SAME


def test_fsc_and_resolution_are_those_of_the_written_halves(noisy, fast_backend, run, tmp_path):
    done = run("-i", noisy.star, "-o", "out.h5", "--ctf", "--half_maps", "--backend", fast_backend)
    expected = phantom.fsc(*(phantom.read_map(tmp_path / f"out_half{half}.h5") for half in (1, 2)))
    frequencies, written = read_fsc(tmp_path / "out_fsc.star")
    assert frequencies == pytest.approx(np.arange(17) / (32 * noisy.pixel), abs=1e-6)
    assert written == pytest.approx(expected, abs=1e-4)
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["reconstruction/fsc"][()] == pytest.approx(expected, abs=1e-4)

    below = 1 + np.flatnonzero(expected[1:] < 0.143)[0]
    crossing = np.interp(0.143, expected[[below, below - 1]], frequencies[[below, below - 1]])
    printed = re.search(r"([\d.]+) (Å|A\b)", next(line for line in done.stdout.splitlines() if "0.143" in line))
    assert float(printed[1]) == pytest.approx(1 / crossing, abs=0.006)


def test_halves_are_relions_subsets(small_ctf_set, relion, run, tmp_path):
    """The two halves get different strengths, which tells them apart."""
    strength = np.arange(len(small_ctf_set.images)) % 2 * 2 + 1
    phantom.write_mrc(tmp_path / "set.mrcs", small_ctf_set.images * strength[:, None, None], small_ctf_set.pixel)
    table = phantom.write_star(tmp_path / "set.star", small_ctf_set.star_blocks())
    run("-i", table, "-o", "out.mrc", "--ctf", "--half_maps", "--backend", "cpu")
    for number, half in enumerate(read_halves(tmp_path), 1):
        theirs = relion(table, "--ctf", "--subset", number)
        assert theirs.std() == pytest.approx(half.std(), rel=0.1)
        assert phantom.error(theirs, half, fit=True) < 0.05


def test_own_split_is_reproducible_and_keeps_copies_together(run, tmp_path):
    """Pure noise, listed three times. Copies that fell into both halves would correlate at about 0.7."""
    data = phantom.make_set(tmp_path, box=24, count=200, snr=1e-6)
    rows = np.random.default_rng(1).permutation(np.tile(np.arange(200), 3))
    for stem, order in (("out", rows), ("again", rows[::-1])):
        table = star_with(data, tmp_path / f"{stem}.star", order, rlnRandomSubset=None)
        run("-i", table, "-o", f"{stem}.mrc", "--half_maps", "--backend", "cpu")
    halves = read_halves(tmp_path)
    assert abs(phantom.fsc(*halves)[5:].mean()) < 0.1
    assert halves[0].std() == pytest.approx(halves[1].std(), rel=0.25)
    for half, again in zip(halves, read_halves(tmp_path, "again"), strict=True):
        assert phantom.difference(again, half) < 10 * SAME


@pytest.mark.parametrize("options", [["--half_maps"], ["--subset", 2], ["--regularize"]])
def test_an_empty_half_is_an_error(small_set, options, run, tmp_path):
    table = star_with(small_set, tmp_path / "one.star", rlnRandomSubset=1)
    assert "half" in run("-i", table, "-o", "out.mrc", *options, status=1).stderr
    assert not list(tmp_path.glob("out*"))


def test_regularize_lowers_the_error_and_leaves_the_halves(noisy, backend, run, tmp_path, measured):
    options = ["-i", noisy.star, "--ctf", "--half_maps", "--backend", backend]
    run(*options, "-o", "plain.mrc")
    run(*options, "-o", "out.mrc", "--regularize")
    plain, regularized = (phantom.read_map(tmp_path / name) for name in ("plain.mrc", "out.mrc"))
    error = measured("regularized", phantom.error(regularized, noisy.truth))
    assert error < 0.7 * measured("plain", phantom.error(plain, noisy.truth))
    assert np.array_equal(read_halves(tmp_path), read_halves(tmp_path, "plain"))

    # Each shell is damped by about the Wiener factor of its FSC. The box's edge mixes neighbouring shells a little.
    fsc = phantom.fsc(*read_halves(tmp_path)).clip(0)
    damping = phantom.shell_products(regularized, plain) / phantom.shell_products(plain, plain)
    assert damping[1:] == pytest.approx((2 * fsc / (1 + fsc))[1:], abs=0.1)


def test_regularize_beats_relion(noisy, relion, reconstruct, measured):
    theirs = relion(noisy.star, "--ctf")
    ours = phantom.error(reconstruct(noisy.star, "--ctf", "--regularize", "--backend", "cpu"), noisy.truth)
    assert ours < measured("RELION", phantom.error(theirs, noisy.truth))


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """Classes 1, 2 and 5 of different volumes, in shuffled rows. Returns the folder and each class's volume."""
    folder = tmp_path_factory.mktemp("mixture")
    sets = {number: phantom.make_set(folder, f"class{number}", seed=number) for number in (1, 2, 5)}
    order = np.random.default_rng(1).permutation(600)

    def joined(tables, class_label):
        tables = [table | {class_label: number} for table, number in zip(tables, sets, strict=True)]
        return {key: np.concatenate([np.broadcast_to(t[key], 200) for t in tables])[order] for key in tables[0]}

    particles = joined([data.star_blocks()["particles"] for data in sets.values()], "rlnClassNumber")
    phantom.write_star(folder / "all.star", {"optics": sets[1].star_blocks()["optics"], "particles": particles})
    phantom.write_xmd(folder / "all.xmd", joined([data.xmd_columns() for data in sets.values()], "ref"))
    return folder, {number: data.truth for number, data in sets.items()}


@pytest.mark.parametrize("table", ["all.star", "all.xmd"])
def test_each_class_gives_its_own_volume(mixture, table, backend, run, reconstruct, tmp_path):
    folder, truths = mixture
    run("-i", folder / table, "-o", "out.mrc", "--class", "all", "--backend", backend)
    maps = {path.name: phantom.read_map(path) for path in tmp_path.glob("out*")}
    assert sorted(maps) == [f"out_class{number:03}.mrc" for number in truths]
    for number, truth in truths.items():
        assert phantom.error(maps[f"out_class{number:03}.mrc"], truth) < 0.006
    chosen = reconstruct(folder / table, "--class", 5, "--backend", backend)
    assert phantom.difference(chosen, maps["out_class005.mrc"]) < SAME


def test_each_class_has_its_own_halves(mixture, fast_backend, run, reconstruct, tmp_path):
    folder, truths = mixture
    options = ["--backend", fast_backend]
    run("-i", folder / "all.star", "-o", "out.mrc", "--class", "all", "--half_maps", *options)
    for number in truths:
        halves = read_halves(tmp_path, f"out_class{number:03}")
        assert read_fsc(tmp_path / f"out_class{number:03}_fsc.star")[1] == pytest.approx(phantom.fsc(*halves), abs=1e-3)
        assert (
            phantom.difference(halves[1], reconstruct(folder / f"class{number}.star", "--subset", 2, *options)) < SAME
        )


def test_a_class_is_relions_class(mixture, relion, reconstruct):
    table = mixture[0] / "all.star"
    assert phantom.error(relion(table, "--class", 2), reconstruct(table, "--class", 2), fit=True) < 0.05
