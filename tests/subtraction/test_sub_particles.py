"""--recenter, --crop and --revert."""

import shutil
import subprocess

import numpy as np
import pytest

import input_files
import microscope
import phantom
from subtraction import specimen
from subtraction.specimen import assert_same_table, images_of, numbers, remarks, rows_of

ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
ORIGINS = ("rlnOriginXAngst", "rlnOriginYAngst")


def test_the_sub_particles_are_the_first_pixels_around_the_domain(subtract, reconstruct, clean, tmp_path):
    assert remarks(subtract(clean.whole.star, "--recenter", "mask", "--crop", 20)) == []
    rows = rows_of(tmp_path / "out.star")
    seen = phantom.euler_matrix(clean.whole.angles) @ specimen.CENTRE
    to_centre = clean.whole.shifts - seen[:, :2]
    assert numbers(rows, *ORIGINS) == pytest.approx(4 * (to_centre - np.rint(to_centre)), abs=1e-4)
    assert numbers(rows, "rlnDefocusU", "rlnDefocusV") == pytest.approx(clean.whole.defocus[:, :2] - 4 * seen[:, 2:])
    moves = np.rint(to_centre).astype(int)[:, ::-1]
    expected = [
        phantom.crop(np.roll(image, move, (0, 1)), 20) for image, move in zip(clean.domain.images, moves, strict=True)
    ]
    assert phantom.difference(images_of(tmp_path / "out.star"), np.array(expected)) < 0.02
    assert phantom.error(reconstruct(tmp_path / "out.star"), specimen.CENTRED.volume(20)) < 0.02
    assert phantom.read_map(tmp_path / "out_mask.mrc") == pytest.approx(specimen.ball([0, 0, 0], box=20), abs=1e-6)
    assert phantom.read_voxel_size(tmp_path / "out_mask.mrc") == 4


def test_the_defocus_is_that_of_the_domains_depth(subtract, reconstruct, volume_file, tmp_path):
    """At 10 kV a depth of some ångströms matters. The groups differ in pixel size and magnification."""
    optics = {"voltage_kv": 10.0, "cs_mm": 0.0, "defocus": (150, 450), "depth_sign": -1, "count": 200}
    groups = [microscope.Group(**optics), microscope.Group(48, 1.5, magnification=((1.04, 0.03), (0, 1)), **optics)]
    table = microscope.simulate(tmp_path, groups, specimen.DOMAIN).table()
    everything = volume_file("all", np.ones((32, 32, 32)), 2.0)
    subtract(table, "--keep", everything, "--recenter", *2 * specimen.CENTRE, "--crop", 24, "--allow", "all")
    blocks = phantom.read_star(tmp_path / "out.star")
    assert blocks["optics"]["rlnImageSize"] == ["24", "32"]
    error = phantom.error(reconstruct(tmp_path / "out.star", "--allow", "all"), specimen.CENTRED.volume(24))
    blocks["particles"] |= {label: rows_of(table)[label] for label in ("rlnDefocusU", "rlnDefocusV")}
    unmoved = reconstruct(phantom.write_star(tmp_path / "unmoved.star", blocks), "--allow", "all")
    assert error < min(0.01, phantom.error(unmoved, specimen.CENTRED.volume(24)) / 2)


def test_a_symmetry_expanded_table(subtract, reconstruct, tmp_path):
    group = phantom.point_group("c2")
    data = specimen.make_set(tmp_path, "dimer", specimen.DOMAIN.copies(group), count=200)
    blocks = data.star_blocks()
    rows = phantom.take_rows(blocks["particles"], np.repeat(np.arange(200), 2))
    angles = input_files.angles_of((phantom.euler_matrix(data.angles)[:, None] @ np.array(group)).reshape(-1, 3, 3))
    rows |= zip(ANGLES, angles.T, strict=True)
    del rows["rlnRandomSubset"]
    subtract(phantom.write_star(tmp_path / "expanded.star", blocks | {"particles": rows}), "--recenter", "mask")
    halves = rows_of(tmp_path / "out.star")["rlnRandomSubset"]
    assert len(halves) == 400
    assert halves[::2] == halves[1::2]
    assert phantom.error(reconstruct(tmp_path / "out.star"), specimen.CENTRED.volume(32)) < 0.03


@pytest.mark.parametrize("version", ["3.1", "3.0"])
def test_reverting_undoes_two_subtractions_without_their_images(subtract, run, clean, tmp_path, version):
    blocks = clean.whole.star_blocks()
    if version == "3.0":
        rows = blocks["particles"] | {"rlnDetectorPixelSize": 4.0, "rlnMagnification": 10000.0}
        rows |= {
            label: blocks["optics"][label] for label in ("rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast")
        }
        rows |= {label[:-5]: rows.pop(label) / 4 for label in ORIGINS}
        del rows["rlnOpticsGroup"]
        blocks = {"particles": rows}
    table = phantom.write_star(tmp_path / "first.star", blocks)
    subtract(table, "--datadir", clean.whole.stack.parent, "--recenter", 20, -13, 9, "--crop", 28, "-o", "once")
    subtract("once.star", "--keep", "once_mask.mrc", "--recenter", "mask", "--crop", 20, "-o", "twice")
    for name in ("once.mrcs", "twice.mrcs"):
        (tmp_path / name).unlink()
    run("subtract", "--revert", "twice.star", "-o", "back")
    assert_same_table(tmp_path / "back.star", table)


def test_reverting_keeps_the_poses_of_a_refinement(subtract, run, reconstruct, clean, tmp_path):
    """The table starts with wrong poses, and the sub-particles get the true ones."""
    data, rng = clean.whole, np.random.default_rng(2)
    blocks = data.star_blocks()
    blocks["particles"] |= zip(ANGLES, (data.angles + rng.normal(0, 5, (400, 3))).T, strict=True)
    blocks["particles"] |= zip(ORIGINS, (4 * data.shifts + rng.normal(0, 0.7, (400, 2))).T, strict=True)
    rough = phantom.write_star(tmp_path / "rough.star", blocks)
    shutil.copy(data.stack, tmp_path)
    subtract(rough, "--recenter", "mask", "--crop", 20)

    blocks = phantom.read_star(tmp_path / "out.star")
    start = rows_of(rough)
    moves = np.rint(
        numbers(start, *ORIGINS) / 4 - (phantom.euler_matrix(numbers(start, *ANGLES)) @ specimen.CENTRE)[:, :2]
    )
    shifts = data.shifts - (phantom.euler_matrix(data.angles) @ specimen.CENTRE)[:, :2] - moves
    blocks["particles"] |= zip(ANGLES + ORIGINS, np.c_[data.angles, 4 * shifts].T, strict=True)
    run("subtract", "--revert", phantom.write_star(tmp_path / "refined.star", blocks), "-o", "back")
    assert_same_table(tmp_path / "back.star", data.star)
    assert phantom.error(reconstruct(tmp_path / "back.star"), data.truth) < 0.01


def test_tables_that_cannot_be_reverted(subtract, run, clean, tmp_path):
    def said(table, *options, status=1):
        return run("subtract", "--revert", table, "-o", "back", *options, status=status).stderr

    assert "not a table of subtracted particles" in said(clean.whole.star)
    subtract(clean.whole.star, "--recenter", "mask")
    blocks = phantom.read_star(tmp_path / "out.star")
    blocks["particles"] = {label: cells for label, cells in blocks["particles"].items() if label.startswith("rln")}
    assert "nothing says how its images were moved" in said(phantom.write_star(tmp_path / "bare.star", blocks))
    assert "takes no mask" in said("out.star", "--keep", clean.mask, status=2)
    assert "does not take --crop" in said("out.star", "--crop", 20, status=2)
    assert "would overwrite" in run("subtract", "--revert", "out.star", "-o", "out", status=1).stderr
    assert not (tmp_path / "back.star").exists()


def test_relion_refines_the_result_and_that_reverts(subtract, run, reconstruct, noisy, tmp_path):
    if not shutil.which("relion_refine"):
        pytest.skip("relion_reconstruct is not installed (Debian package relion)")
    subtract(noisy.star, "--recenter", "mask", "--crop", 20, "--select", "rlnDefocusU<6500")
    run("-i", "out.star", "-o", "start.mrc")
    command = "relion_refine --i out.star --ref start.mrc --solvent_mask out_mask.mrc --o ./run --ctf --iter 1"
    command += " --particle_diameter 70 --healpix_order 3 --sigma_ang 2 --offset_range 1 --offset_step 1 --tau2_fudge 4"
    done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert (
        phantom.fsc(phantom.read_map(tmp_path / "run_it001_class001.mrc"), specimen.CENTRED.volume(20))[1:5].min() > 0.9
    )
    run("subtract", "--revert", "run_it001_data.star", "-o", "back")
    assert rows_of(tmp_path / "back.star")["rlnAngleRot"] == rows_of(tmp_path / "run_it001_data.star")["rlnAngleRot"]
    # The whole is now aligned on a small domain, which leaves the body's shifts about as wrong as they are large.
    whole = reconstruct(tmp_path / "back.star", "--datadir", noisy.stack.parent, "--allow", "pixel_size")
    assert phantom.fsc(specimen.ball() * whole, specimen.DOMAIN.volume(32))[1:8].min() > 0.9
