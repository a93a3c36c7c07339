"""Every way of storing the same pixels gives the same map."""

import h5py
import numpy as np
import pytest

import input_files
import phantom


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Its pixels are whole numbers from 0 to 100, which every pixel type holds exactly."""
    data = phantom.make_set(tmp_path_factory.mktemp("stacks"), box=16, count=12)
    data.images = np.rint(100 * data.images / data.images.max())
    phantom.write_mrc(data.stack, data.images, data.pixel)
    return data


@pytest.fixture
def check(data, reconstruct, tmp_path):
    """check(names) asserts that rows with these image references give the plain stack's map."""

    def check_map(names):
        if isinstance(names, str):
            names = [names.format(number) for number in range(1, len(data.images) + 1)]
        table = phantom.write_xmd(tmp_path / "t.xmd", data.xmd_columns() | {"image": names})
        # Only the order of float32 sums may differ.
        assert phantom.difference(reconstruct(table, "--refine", 0), reconstruct(data.xmd, "--refine", 0)) < 1e-5

    return check_map


def write_eman(path, images, pixel):
    with h5py.File(path, "w") as file:
        for number, image in enumerate(images):
            file[f"MDF/images/{number}/image"] = image
            file[f"MDF/images/{number}"].attrs["EMAN.apix_x"] = np.float32([pixel])


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("mode", [0, 1, 2, 6, 12])
def test_mrc_modes(data, check, tmp_path, mode, order):
    # An offset does not change the map. These show a wrong sign bit.
    offset = {0: -50, 1: -50, 6: 32720}.get(mode, 0)
    input_files.write_mrc(tmp_path / "s.mrcs", data.images + offset, mode=mode, order=order)
    check("{}@s.mrcs")


@pytest.mark.parametrize(
    ("name", "suffix", "header"),
    [
        ("s.mrcs", "", {"extended": 1234}),
        ("s.mrc", "", {"space_group": 1, "extended": 80}),
        ("s.MRC", "", {"axes": (0, 0, 0)}),
        ("s.dat", ":mrcs", {}),
        ("s.mrcs", "", {"axes": (2, 1, 3)}),
    ],
)
def test_mrc_headers(data, check, tmp_path, name, suffix, header):
    transposed = header.get("axes") == (2, 1, 3)
    input_files.write_mrc(tmp_path / name, np.swapaxes(data.images, 1, 2) if transposed else data.images, **header)
    check("{}@" + name + suffix)


def test_relion_ignores_the_axis_order(data, reconstruct, tmp_path):
    input_files.write_mrc(tmp_path / data.stack.name, data.images, axes=(2, 1, 3))
    found = reconstruct(data.star, "--datadir", tmp_path)
    assert np.array_equal(found, reconstruct(data.star, "--datadir", data.stack.parent))


@pytest.mark.parametrize("order", "<>")
def test_spider(data, check, tmp_path, order):
    input_files.write_spider(tmp_path / "s.stk", data.images, order)
    check("{}@s.stk")
    for number, image in enumerate(data.images, 1):
        input_files.write_spider(tmp_path / f"image{number}.xmp", image, order)
    check("image{}.xmp")


@pytest.mark.parametrize(
    ("kind", "order", "names"),
    [("REAL", "<", ("s.hed", "s.img")), ("INTG", ">", ("S.HED", "S.IMG")), ("PACK", "<", ("s.hed", "s.img"))],
)
def test_imagic(data, check, tmp_path, kind, order, names):
    input_files.write_imagic(*(tmp_path / name for name in names), data.images + 100, kind, order)
    check("{}@" + names[kind == "PACK"])


@pytest.mark.parametrize(
    ("dataset", "reference", "storage"),
    [
        ("data", "{}@s.h5", {"dtype": "<f4"}),
        ("a/b", "{},/a/b@s.h5", {"dtype": ">f8"}),
        ("NXtomo/instrument/sample/data", "{}@s.h5", {"dtype": "u1", "compression": "gzip"}),
        ("data", "{},data@s.h5", {"dtype": "f2", "chunks": (5, 8, 8)}),
        ("data", "{}@s.h5", {"dtype": "f4", "chunks": (1, 16, 16), "compression": "gzip"}),
    ],
)
def test_hdf5(data, check, tmp_path, dataset, reference, storage):
    with h5py.File(tmp_path / "s.h5", "w", userblock_size=512 if storage == {"dtype": "<f4"} else 0) as file:
        file.create_dataset(dataset, data=data.images, **storage)
    check(reference)


def test_rows_that_skip_through_layers_of_chunks_in_two_files(data, check, tmp_path):
    for name, order in (("a.h5", slice(None)), ("b.h5", slice(None, None, -1))):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("data", data=data.images[order], chunks=(5, 4, 8), compression="gzip")
    check([f"{12 - index}@b.h5" if index % 3 else f"{index + 1}@a.h5" for index in range(12)])


def test_hdf5_is_read_beside_a_writer(data, check, tmp_path):
    with h5py.File(tmp_path / "s.h5", "w", locking=True) as file:
        file["data"] = data.images
        file.flush()
        check("{}@s.h5")


def test_several_formats_in_one_table(data, check, tmp_path):
    input_files.write_mrc(tmp_path / "s.mrcs", data.images, mode=12, order=">")
    input_files.write_spider(tmp_path / "s.stk", data.images)
    input_files.write_imagic(tmp_path / "s.hed", tmp_path / "s.img", data.images)
    write_eman(tmp_path / "s.hdf", data.images, 4)
    check([f"{index + 1}@s.{['mrcs', 'stk', 'img', 'hdf'][index % 4]}" for index in range(len(data.images))])


def write_eman_in_bits(path, images, bits):
    """As EMAN2 compresses. Each image has a range of its own. Returns the values that are left."""
    top, kept = 2**bits - 1, []
    with h5py.File(path, "w") as file:
        for number, image in enumerate(images):
            low, high = np.float32([image.min() - number % 3, image.max() + number % 5 * image.std()])
            stored = np.rint((image - low) / (high - low) * top).astype("u1" if bits <= 8 else "u2")
            group = file.create_group(f"MDF/images/{number}")
            group.create_dataset("image", data=stored, compression="gzip")
            group.attrs.update({"EMAN.stored_rendermin": low, "EMAN.stored_rendermax": high})
            group.attrs.update({"EMAN.stored_renderbits": np.int32(bits), "EMAN.apix_x": np.float32(4)})
            kept.append(stored / top * (float(high) - float(low)) + low)
    return np.array(kept)


@pytest.mark.parametrize("bits", [6, 8, 10, 16])
def test_eman2_s_stacks_of_few_bits(data, reconstruct, tmp_path, bits):
    input_files.write_mrc(tmp_path / "s.mrcs", write_eman_in_bits(tmp_path / "s.hdf", data.images, bits))
    maps = []
    for stack in ("s.hdf", "s.mrcs"):
        names = [f"{number + 1}@{stack}" for number in range(len(data.images))]
        table = phantom.write_xmd(tmp_path / "t.xmd", data.xmd_columns() | {"image": names})
        maps.append(reconstruct(table, "--method", "xmipp"))  # This method keeps the images' level.
    assert phantom.difference(*maps) < 1e-5


def test_eman2_s_maps_of_few_bits(data, run, tmp_path):
    (kept,) = write_eman_in_bits(tmp_path / "map.hdf", [data.truth - 3], 10)
    phantom.write_mrc(tmp_path / "map.mrc", kept, 4, is_volume=True)
    run("compare", "map.hdf", "map.mrc", "--max_error", 1e-5)
    with h5py.File(tmp_path / "map.hdf", "r+") as file:
        del file["MDF/images/0"].attrs["EMAN.stored_rendermax"]
    assert "values cannot be restored" in run("compare", "map.hdf", "map.mrc", status=1).stderr


def test_hdf5_that_cannot_be_a_stack(data, run, tmp_path):
    table = phantom.write_xmd(tmp_path / "t.xmd", {"image": ["1@s.h5", "2@s.h5"], "rot": 10, "tilt": 50})
    write_eman(tmp_path / "s.h5", np.zeros((2, 8, 8, 8)), 4)
    assert "subtomograms" in run("-i", table, status=1).stderr
    write_eman(tmp_path / "s.h5", [data.images[0], np.zeros((8, 32))], 4)
    assert "image 2 does not have the first image's size" in run("-i", table, status=1).stderr
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file.create_dataset("never_written", (10**6, 4096, 4096), "f4", chunks=(1, 64, 64))
    done = run("-i", table, status=1)
    assert "holds less data" in done.stderr
    assert "HDF5-DIAG" not in done.stderr


def test_a_bad_pixel_names_its_image(data, run, tmp_path):
    images = data.images.copy()
    images[6, 3, 4] = np.inf
    input_files.write_mrc(tmp_path / data.stack.name, images, mode=12)
    message = run("-i", data.xmd, "--datadir", ".", status=1).stderr
    assert f"image 7 of ./{data.stack.name}" in message
    assert "row 7" in message
