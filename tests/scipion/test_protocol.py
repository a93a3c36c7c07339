"""Import, then reconstruct, in real Scipion."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import phantom

if "RECFOURIER_SCIPION_TESTS" not in os.environ:
    pytest.skip("needs Scipion: run scripts/test-scipion", allow_module_level=True)

from pwem import Domain

Reconstruct = Domain.getProtocols()["RecfourierProtReconstruct"]
CPU = {"useGpu": False, "numberOfThreads": 2}
# The program's own error on these sets is 0.002. A wrong phase-flipped flag gives 0.03, a wrong sign of a shift 0.14.
TOLERANCE = 0.01


def map_of(protocol):
    return phantom.read_map(protocol.outputVolume.getFileName())


@pytest.fixture(scope="module")
def finished(launch, ctf_particles):
    return launch(Reconstruct, inputParticles=ctf_particles, **CPU)


def test_volume_is_the_known_one(finished, small_ctf_set):
    assert phantom.error(map_of(finished), small_ctf_set.truth) < TOLERANCE
    assert finished.outputVolume.getSamplingRate() == small_ctf_set.pixel
    assert phantom.read_voxel_size(finished.outputVolume.getFileName()) == small_ctf_set.pixel


def test_map_is_that_of_the_command_line(finished, small_ctf_set, reconstruct):
    assert phantom.difference(map_of(finished), reconstruct(small_ctf_set.star, "--ctf", "--backend", "cpu")) < 1e-4


def test_fsc_is_that_of_the_half_maps(finished, small_ctf_set):
    halves = [phantom.read_map(name) for name in finished.outputVolume.getHalfMaps(asList=True)]
    assert phantom.difference(*halves) > 1e-5
    assert all(phantom.error(half, small_ctf_set.truth) < TOLERANCE for half in halves)
    frequencies, values = (np.array(list(column)) for column in finished.outputFSC.getData())
    np.testing.assert_allclose(frequencies, np.arange(13) / (24 * small_ctf_set.pixel), atol=1e-6)
    np.testing.assert_allclose(values, phantom.fsc(*halves), atol=1e-3)


def test_summary_and_methods(finished):
    assert finished.summary()[0] == "200 particles, symmetry c1, CTF correction."
    assert re.search(r"FSC 0.143.* 8.00 Å", "\n".join(finished.summary()))
    assert "least_squares" in " ".join(finished.methods())


def test_no_copy_of_the_stack(finished):
    written = {path.name for path in Path(finished._getExtraPath()).iterdir()}
    maps = {f"map{part}.mrc" for part in ("", "_half1", "_half2", "_mask", "_sharp")}
    assert written == maps | {
        "particles.star",
        "run.json",
        "map_fsc.star",
        "map_fsc.xml",
        "map_postprocess.star",
        "map_validation.json",
    }


def test_mask_sharpened_map_and_corrected_fsc_are_outputs(launch, import_particles, run, tmp_path):
    data = phantom.make_set(tmp_path, box=40, count=400, pixel=2, with_ctf=True, snr=0.1)
    particles = import_particles(data)
    protocol = launch(Reconstruct, inputParticles=particles, localResolution=True, **CPU)
    run(
        "validate",
        *map(os.path.abspath, protocol.outputVolume.getHalfMaps(asList=True)),
        "-o",
        "x.mrc",
        "--local_resolution",
    )
    for output, part in [
        ("Mask", "mask"),
        ("Sharpened", "sharp"),
        ("LocalResolution", "locres"),
        ("LocallyFiltered", "locfilt"),
    ]:
        volume = getattr(protocol, f"output{output}")
        assert volume.getSamplingRate() == 2
        assert np.array_equal(phantom.read_map(volume.getFileName()), phantom.read_map(tmp_path / f"x_{part}.mrc"))
    corrected = np.array(phantom.read_star(tmp_path / "x_fsc.star")["fsc"]["rlnGoldStandardFsc"], float)
    np.testing.assert_allclose(list(protocol.outputCorrectedFSC.getData()[1]), corrected, atol=1e-6)
    assert any(line.startswith("B factor: -") for line in protocol.summary())

    again = launch(Reconstruct, inputParticles=particles, inputMask=protocol.outputMask, **CPU)
    assert "--mask " in Path(again.getStdoutLog()).read_text()
    assert not again.hasAttribute("outputLocalResolution")


def test_audit_and_weights_reach_the_particles(launch, import_particles, reconstruct, tmp_path):
    data = phantom.make_set(tmp_path, box=32, count=400, pixel=2, with_ctf=True, snr=0.5)
    is_junk = np.arange(400) % 9 == 4
    data.images[is_junk] = np.random.default_rng(1).normal(0, data.images.std(), data.images[is_junk].shape)
    phantom.write_mrc(data.stack, data.images, 2)
    options = {"doAudit": True, "reweight": True, "doValidate": False, "extraParams": "--select rlnImageId>10"}
    protocol = launch(Reconstruct, inputParticles=import_particles(data), **options, **CPU)
    found = {p.getLocation()[0] - 1: p.getAttributeValue("_rfScale") for p in protocol.outputParticles}
    assert {image: scale < 0.4 for image, scale in found.items()} == dict(list(enumerate(is_junk))[10:])
    assert protocol.outputParticles.hasAlignmentProj()
    assert any(line.startswith(f"Audit: {is_junk[10:].sum()} of 390") for line in protocol.summary())
    assert "weighted by its scale" in " ".join(protocol.methods())
    table = os.path.abspath(protocol._getExtraPath("particles.star"))
    expected = reconstruct(table, "--reweight", "--select", "rlnImageId>10", "--datadir", os.getcwd())
    assert phantom.difference(map_of(protocol), expected) < 1e-4


def test_mpi_gives_the_same_map(launch, ctf_particles, finished):
    protocol = launch(Reconstruct, inputParticles=ctf_particles, useGpu=False, numberOfThreads=1, numberOfMpi=2)
    assert "-np 2" in Path(protocol.getStdoutLog()).read_text()
    assert phantom.difference(map_of(protocol), map_of(finished)) < 1e-5


@pytest.mark.gpu
def test_gpu_gives_the_same_map(launch, ctf_particles, finished):
    assert phantom.difference(map_of(launch(Reconstruct, inputParticles=ctf_particles)), map_of(finished)) < 2e-4


def test_phase_flipped_flag_is_honoured(launch, import_particles, tmp_path):
    data = phantom.make_set(tmp_path, with_ctf=True)
    sharp = phantom.make_set(tmp_path, "sharp")  # The same seed gives the same poses.
    chi = phantom.ctf_phase(np.fft.rfftfreq(48, data.pixel), np.fft.fftfreq(48, data.pixel)[:, None], data.defocus)
    flipped = np.fft.irfft2(np.fft.rfft2(sharp.images, (48, 48)) * np.abs(np.sin(chi)))[:, :24, :24]
    phantom.write_mrc(data.stack, flipped, data.pixel)
    particles = import_particles(data, haveDataBeenPhaseFlipped=True)
    protocol = launch(Reconstruct, inputParticles=particles, useHalves=False, **CPU)
    assert "--phaseFlipped" in Path(protocol.getStdoutLog()).read_text()
    assert phantom.error(map_of(protocol), data.truth) < TOLERANCE
    assert not protocol.hasAttribute("outputFSC")


@pytest.mark.allow("symmetry")
def test_user_text_stays_text_and_a_smaller_box_has_larger_voxels(launch, plain_particles, small_set, tmp_path):
    symmetry = tmp_path / "it's $(touch one) `touch two`; %(GPU)s.sym"
    symmetry.write_text("rot_axis 2 0 0 1\n")
    timings = tmp_path / '100% "$HOME" > %(GPU)s.json'
    protocol = launch(
        Reconstruct,
        inputParticles=plain_particles,
        correctCTF=False,
        symmetryGroup=str(symmetry),
        extraParams=f"--box 16 --timings {shlex.quote(str(timings))}",
        **CPU,
    )
    assert timings.exists()
    assert protocol.summary()[0].startswith("200 particles")
    assert not {"one", "two"} & set(os.listdir())
    assert protocol.outputVolume.getSamplingRate() == small_set.pixel * 24 / 16
    inner = map_of(protocol)[1:, 1:, 1:]
    assert phantom.difference(inner, inner[:, ::-1, ::-1]) < 0.01


@pytest.mark.parametrize(("extra", "box", "voxel"), [("--crop 12", 12, 4), ("--voxel_size 4.1", 24, 4.1)])
def test_the_volume_has_the_maps_own_voxel(launch, plain_particles, extra, box, voxel):
    settings = {"correctCTF": False, "useHalves": False, "extraParams": f"{extra} --minCTF 0.1 -v 0"}
    protocol = launch(Reconstruct, inputParticles=plain_particles, **settings, **CPU)
    assert "--no_ctf" in Path(protocol.getStdoutLog()).read_text()
    assert len(map_of(protocol)) == box
    assert protocol.outputVolume.getSamplingRate() == voxel
    # The program was silent, so the summary cannot come from its log.
    assert any(line.startswith("Notice: ") and "--minCTF" in line for line in protocol.summary())


def test_failure_shows_the_programs_message(launch, plain_particles):
    settings = {"correctCTF": False, "extraParams": "--indices absent.txt"}
    protocol = launch(Reconstruct, inputParticles=plain_particles, must_finish=False, **settings, **CPU)
    assert protocol.isFailed()
    assert "absent.txt" in protocol.getErrorMessage()
    assert not protocol.hasAttribute("outputVolume")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"correctCTF": True}, "no CTF"),
        ({"symmetryGroup": "c1; ls"}, "c1; ls is neither a point group"),
        ({"symmetryGroup": ""}, "--sym is given an empty value"),
        ({"maxRes": 0}, "maximum resolution"),
        ({"gpuList": "first"}, "GPUs by number"),
        ({"extraParams": "--output other.mrc"}, "-o is given twice"),
        ({"extraParams": "--bax 16"}, "--bax"),
        ({"extraParams": "--report 'open"}, "cannot be read"),
    ],
)
def test_validation(project, plain_particles, parameters, message):
    protocol = project.newProtocol(
        Reconstruct, **{"inputParticles": plain_particles, "correctCTF": False, **parameters}
    )
    (error,) = protocol.validate()
    assert message in error


def test_validation_names_a_missing_program(project, plain_particles, monkeypatch, tmp_path):
    monkeypatch.setitem(Reconstruct.getPlugin()._vars, "RECFOURIER_HOME", str(tmp_path))
    (error,) = project.newProtocol(Reconstruct, inputParticles=plain_particles, correctCTF=False).validate()
    assert "has no bin/reconstruct-fourier" in error


@pytest.mark.parametrize(("queue", "expected"), [(False, "--device 2 3"), (True, "--device 0 1")])
def test_gpu_and_resolution_settings(project, ctf_particles, queue, expected):
    protocol = project.newProtocol(Reconstruct, inputParticles=ctf_particles, gpuList="2,3", maxRes=16)
    protocol._useQueue.set(queue)
    project.saveProtocol(protocol)
    command = " ".join(protocol._arguments("extra"))
    assert command.endswith(f"--backend gpu {expected}")
    assert "--max_resolution 0.25 " in command
