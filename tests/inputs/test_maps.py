"""Other libraries open the maps, and find the right voxel size and statistics."""

import io

import h5py
import mrcfile
import numpy as np
import pytest

import phantom


def test_the_three_formats_hold_one_map(small_set, run, tmp_path):
    for name in ("m.mrc", "m.h5", "m.vol"):
        run("-i", small_set.star, "-o", name, "--sampling", 1.35)
    assert mrcfile.validate(tmp_path / "m.mrc", print_file=io.StringIO())
    with mrcfile.open(tmp_path / "m.mrc") as file:
        voxels = np.array(file.data)
        assert file.is_volume()
        assert file.voxel_size.tolist() == pytest.approx((1.35,) * 3)
        in_mrc = [float(file.header[field]) for field in ("dmin", "dmax", "dmean", "rms")]

    with h5py.File(tmp_path / "m.h5") as file:
        assert list(file) == ["MDF", "reconstruction"]  # Xmipp knows the layout by the first.
        image = file["MDF/images/0"]
        assert np.array_equal(image["image"], voxels)
        assert [image.attrs[f"EMAN.apix_{axis}"][0] for axis in "xyz"] == pytest.approx([1.35] * 3)
        in_hdf5 = [image.attrs[f"EMAN.{field}"][0] for field in ("minimum", "maximum", "mean", "sigma")]
        assert file["reconstruction"].attrs["format_version"] == 1
        assert file["reconstruction"].attrs["input"] == str(small_set.star)

    assert np.array_equal(phantom.read_map(tmp_path / "m.vol"), voxels)
    header = np.fromfile(tmp_path / "m.vol", "f4", 64)
    assert header[[20, 37]] == pytest.approx([1.35] * 2)
    for found in (in_mrc, in_hdf5, header[[7, 6, 8, 9]]):
        assert found == pytest.approx([voxels.min(), voxels.max(), voxels.mean(dtype=float), voxels.std(dtype=float)])
