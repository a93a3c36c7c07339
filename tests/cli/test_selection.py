"""Halves, classes and weights. Each map is held against a plain run over a table of just those rows."""

import re

import numpy as np
import pytest

import phantom

# Other batches add in another order, in float32.
ROUNDING = 1e-4
ROWS = np.arange(200)


@pytest.fixture
def table(small_set, tmp_path):
    """table(rows, **columns) writes those rows of the small set, with more columns, as STAR or .xmd by their labels."""
    (tmp_path / small_set.stack.name).symlink_to(small_set.stack)

    def write(rows=ROWS, **extra):
        path = tmp_path / f"table{len(list(tmp_path.iterdir()))}"
        blocks = small_set.star_blocks()
        del blocks["particles"]["rlnRandomSubset"]
        relion = any(label.startswith("rln") for label in extra)
        columns = (blocks["particles"] if relion else small_set.xmd_columns()) | extra
        columns = {label: np.broadcast_to(values, ROWS.shape)[rows] for label, values in columns.items()}
        if relion:
            return phantom.write_star(path.with_suffix(".star"), blocks | {"particles": columns})
        return phantom.write_xmd(path.with_suffix(".xmd"), columns)

    return write


def assert_same(path, expected):
    assert phantom.difference(phantom.read_map(path), expected) < ROUNDING


def test_half_maps_keep_an_unequal_split(run, reconstruct, table, tmp_path):
    first = ROWS % 4 == 0
    split = table(rlnRandomSubset=np.where(first, 1, 2))
    assert "50 and 150" in run("-i", split, "-o", "m.mrc", "--half_maps").stderr
    assert_same(tmp_path / "m.mrc", reconstruct(table()))
    for half, rows in [(1, first), (2, ~first)]:
        expected = reconstruct(table(rows))
        assert_same(tmp_path / f"m_half{half}.mrc", expected)
        assert phantom.difference(reconstruct(split, "--subset", half), expected) < ROUNDING


def test_the_fsc_and_the_resolution_are_those_of_the_halves(run, tmp_path):
    data = phantom.make_set(tmp_path, snr=0.2)
    done = run("-i", data.star, "-o", "m.mrc", "--half_maps", "-v", 0)
    curve = phantom.fsc(*(phantom.read_map(tmp_path / f"m_half{half}.mrc") for half in (1, 2)))
    columns = phantom.read_star(tmp_path / "m_fsc.star")["fsc"]
    written = next(values for label, values in columns.items() if "FourierShellCorrelation" in label)
    assert np.array(written, float) == pytest.approx(curve, abs=1e-4)

    below = 1 + np.argmax(curve[1:] < 0.143)
    shell = below - (0.143 - curve[below]) / (curve[below - 1] - curve[below])
    printed = re.fullmatch(r"Resolution at FSC 0.143: ([\d.]+) Å \(unmasked\)\n", done.stdout)
    assert float(printed[1]) == pytest.approx(24 * data.pixel / shell, abs=0.01)


def test_regularize_filters_only_the_full_map(run, tmp_path):
    data = phantom.make_set(tmp_path, snr=0.2)
    run("-i", data.star, "-o", "plain.mrc", "--half_maps")
    run("-i", data.star, "-o", "wiener.mrc", "--regularize")
    plain, wiener = (phantom.read_map(tmp_path / name) for name in ["plain.mrc", "wiener.mrc"])
    assert phantom.error(wiener, data.truth) < 0.8 * phantom.error(plain, data.truth)
    assert_same(tmp_path / "wiener_half1.mrc", phantom.read_map(tmp_path / "plain_half1.mrc"))


def test_the_own_split_ignores_row_order_and_agrees_with_subset(run, reconstruct, table, tmp_path):
    done = run("-i", table(), "-o", "m.mrc", "--half_maps")
    assert "100 and 100" in done.stderr
    assert "no half split" in done.stderr
    shuffled = table(np.random.default_rng(1).permutation(ROWS))
    for half in (1, 2):
        assert_same(tmp_path / f"m_half{half}.mrc", reconstruct(shuffled, "--subset", half))


def test_an_empty_half_is_an_error(run, table):
    for option in (["--half_maps"], ["--subset", 2]):
        assert re.search("half 2 of .* is empty", run("-i", table(rlnRandomSubset=1), *option, status=1).stderr)


def test_classes(run, reconstruct, table, tmp_path):
    numbers = np.array([2, 7, 12])[ROWS % 3]
    halves = ROWS % 2 + 1
    classified = table(rlnClassNumber=numbers, rlnRandomSubset=halves)
    done = run("-i", classified, "-o", "m.mrc", "--class", "all", "--half_maps")
    assert re.findall(r"Resolution of class (\d+)", done.stdout) == ["2", "7", "12"]
    endings = [".mrc", "_half1.mrc", "_half2.mrc", "_fsc.star"]
    expected_names = {f"m_class{number:03}{ending}" for number in (2, 7, 12) for ending in endings}
    assert {path.name for path in tmp_path.glob("m*")} == expected_names
    for number in (2, 7, 12):
        assert_same(tmp_path / f"m_class{number:03}.mrc", reconstruct(table(numbers == number)))
    assert_same(tmp_path / "m_class007.mrc", reconstruct(classified, "--class", 7))
    assert_same(tmp_path / "m_class012_half2.mrc", reconstruct(table((numbers == 12) & (halves == 2))))
    assert "Its classes are 2, 7, 12" in run("-i", classified, "--class", 3, status=1).stderr


def test_rows_of_no_class_are_left_out_of_the_maps_and_the_saved_sums(run, reconstruct, table, tmp_path):
    numbers = ROWS % 3
    done = run("-i", table(rlnClassNumber=numbers), "-o", "m.mrc", "--class", "all", "--save_sums", "sums.h5")
    assert "67 rows have no class number" in done.stderr
    assert {path.name for path in tmp_path.glob("m_*")} == {"m_class001.mrc", "m_class002.mrc"}
    run("merge", "sums.h5", "-o", "second.mrc", "--class", 2)
    assert_same(tmp_path / "second.mrc", reconstruct(table(numbers == 2)))


def test_class_needs_a_class_column(run, table):
    assert "class" in run("-i", table(), "--class", "all", status=1).stderr


def test_weights_count_only_when_asked_for(reconstruct, table):
    weighted = table(weight=ROWS % 3)
    repeated = table(np.repeat(ROWS, ROWS % 3))
    assert phantom.difference(reconstruct(weighted, "--weight"), reconstruct(repeated)) < ROUNDING
    assert np.array_equal(reconstruct(weighted), reconstruct(table()))


def test_only_zero_weights_is_an_error(run, table):
    assert "weight" in run("-i", table(weight=0), "--weight", status=1).stderr


def test_prepare_fsc_splits_the_rows_in_their_order(run, reconstruct, table, tmp_path):
    rows = np.random.default_rng(2).permutation(ROWS)[:151]
    run("-i", table(rows), "-o", "m.mrc", "--prepare_fsc", "root")
    assert_same(tmp_path / "m.mrc", reconstruct(table(rows)))
    assert_same(tmp_path / "root_1_recons.vol", reconstruct(table(rows[:76])))
    assert_same(tmp_path / "root_2_recons.vol", reconstruct(table(rows[76:])))


@pytest.mark.allow("symmetry")
def test_merged_sums_keep_the_own_split_of_a_single_run(run, table, tmp_path):
    run("-i", table(), "-o", "whole.mrc", "--regularize", "--sym", "c2")
    for name, rows in [("a.h5", ROWS % 3 == 0), ("b.h5", ROWS % 3 != 0)]:
        run("-i", table(rows), "--half_maps", "--sym", "c2", "--save_sums", name)
    done = run("merge", "a.h5", "b.h5", "-o", "merged.mrc", "--regularize", "--report", "merged.html")
    assert "Resolution" in done.stdout
    for ending in (".mrc", "_half1.mrc", "_half2.mrc"):
        assert_same(tmp_path / f"merged{ending}", phantom.read_map(tmp_path / f"whole{ending}"))
    assert "a.h5" in run("merge", "a.h5", "b.h5", "-o", "a.h5", status=1).stderr
