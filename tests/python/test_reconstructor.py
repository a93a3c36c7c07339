"""A Reconstructor fed from host memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import phantom

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")

# Tables hold nine digits, and batches of other sizes round differently.
ROUNDING = 1e-4


def map_of(images, angles, shifts, **keywords):
    reconstructor = recfourier.Reconstructor(24, **{"backend": "cpu", **keywords})
    reconstructor.insert(images, angles, shifts)
    return reconstructor.finish().map


@pytest.fixture(scope="module")
def plain_map(small_set):
    return map_of(small_set.images, small_set.angles, small_set.shifts)


def test_it_recovers_a_known_volume(small_set, backend):
    found = map_of(small_set.images, small_set.angles, small_set.shifts, backend=backend)
    assert phantom.error(found, small_set.truth) < 0.02


@pytest.mark.allow("symmetry", "fit")
def test_every_column_means_what_it_does_in_a_table(small_ctf_set, microscope, fast_backend, tmp_path):
    data, rng = small_ctf_set, np.random.default_rng(3)
    extra = rng.uniform([0, 0, 0.8], [60, 100, 1.2], (200, 3))
    halves = rng.integers(1, 3, 200)
    blocks = data.star_blocks()
    blocks["particles"] |= zip(["rlnPhaseShift", "rlnCtfBfactor", "rlnCtfScalefactor"], extra.T, strict=True)
    blocks["particles"]["rlnRandomSubset"] = halves
    options = {"sym": "c3", "regularize": True, "backend": fast_backend}
    table = phantom.write_star(tmp_path / "t.star", blocks)
    expected = recfourier.reconstruct(table, datadir=data.stack.parent, ctf=True, box=20, **options)

    reconstructor = recfourier.Reconstructor(24, map_box=20, **options, **microscope)
    ctf = np.hstack([data.defocus, extra])
    for part in (slice(0, 1), slice(1, 1), slice(1, 200)):
        reconstructor.insert(data.images[part], data.angles[part], data.shifts[part], ctf[part], halves=halves[part])
    result = reconstructor.finish()
    for found, wanted in zip([result.map, *result.halves], [expected.map, *expected.halves], strict=True):
        assert phantom.difference(found, wanted) < ROUNDING
    assert result.resolution == pytest.approx(expected.resolution, rel=1e-3)
    assert (result.voxel_size, result.images, result.notices) == (expected.voxel_size, 200, [])
    assert len(result.save(tmp_path / "m.h5")) == 4
    assert np.array_equal(phantom.read_map(tmp_path / "m.h5"), result.map)


def test_weights_are_a_tables(reconstruct, small_set, fast_backend, tmp_path):
    weights = np.arange(200) % 4 / 2
    table = phantom.write_xmd(tmp_path / "w.xmd", small_set.xmd_columns() | {"weight": weights})
    images = small_set.images.copy()
    images[weights == 0] = np.nan
    reconstructor = recfourier.Reconstructor(24, backend=fast_backend)
    reconstructor.insert(images, small_set.angles, shifts=small_set.shifts, weights=weights)
    result = reconstructor.finish()
    assert phantom.difference(result.map, reconstruct(table, "--weight", "--datadir", small_set.xmd.parent)) < 1e-3
    assert result.images == 150


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "float64": lambda a: a.astype(float),
    "longdouble": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f4"),
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "unaligned and read-only": lambda a: unaligned(a.astype("f4")),
    "lists": lambda a: a.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_layout_of_arrays_does_not_matter(small_set, plain_map, layout):
    assert np.array_equal(map_of(*map(layout, [small_set.images, small_set.angles, small_set.shifts])), plain_map)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i2", "u2", "i4", "u8", "f2", ">f2"])
def test_pixels_of_any_type_keep_their_values(small_set, dtype):
    lowest = 0 if "u" in dtype else -100
    images = np.rint(lowest + 200 * small_set.images / small_set.images.max())
    found, expected = (map_of(images.astype(each), small_set.angles, None) for each in (dtype, "f4"))
    assert np.array_equal(found, expected)


def with_value(array, row, value):
    array = np.array(array, float)
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("name", "change", "kind", "message"),
    [
        ("images", lambda a: a[0], ValueError, r"images must have the shape \(n, 24, 24\), not \(24, 24\)"),
        ("images", lambda a: a[:, :20], ValueError, r"images .* not \(200, 20, 24\)"),
        ("images", lambda a: a.astype("c8"), TypeError, "images must hold real numbers, not complex64"),
        ("images", lambda a: "stack.mrcs", TypeError, "images must hold real numbers"),
        ("images", lambda a: [a[0], a[1, :3]], TypeError, "images is not an array of numbers"),
        ("images", lambda a: np.ma.masked_greater(a, 1), ValueError, "images has masked values"),
        ("angles", lambda a: a.T, ValueError, r"angles must have the shape \(200, 3\) for 200 images, not \(3, 200\)"),
        ("angles", lambda a: None, TypeError, "angles must hold real numbers"),
        ("angles", lambda a: with_value(a, 7, np.nan), ValueError, r"angles\[7\] is nan.*finite"),
        ("angles", lambda a: with_value(a, 8, 999), ValueError, "row 8 .* angles .*placeholder"),
        ("shifts", lambda a: with_value(a, 9, 1e300), ValueError, r"shifts\[9\].*finite"),
        ("shifts", lambda a: with_value(a, 9, -25), ValueError, "row 9 .*larger than the box"),
        ("ctf", lambda a: None, ValueError, "needs the ctf"),
        ("ctf", lambda a: a[:, :2], ValueError, r"ctf must have the shape \(200, 3\) to \(200, 6\)"),
        ("ctf", lambda a: a / 1e4, ValueError, "must be in angstroms"),
        ("weights", lambda a: with_value(a, 199, -1), ValueError, "row 199 .* weight -1"),
        ("weights", lambda a: a[:, None], ValueError, r"weights must have the shape \(200,\)"),
        ("halves", lambda a: a - 1, ValueError, r"halves\[0\] is 0: a half is 1 or 2"),
    ],
)
def test_a_wrong_array_is_named_and_changes_nothing(small_ctf_set, microscope, name, change, kind, message):
    data = small_ctf_set
    arrays = {"images": data.images, "angles": data.angles, "shifts": data.shifts, "ctf": data.defocus}
    arrays |= {"weights": np.ones(200), "halves": np.arange(200) % 2 + 1}
    reconstructor = recfourier.Reconstructor(24, half_maps=True, backend="cpu", **microscope)
    with pytest.raises(kind, match=message):
        reconstructor.insert(**{**arrays, name: change(arrays[name])})
    with pytest.raises(recfourier.Error, match="no image"):
        reconstructor.finish()


@pytest.mark.parametrize(
    ("box", "keywords", "kind", "message"),
    [
        (24.0, {}, TypeError, "box must be a whole number"),
        (2, {}, recfourier.Error, "the box must be from 4"),
        (24, {"ctf": True, "sampling": 1, "voltage_kv": 300, "cs_mm": 2.7}, ValueError, "needs amplitude_contrast"),
        (24, {"ctf": True, "voltage_kv": 300, "cs_mm": 2.7, "amplitude_contrast": 0.1}, ValueError, "needs sampling"),
        (24, {"ctf": True, "voltage_kv": 300e3}, ValueError, "voltage_kv must be from 10 to 5000"),
        (24, {"voltage_kv": 300, "ctf": False}, ValueError, "voltage_kv has no use"),
        (24, {"subset": 1}, ValueError, "a Reconstructor does not take subset"),
        (24, {"sym": "q7"}, ValueError, "neither a point group"),
        (24, {"device": (0, 1)}, ValueError, "one GPU"),
        (256, {"max_memory": "300M", "backend": "cpu"}, recfourier.Error, "does not fit in 300.00 MiB"),
    ],
)
def test_wrong_settings_are_named(box, keywords, kind, message):
    with pytest.raises(kind, match=message):
        recfourier.Reconstructor(box, **keywords)


def test_arrays_that_would_have_no_effect_are_refused(small_ctf_set):
    reconstructor = recfourier.Reconstructor(24, backend="cpu")
    with pytest.raises(ValueError, match="without voltage_kv"):
        reconstructor.insert(small_ctf_set.images, small_ctf_set.angles, ctf=small_ctf_set.defocus)
    with pytest.raises(ValueError, match="without half_maps=True"):
        reconstructor.insert(small_ctf_set.images, small_ctf_set.angles, halves=1)
    with pytest.raises(ValueError, match="on_device needs a GPU"):
        reconstructor.finish(on_device=True)


def test_doubtful_input_gets_a_notice(small_set):
    reconstructor = recfourier.Reconstructor(24, half_maps=True, backend="cpu")
    reconstructor.insert(small_set.images[:1], small_set.angles[:1], small_set.shifts[:1])
    with pytest.raises(recfourier.Error, match="half 2 is empty"):
        reconstructor.finish()
    reconstructor.insert(small_set.images[1:], small_set.angles[1:], small_set.shifts[1:])
    with pytest.warns(recfourier.Notice) as caught:
        (split,) = reconstructor.finish().notices
    assert [str(each.message) for each in caught] == [split]
    assert "not independent" in split


def test_a_warning_heads_the_result_and_strict_raises(small_set):
    lenient, strict = (recfourier.Reconstructor(24, strict=each, backend="cpu") for each in (False, True))
    for reconstructor in lenient, strict:
        reconstructor.insert(small_set.images, small_set.angles, weights=with_value(np.ones(200), 3, 1e5))
    with pytest.warns(recfourier.MapWarning, match="left out"):
        result = lenient.finish()
    assert repr(result).startswith(f"Warning: {result.warnings[0]}")
    with pytest.warns(recfourier.MapWarning), pytest.raises(recfourier.Error, match="strict"):
        strict.finish()


def test_finish_can_be_repeated_between_insertions(small_set, fast_backend):
    arrays = small_set.images, small_set.angles, small_set.shifts
    reconstructor = recfourier.Reconstructor(24, sym="d3", backend=fast_backend)
    reconstructor.insert(*(array[:80] for array in arrays))
    early = reconstructor.finish().map
    assert np.array_equal(early, reconstructor.finish().map)
    reconstructor.insert(*(array[80:] for array in arrays))
    assert phantom.difference(reconstructor.finish().map, map_of(*arrays, sym="d3", backend=fast_backend)) < ROUNDING


def test_no_map_comes_from_sums_that_a_failure_left_undefined(small_set, plain_map, fast_backend):
    arrays = small_set.images, small_set.angles, small_set.shifts
    reconstructor = recfourier.Reconstructor(24, backend=fast_backend)

    def with_a_bad_image():
        reconstructor.insert(*arrays)
        reconstructor.insert(with_value(small_set.images, 17, np.inf), small_set.angles)
        reconstructor.finish()  # A GPU reports it only now.

    failures = {
        "image 217 .* holds NaN": with_a_bad_image,
        "division": lambda: reconstructor.insert(*arrays, progress=lambda done, total: 1 / 0),
        "its own progress callback": lambda: reconstructor.insert(*arrays, progress=lambda *_: reconstructor.finish()),
    }
    for cause, fail in failures.items():
        with pytest.raises((recfourier.Error, ZeroDivisionError), match=cause):
            fail()
        for call in (reconstructor.finish, lambda: reconstructor.insert(*arrays)):
            with pytest.raises(recfourier.Error, match=f"sums are undefined.*{cause}"):
                call()
        reconstructor.clear()
    reconstructor.insert(*arrays)
    assert phantom.difference(reconstructor.finish().map, plain_map) < 1e-3  # The backends agree that far.


def test_threads_can_share_one(small_set, fast_backend):
    arrays = small_set.images, small_set.angles, small_set.shifts
    reconstructor = recfourier.Reconstructor(24, backend=fast_backend)

    def insert_a_share(share):
        reconstructor.insert(*(array[share::20] for array in arrays))
        return reconstructor.finish().images

    with ThreadPoolExecutor(4) as pool:
        assert all(count % 10 == 0 for count in pool.map(insert_a_share, range(20)))
    assert phantom.difference(reconstructor.finish().map, map_of(*arrays, backend=fast_backend)) < ROUNDING
