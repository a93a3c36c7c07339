"""Xmipp's own code on both sides of the program: its binding pyxmipp3, and its Scipion protocol."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import phantom

if "RECFOURIER_SCIPION_TESTS" not in os.environ:
    pytest.skip("needs Scipion: run scripts/test-scipion", allow_module_level=True)

import xmippLib
from xmipp3.convert import writeSetOfParticles
from xmipp3.protocols import XmippProtReconstructFourier


def test_table_and_stack_written_by_xmipp(small_ctf_set, tmp_path, reconstruct):
    stack, table = str(tmp_path / "images.stk"), xmippLib.MetaData()
    columns = {label: np.broadcast_to(values, 200).tolist() for label, values in small_ctf_set.xmd_columns().items()}
    columns["image"] = [f"{number:06}@{stack}" for number in range(1, 201)]
    for index, pixels in enumerate(small_ctf_set.images):
        image = xmippLib.Image()
        image.setData(pixels)
        image.write(columns["image"][index])
        row = table.addObject()
        for label, values in columns.items():
            table.setValue(xmippLib.str2Label(label), values[index], row)
    table.write(f"particles@{tmp_path / 'particles.xmd'}")
    found = reconstruct("particles@particles.xmd", "--ctf", "--sampling", small_ctf_set.pixel)
    assert phantom.difference(found, reconstruct(small_ctf_set.star, "--ctf")) < 1e-4
    assert phantom.error(found, small_ctf_set.truth) < 0.01


def test_table_exported_by_xmipps_plugin(ctf_particles, small_ctf_set, project, tmp_path, reconstruct):
    writeSetOfParticles(ctf_particles, str(tmp_path / "particles.xmd"))
    found = reconstruct(tmp_path / "particles.xmd", "--ctf", "--sampling", small_ctf_set.pixel, cwd=project.path)
    assert phantom.error(found, small_ctf_set.truth) < 0.01


@pytest.mark.parametrize("extension", ["h5", "hdf", "mrc", "vol"])
def test_xmipp_opens_our_maps(small_set, run, tmp_path, extension):
    path = tmp_path / f"map.{extension}"
    run("-i", small_set.star, "-o", path, "--half_maps")
    image = xmippLib.Image(str(path))
    assert image.getDimensions() == (24, 24, 24, 1)
    np.testing.assert_array_equal(image.getData(), phantom.read_map(path))
    assert phantom.error(image.getData(), small_set.truth) < 0.01


@pytest.fixture(scope="module")
def xmipp_programs(bin_dir):
    """Xmipp's other programs, in a scratch installation that has the drop-in names."""
    folder = Path(os.environ["XMIPP_HOME"]) / "bin"
    folder.mkdir(parents=True)
    if real := os.environ.get("RECFOURIER_XMIPP_HOME"):
        for path in Path(real).resolve().glob("bin/xmipp_*"):
            (folder / path.name).symlink_to(path)
    subprocess.run([bin_dir / "recfourier-drop-in", "xmipp", "install"], check=True)
    return {path.name for path in folder.iterdir()}


def need(programs, *names):
    if missing := sorted(set(names) - programs):
        pytest.skip(f"needs {', '.join(missing)}: set RECFOURIER_XMIPP_HOME")


CPU = {"useGpu": False, "numberOfThreads": 1}
ON_CPU = {"useGpu": True, "extraParams": "--backend cpu", "numberOfThreads": 2}
STOCK_SETTINGS = [
    pytest.param("xmipp_reconstruct_fourier_accel", CPU, id="accel"),
    pytest.param("xmipp_reconstruct_fourier", {**CPU, "legacy": True, "approx": False}, id="legacy"),
    pytest.param("xmipp_mpi_reconstruct_fourier_accel", {**CPU, "numberOfMpi": 2}, id="mpi"),
    pytest.param("xmipp_mpi_cuda_reconstruct_fourier", {**ON_CPU, "numberOfMpi": 2}, id="mpi-cuda-on-cpu"),
    pytest.param("xmipp_cuda_reconstruct_fourier", ON_CPU, id="cuda-on-cpu"),
    pytest.param("xmipp_cuda_reconstruct_fourier", {"useGpu": True}, id="cuda", marks=pytest.mark.gpu),
]


@pytest.mark.parametrize(("name", "settings"), STOCK_SETTINGS)
def test_stock_protocol_reconstructs(launch, xmipp_programs, plain_particles, small_set, reconstruct, name, settings):
    can_finish = "xmipp_image_header" in xmipp_programs  # Its last step calls that on the finished map.
    protocol = launch(XmippProtReconstructFourier, inputParticles=plain_particles, must_finish=can_finish, **settings)
    assert f"{name} " in Path(protocol.getStdoutLog()).read_text()
    assert can_finish or "xmipp_image_header" in protocol.getErrorMessage()
    found = phantom.read_map(protocol._getPath("output_volume.mrc"))
    expected = reconstruct(small_set.xmd, "--method", "xmipp", *(["--fast"] if protocol.approx.get() else []))
    assert phantom.difference(found, expected) < 5e-3  # The table's six decimals can move a sample of --fast.
    assert phantom.error(found, small_set.truth) < 0.14  # Xmipp's own program gets 0.137 on so small a box.


def test_stock_protocol_with_ctf_and_halves(launch, xmipp_programs, ctf_particles, small_ctf_set):
    helpers = ["image_header", "ctf_correct_wiener2d", "image_eliminate_byEnergy", "metadata_split"]
    need(xmipp_programs, *(f"xmipp_{name}" for name in helpers))
    volume = launch(XmippProtReconstructFourier, inputParticles=ctf_particles, useHalves=True, **CPU).outputVolume
    assert volume.getSamplingRate() == small_ctf_set.pixel
    for name in [volume.getFileName(), *volume.getHalfMaps(asList=True)]:
        # Xmipp's Wiener filter changes the amplitudes, so only the phases can be judged.
        assert phantom.fsc(phantom.read_map(name), small_ctf_set.truth)[1:7].min() > 0.9
