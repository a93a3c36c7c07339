"""validate=True and recfourier.validate(), against the command line."""

import json
import lzma
import pickle
from pathlib import Path

import mrcfile
import numpy as np
import pytest

import phantom

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("noisy"), box=32, count=400, pixel=2, snr=0.2)


def test_result_and_saved_files_are_those_of_the_command_line(run, data, tmp_path):
    for folder in ("command", "python"):
        (tmp_path / folder).mkdir()
    words = ["--backend", "cpu", "--local_resolution", "--reslog"]
    run("-i", data.star, "-o", "command/map.mrc", *words)
    result = recfourier.reconstruct(data.star, backend="cpu", local_resolution=True, reslog=True)
    result.save(tmp_path / "python/map.mrc")

    found, figures = result.validation, json.loads((tmp_path / "command/map_validation.json").read_text())
    assert result.resolution == found.resolution == figures["resolution_angstrom"]
    assert (found.b_factor, found.cfar, found.scf) == (figures["b_factor"], figures["cfar"], figures["scf"])
    assert (found.reslog[400], found.reslog_b_factor) == (found.resolution, figures["reslog"]["b_factor"])
    assert found.corrected_fsc.shape == result.frequencies.shape
    local = [(found.local_resolution, "locres"), (found.locally_filtered, "locfilt")]
    for array, part in [(found.mask, "mask"), (found.sharpened, "sharp"), *local]:
        for folder in ("command", "python"):
            assert np.array_equal(array, phantom.read_map(tmp_path / folder / f"map_{part}.mrc"))
    assert (
        len({frozenset(file.name for file in (tmp_path / folder).iterdir()) for folder in ("command", "python")}) == 1
    )

    halves = [tmp_path / f"command/map_half{half}.mrc" for half in (1, 2)]
    again = recfourier.validate(*halves, local_resolution=False, output=tmp_path / "again.mrc")
    assert np.array_equal(again.validation.sharpened, phantom.read_map(tmp_path / "again_sharp.mrc"))
    assert (again.resolution, again.validation.scf, again.validation.local_resolution) == (found.resolution, None, None)
    with pytest.raises(recfourier.UsageError, match="does not take ctf"):
        recfourier.validate(*halves, ctf=True)
    with pytest.raises(recfourier.Error, match="same half map"):
        recfourier.validate(halves[0], halves[0])


def test_a_reconstructor_validates_its_arrays(data, tmp_path):
    reconstructor = recfourier.Reconstructor(32, sampling=2, backend="cpu", b_factor=-50, low_pass=12)
    reconstructor.insert(data.images, data.angles, shifts=data.shifts)
    result = reconstructor.finish()
    result.save(tmp_path / "map.mrc")
    again = recfourier.validate(tmp_path / "map_half1.mrc", tmp_path / "map_half2.mrc", b_factor=-50, low_pass=12)
    assert np.array_equal(result.validation.sharpened, again.validation.sharpened)
    assert result.validation.scf == pytest.approx(recfourier.reconstruct(data.star, validate=True).validation.scf)
    assert recfourier.reconstruct(data.star, backend="cpu", half_maps=True).validation is None


def test_save_keeps_the_origin_and_the_users_map_also_after_pickling(data, tmp_path):
    recfourier.reconstruct(data.star, backend="cpu", local_resolution=True).save(tmp_path / "map.mrc")
    before = (tmp_path / "map.mrc").read_bytes()
    halves = [tmp_path / f"map_half{half}.mrc" for half in (1, 2)]
    for half in halves:
        with mrcfile.open(half, "r+") as file:
            file.header.origin, file.nstart = (1.5, -2, 3), (4, 5, -6)
    pickle.loads(pickle.dumps(recfourier.validate(*halves))).save(tmp_path / "map.mrc")
    with mrcfile.open(tmp_path / "map_sharp.mrc") as file:
        assert (file.header.origin.tolist(), file.nstart.tolist()) == ((1.5, -2, 3), (4, 5, -6))
    assert (tmp_path / "map.mrc").read_bytes() == before
    assert not (tmp_path / "map_locres.mrc").exists()


def test_a_reconstructors_curve_ends_at_max_resolution(data):
    reconstructor = recfourier.Reconstructor(32, sampling=2, backend="cpu", half_maps=True, max_resolution=0.125)
    reconstructor.insert(data.images, data.angles, shifts=data.shifts)
    result = reconstructor.finish()
    assert result.resolution == 16
    assert not result.fsc[5:].any()


def test_a_validation_that_the_first_format_pickled_opens_whole(tmp_path):
    """Commit 3802ccf made the file from this set, with validate=True. Never make it again."""
    result = pickle.loads(lzma.decompress(Path(__file__).with_name("result_version1.pickle.xz").read_bytes()))
    data = phantom.make_set(tmp_path, box=16, count=300, snr=1)
    again = recfourier.reconstruct(data.star, validate=True, backend="cpu")
    assert result.resolution == pytest.approx(13.62099)
    for old, new in zip((result.map, *result.halves), (again.map, *again.halves), strict=True):
        assert phantom.difference(old, new) < 1e-3
    assert result.validation.locally_filtered is None
    result.save(tmp_path / "old.mrc")
    assert np.array_equal(phantom.read_map(tmp_path / "old_sharp.mrc"), result.validation.sharpened)
