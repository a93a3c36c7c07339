"""inspect(), save_table, a RELION job, and max_resolution in angstroms."""

import numpy as np
import pytest

import phantom

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")


def test_a_run_saves_its_table_without_a_map_and_the_result_leaves_it_alone(small_set, tmp_path):
    kept = tmp_path / "kept.star"
    result = recfourier.reconstruct(small_set.star, indices=range(0, 200, 2), save_table=kept, backend="cpu")
    assert list(tmp_path.iterdir()) == [kept]
    assert phantom.read_star(kept)["particles"]["rlnImageName"] == small_set.image_names()[::2]
    assert result.save(tmp_path / "new/map.mrc") == [str(tmp_path / "new/map.mrc")]
    assert np.array_equal(recfourier.reconstruct(kept, backend="cpu").map, result.map)


def test_inspect_selects_from_a_data_frame_without_images(small_set, tmp_path):
    blocks = pytest.importorskip("starfile").read(small_set.star)
    with pytest.raises(recfourier.Error, match="cannot find the stack"):
        recfourier.inspect(blocks)
    with pytest.warns(recfourier.MapWarning, match="cannot find the stack"):
        text = recfourier.inspect(blocks, subset=2, save_table=tmp_path / "kept.star")
    assert "100 in half 2" in text
    assert "100 rows" in recfourier.inspect(tmp_path / "kept.star", datadir=small_set.star.parent)


def test_a_jobs_folder(small_set, tmp_path):
    (tmp_path / "run_data.star").write_bytes(small_set.star.read_bytes())
    (tmp_path / "run_optimiser.star").write_text("data_optimiser_general\n_rlnOrientSamplingStarFile a/sampling.star\n")
    (tmp_path / "sampling.star").write_text("data_sampling_general\n_rlnSymmetryGroup D2\n")
    assert "d2, two-fold on x" in recfourier.inspect(tmp_path, datadir=small_set.star.parent)
    assert "c1 (1 operator)" in recfourier.inspect(tmp_path, datadir=small_set.star.parent, sym="c1")


def test_arrays_take_max_resolution_in_angstroms(small_set):
    def made(limit):
        reconstructor = recfourier.Reconstructor(24, sampling=4, max_resolution=limit, backend="cpu")
        reconstructor.insert(small_set.images, small_set.angles, small_set.shifts)
        projector = recfourier.Projector(small_set.truth, sampling=4, max_resolution=limit, backend="cpu")
        return reconstructor.finish().map, projector.project(small_set.angles[:2])

    assert all(map(np.array_equal, made(16), made(0.25)))
    with pytest.raises(recfourier.UsageError, match="needs sampling"):
        recfourier.Reconstructor(24, max_resolution=16)
