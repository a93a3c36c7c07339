"""The table that the protocol writes."""

import os
import shutil

import numpy as np
import pytest

import phantom

if "RECFOURIER_SCIPION_TESTS" not in os.environ:
    pytest.skip("needs Scipion: run scripts/test-scipion", allow_module_level=True)

from pwem.objects import Acquisition, Coordinate, CTFModel, Particle, SetOfParticles, Transform
from pyworkflow.object import Integer
from scipion_recfourier.convert import pose_columns, write_particles
from xmipp3.convert import matrixFromGeometry

OPTICS = """
data_optics
loop_
_rlnOpticsGroupName #1
_rlnOpticsGroup #2
_rlnVoltage #3
_rlnImagePixelSize #4
_rlnOddZernike #5
"a name" 7 300 1.0 [0,0,1.5]
other 3 200.5 1.0 [0,2.5,0]
"""


def make_particles(data, folder, change=lambda particle, index: None, optics=None):
    particles = SetOfParticles(filename=str(folder / "particles.sqlite"))
    particles.setSamplingRate(data.pixel)
    particles.setAcquisition(Acquisition(voltage=300, sphericalAberration=2.7, amplitudeContrast=0.1, magnification=1))
    particles.getAcquisition().opticsGroupInfo.set(optics)
    for index, (angles, shift) in enumerate(zip(data.angles, data.shifts, strict=True)):
        particle = Particle(location=(index + 1, str(data.stack)))
        particle.setTransform(Transform(matrixFromGeometry(np.append(shift, 0), angles, True)))
        particle.setCTF(CTFModel(defocusU=9000, defocusV=8000, defocusAngle=20, phaseShift=35))
        change(particle, index)
        particles.append(particle)
    particles.write()
    return particles


@pytest.mark.parametrize("tilt", [0, 1e-6, 0.01, 47, 90, 133, 179.99, 180])
@pytest.mark.parametrize("noise", [0, 1e-7])
def test_pose_survives_also_at_the_poles(tilt, noise):
    matrix = matrixFromGeometry(np.array([1.5, -2.5, 0]), np.array([31, tilt, -112]), True)
    matrix[:3, :3] += np.random.default_rng(1).normal(0, noise, (3, 3))  # As from single precision.
    *angles, x, y = pose_columns(matrix, 2.0).values()
    np.testing.assert_allclose(phantom.euler_matrix(angles), phantom.euler_matrix([31, tilt, -112]), atol=1e-6)
    np.testing.assert_allclose([x, y], [3, -5], atol=1e-5)


@pytest.mark.parametrize("diagonal", [(-1, 1, 1, 1), (1.1, 1.1, 1, 1), (np.nan, 1, 1, 1)])
def test_a_pose_that_is_no_rotation_is_refused(small_set, tmp_path, diagonal):
    def spoil(particle, index):
        if index == 4:
            particle.setTransform(Transform(np.diag(diagonal).astype(float)))

    with pytest.raises(ValueError, match="Particle 5: its alignment is not a rotation"):
        write_particles(make_particles(small_set, tmp_path, spoil), str(tmp_path / "t.star"), False)


def test_optics_groups_halves_and_phase_shift_are_kept(small_set, tmp_path):
    def label(particle, index):
        particle._rlnOpticsGroup = Integer(3 if index % 2 else 7)
        particle._rlnRandomSubset = Integer(1 if index < 50 else 2)
        particle.setEnabled(index != 0)

    assert write_particles(make_particles(small_set, tmp_path, label, OPTICS), str(tmp_path / "t.star"), True) == 199
    table = phantom.read_star(tmp_path / "t.star")
    assert table["optics"] == {
        "rlnOpticsGroup": ["7", "3"],
        "rlnVoltage": ["300", "200.5"],
        "rlnImagePixelSize": ["4.0", "4.0"],
        "rlnOddZernike": ["[0,0,1.5]", "[0,2.5,0]"],
        "rlnImageSize": ["24", "24"],
    }
    assert table["particles"]["rlnOpticsGroup"][:2] == ["3", "7"]
    assert table["particles"]["rlnRandomSubset"] == ["1"] * 49 + ["2"] * 150
    assert set(table["particles"]["rlnPhaseShift"]) == {"35.0"}


@pytest.mark.parametrize("known_by", ["name", "id"])
def test_a_filament_stays_in_one_half(small_set, tmp_path, reconstruct, known_by):
    """Both micrographs have a tube 1. The longest filament, of rows 1 to 110, is alone in half 1."""

    def label(particle, index):
        micrograph, tube = (1, 1) if index < 110 else (1, 2) if index < 140 else (2, 1)
        if known_by == "id":
            particle.setMicId(micrograph)
            particle._rlnHelicalTubeID = Integer(tube)
        else:
            particle.setCoordinate(Coordinate(x=0, y=0))
            particle.getCoordinate().setMicName(f"it's #{micrograph}.mrc")
            particle.getCoordinate()._rlnHelicalTubeID = Integer(tube)

    write_particles(make_particles(small_set, tmp_path, label), str(tmp_path / "t.star"), False)
    (tmp_path / "rows.txt").write_text("\n".join(map(str, range(110))))
    expected = reconstruct(small_set.star, "--indices", "rows.txt")
    assert phantom.difference(reconstruct(tmp_path / "t.star", "--subset", 1), expected) < 1e-4


def test_joined_sets_keep_each_microscope(small_set, tmp_path):
    def move(particle, index):
        voltage = 300 if index < 120 else 200
        particle.setAcquisition(
            Acquisition(voltage=voltage, sphericalAberration=2.7, amplitudeContrast=0.1, magnification=1)
        )

    write_particles(make_particles(small_set, tmp_path, move), str(tmp_path / "t.star"), True)
    table = phantom.read_star(tmp_path / "t.star")
    assert table["optics"]["rlnVoltage"] == ["300.0", "200.0"]
    assert table["particles"]["rlnOpticsGroup"] == ["1"] * 120 + ["2"] * 80


@pytest.mark.parametrize(
    ("name", "suffix"), [("""it's "#1" a@b.mrcs""", ""), ("día 2.mrc", ":mrcs"), ("s.mrc", ":mrcs")]
)
def test_any_file_name_gives_the_same_map(small_set, tmp_path, reconstruct, name, suffix):
    stack = shutil.copy(small_set.stack, tmp_path / name)

    def rename(particle, index):
        if index > 0:
            particle.setFileName(f"{stack}{suffix}")

    write_particles(make_particles(small_set, tmp_path, rename), str(tmp_path / "t.star"), False)
    assert phantom.difference(reconstruct(tmp_path / "t.star"), reconstruct(small_set.star)) < 1e-4
