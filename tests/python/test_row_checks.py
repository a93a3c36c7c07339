"""The checks of a table's rows, in reconstruct() and in a Reconstructor."""

import numpy as np
import pytest

import phantom

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")


@pytest.fixture
def new(microscope):
    return lambda **more: recfourier.Reconstructor(24, **(microscope | {"ctf": None, "backend": "cpu"} | more))


def with_scales(data, scales):
    return np.column_stack([data.defocus, np.zeros((200, 2)), scales])


def test_the_ctf_is_the_tables_unless_the_keyword_says_otherwise(small_set, small_ctf_set):
    def error(**keywords):
        return phantom.error(recfourier.reconstruct(small_ctf_set.star, **keywords).map, small_ctf_set.truth)

    assert error() < 0.1
    assert error(ctf=None) < 0.1
    assert error(ctf=False) > 0.5
    recfourier.reconstruct(small_set.star)
    with pytest.raises(recfourier.Error, match="needs CTF values"):
        recfourier.reconstruct(small_set.star, ctf=True)


def test_a_warning_is_no_notice(small_set, tmp_path):
    table = phantom.write_xmd(tmp_path / "t.xmd", small_set.xmd_columns() | {"weight": [1e5] + [1] * 199})
    with pytest.warns(recfourier.MapWarning, match="row 1"):
        result = recfourier.reconstruct(table, datadir=small_set.xmd.parent, weight=True)
    assert not issubclass(recfourier.MapWarning, recfourier.Notice)
    assert len(result.warnings) == 1
    assert result.warnings[0] not in result.notices


def test_a_row_far_from_its_peers_is_left_out(new, small_ctf_set):
    data = small_ctf_set
    spoilt, clean = new(), new()
    spoilt.insert(data.images, data.angles, data.shifts, with_scales(data, np.where(np.arange(200) == 7, 300, 1)))
    clean.insert(data.images, data.angles, data.shifts, data.defocus, weights=np.arange(200) != 7)
    with pytest.warns(recfourier.MapWarning, match="image 7,"):
        result = spoilt.finish()
    assert result.images == 199
    assert np.array_equal(result.map, clean.finish().map)
    assert phantom.error(result.map, data.truth) < 0.1


@pytest.mark.parametrize(("odd_rows", "step", "reason"), [(9, 200, "too many"), (1, 5, r"clear\(\)")])
def test_rows_that_cannot_be_left_out_stop_it(new, small_ctf_set, odd_rows, step, reason):
    data = small_ctf_set
    arrays = data.images, data.angles, data.shifts, with_scales(data, np.where(np.arange(200) < odd_rows, 300, 1))

    def finish(reconstructor):
        for first in range(0, 200, step):
            reconstructor.insert(*(array[first : first + step] for array in arrays))
        return reconstructor.finish()

    with pytest.raises(recfourier.Error, match=reason):
        finish(new())
    assert finish(new(allow="ctf")).images == 200


@pytest.mark.parametrize(
    ("keywords", "factor", "reason"),
    [({}, 100, "over 20 micrometres"), ({"sampling": 0.1}, 1, "pixel size"), ({"cs_mm": 270}, 1, "must be in mm")],
)
def test_units_that_cannot_be_right_are_refused_before_anything_changes(new, small_ctf_set, keywords, factor, reason):
    data = small_ctf_set
    reconstructor = new(**keywords)
    with pytest.raises(recfourier.UsageError, match=reason):
        reconstructor.insert(data.images, data.angles, data.shifts, data.defocus * [factor, factor, 1])
    with pytest.raises(recfourier.Error, match="no image"):
        reconstructor.finish()


@pytest.mark.parametrize(("angles", "defoci", "reason"), [(np.pi / 180, 1, "radians"), (1, 0.1, "nanometres")])
def test_radians_and_nanometres_give_no_map(new, small_ctf_set, angles, defoci, reason):
    data = small_ctf_set
    reconstructor = new()
    reconstructor.insert(data.images, data.angles * angles, data.shifts, data.defocus * [defoci, defoci, 1])
    with pytest.raises(recfourier.Error, match=reason):
        reconstructor.finish()


@pytest.mark.parametrize("step", [300, 1])
def test_a_reconstructors_images_clear_a_value_that_only_looks_wrong(new, step, tmp_path):
    angles = np.random.default_rng(1).uniform(0, 6, (300, 3))
    data = phantom.make_set(tmp_path, count=300, with_ctf=True, snr=1, angles=angles)
    reconstructor = new()
    for first in range(0, 300, step):
        part = slice(first, first + step)
        reconstructor.insert(data.images[part], data.angles[part], data.shifts[part], data.defocus[part])
    assert not [line for line in reconstructor.finish().notices if "radians" in line]


def test_a_reconstructor_judges_neither_poses_nor_symmetry(new, small_ctf_set):
    data = small_ctf_set
    reconstructor = new(sym="d2")
    reconstructor.insert(data.images, -data.angles[:, ::-1], data.shifts, data.defocus)
    assert reconstructor.finish().warnings == []
    with pytest.raises(ValueError, match="'positive' or 'negative'"):
        new(ewald="auto")
