"""Maps and masks as arrays, in validate(), compare() and the mask keyword."""

import numpy as np
import pytest

import phantom
from validation import halves

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")
MASK = np.roll(np.clip(4 - phantom.radii(32) / 3, 0, 1), 1, axis=0)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    phantom.write_mrc(folder / "mask.mrc", MASK, 2, is_volume=True)
    return halves.make_halves(folder, halves.blurred(halves.atoms(32), 300, 2), 2, 0.05)


@pytest.mark.parametrize("frame", [{}, {"flip_hand": True, "crop": 28}])
def test_arrays_are_validated_as_their_files_are(given, frame, tmp_path):
    expected = recfourier.validate(*given.files, mask=given.files[0].with_name("mask.mrc"), **frame)
    first, second = given.read()
    found = recfourier.validate(first, np.asfortranarray(second, ">f4"), sampling=2, mask=MASK, **frame)
    assert found.resolution == expected.resolution is not None
    assert np.array_equal(found.validation.sharpened, expected.validation.sharpened)
    assert np.array_equal(first, given.read()[0])

    # No file holds these halves yet, and RELION needs them.
    found.save(tmp_path / "map.mrc")
    named = halves.postprocess(tmp_path / "map_postprocess.star")["UnfilteredMapHalf2"]
    assert np.array_equal(phantom.read_map(named), expected.halves[1])
    assert phantom.read_voxel_size(named) == 2


def test_a_mask_array_serves_a_reconstruction_and_a_reconstructor(tmp_path):
    data = phantom.make_set(tmp_path, box=32, count=200, pixel=2, snr=0.3)
    reconstructor = recfourier.Reconstructor(32, sampling=2, backend="cpu", mask=MASK)
    reconstructor.insert(data.images, data.angles, shifts=data.shifts)
    for result in (reconstructor.finish(), recfourier.reconstruct(data.star, mask=MASK, output=tmp_path / "map.mrc")):
        expected = phantom.fsc(*(half * MASK for half in result.halves))
        assert result.validation.masked_fsc[1:] == pytest.approx(expected[1:], abs=1e-4)
    assert phantom.read_map(tmp_path / "map_mask.mrc") == pytest.approx(MASK, abs=1e-6)


def test_arrays_that_cannot_be_used_are_named(given):
    first, second = given.read()
    for arguments, keywords, error, words in [
        ((first, second), {"sampling": None}, recfourier.UsageError, "need sampling"),
        ((first, second[1:]), {}, recfourier.UsageError, r"half2 .* not \(31, 32, 32\)"),
        ((first, second[1:, 1:, 1:]), {}, recfourier.Error, "differ in size"),
        ((first, second * np.nan), {}, recfourier.Error, "<half2> holds NaN"),
        ((first, given.files[1]), {}, TypeError, "two paths or two arrays"),
        ((first, second), {"mask": 2 * MASK}, recfourier.Error, "between 0 and 1"),
        ((first, second), {"mask": MASK[2:, 2:, 2:]}, recfourier.Error, "<mask>.*30"),
    ]:
        with pytest.raises(error, match=words):
            recfourier.validate(*arguments, **{"sampling": 2, **keywords})


def test_compare_gives_what_the_command_does(run, given, tmp_path):
    first, second = given.read()
    mask = given.files[0].with_name("mask.mrc")
    text = run("compare", *given.files, "--mask", mask, "--difference", "command.mrc").stdout
    found = recfourier.compare(first, given.files[1], mask=MASK, difference=tmp_path / "python.mrc")
    assert found.error == pytest.approx(phantom.difference(first * MASK, second * MASK), rel=1e-5)
    assert found.fsc[1:] == pytest.approx(phantom.fsc(first * MASK, second * MASK)[1:], abs=2e-5)
    assert found.frequencies == pytest.approx(np.arange(17) / 64)
    assert f"0.5: {found.resolution_05:.2f} Å" in text
    assert f"own correlation: {found.corrected_resolution:.2f} Å" in text
    for name in ("command.mrc", "python.mrc"):
        assert np.array_equal(found.difference, phantom.read_map(tmp_path / name))

    plain = recfourier.compare(3 * first, first, sampling=2)
    assert (plain.scale, plain.resolution_0143, plain.difference) == (pytest.approx(3), 4, None)
