"""Whether the images fit their table, and which reading fits if they do not."""

import re
import shutil

import numpy as np
import pytest

import phantom
from trial_faults import ANGLES, DEFOCI, FAULTS, SHIFTS, Table, invert_rotations, remarks, shuffle, spoiled


def trial_line(said):
    return re.search(r"^Trial .*", said, re.MULTILINE)[0]


def test_a_sound_set_is_settled_by_a_few_hundred_images(simulated, passes):
    assert "256 images fit their poses" in passes(simulated())


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(fault, simulated, verdict, tmp_path):
    said = verdict(spoiled(simulated(), fault, tmp_path / "bad.star"), status=FAULTS[fault].status)
    assert FAULTS[fault].said in said
    assert (tmp_path / "map.mrc").exists() == (FAULTS[fault].status == 0)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_of_real_particles_is_named(fault, shared, verdict, tmp_path):
    table = spoiled(shared / "realdata/betagal/refined.star", fault, tmp_path / "bad.star")
    assert FAULTS[fault].said in verdict(table, "--sym", "d2", status=FAULTS[fault].status)


def test_real_particles_pass_without_a_remark(shared, run):
    said = run("-i", shared / "realdata/betagal/refined.star", "--sym", "d2", "-o", "map.mrc", "--strict").stderr
    assert remarks(said, "Notice") == []


def test_several_faults_are_named_together(simulated, verdict, tmp_path):
    table = Table(simulated())
    invert_rotations(table)
    table.scale(SHIFTS, -1)
    assert "the inverse rotations and the shifts negated (" in verdict(table.write(tmp_path / "bad.star"), status=1)


def test_mirrored_images_are_named(simulated, verdict, tmp_path):
    table = Table(simulated())
    table.new_images = np.roll(table.images()[:, ::-1], 1, 1)
    assert "the images mirrored in y (" in verdict(table.write(tmp_path / "bad.star"), status=1)


def test_the_pixel_size_of_another_binning_is_named(simulated, verdict):
    assert "a pixel size of about 3 Å in place of 1.5 (" in verdict(simulated(), "--sampling", 1.5, status=1)


@pytest.mark.parametrize(
    ("fault", "option"), [("flipped", "--phaseFlipped"), ("corrected", "--no_ctf"), ("negative", "--invert_contrast")]
)
def test_the_option_that_is_named_is_the_cure(fault, option, simulated, passes, tmp_path):
    passes(spoiled(simulated(), fault, tmp_path / "treated.star"), option)


@pytest.mark.parametrize(("option", "status"), [("--phaseFlipped", 1), ("--invert_contrast", 0)])
def test_such_an_option_is_named_if_it_is_wrong(option, status, simulated, verdict):
    assert f"leave out {option}" in verdict(simulated(), option, status=status)


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("shuffled", "fit"),
        ("inverse", "angles"),
        ("inverse", "fit"),
        ("flipped", "ctf"),
        ("shifts_doubled", "pixel_size"),
    ],
)
def test_a_verdict_can_be_overruled(fault, check, simulated, verdict, tmp_path):
    table = spoiled(simulated(), fault, tmp_path / "bad.star")
    verdict(table, "--allow", "symmetry", status=1)
    assert f"overruled by --allow {check}" in verdict(table, "--allow", check)


@pytest.mark.parametrize(
    "unusual",
    [
        {"angles": np.random.default_rng(1).uniform(0, 6, (300, 3))},
        {"defocus": (1500, 2900)},
    ],
    ids=["small angles", "near focus"],
)
def test_the_images_clear_a_value_that_only_looks_wrong(unusual, passes, monkeypatch, tmp_path):
    if "defocus" in unusual:
        usual = phantom.random_defocus
        monkeypatch.setattr(phantom, "random_defocus", lambda rng, count: usual(rng, count, *unusual["defocus"]))
    passes(
        phantom.make_set(tmp_path, box=32, count=300, pixel=3, with_ctf=True, snr=1, angles=unusual.get("angles")).star
    )


def test_a_suspicion_that_the_images_leave_open_stops_the_run(simulated, verdict, tmp_path):
    table = Table(simulated()).keep(slice(100))
    table.scale(ANGLES, np.pi / 180)
    table.new_images = np.random.default_rng(1).normal(size=(100, 48, 48))
    assert "looks like radians" in verdict(table.write(tmp_path / "noise.star"), status=1)


def test_pure_noise_gets_no_verdict(simulated, passes, tmp_path):
    table = Table(simulated())
    table.new_images = np.random.default_rng(1).normal(size=(1000, 48, 48))
    assert "cannot tell" in passes(table.write(tmp_path / "noise.star"), "--sym", "d2")


def test_a_sphere_fits_any_pose(passes, tmp_path):
    ball = phantom.Gaussians(np.zeros((1, 3)), np.array([2.0]), np.array([1.0]))
    passes(phantom.make_set(tmp_path, count=1000, shift=3, with_ctf=True, snr=10, gaussians=ball).star)


def test_the_verdict_depends_on_no_backend_thread_count_or_row_order(simulated, verdict, fast_backend, tmp_path):
    table = Table(simulated()).keep(np.random.default_rng(1).permutation(1000))
    expected = trial_line(verdict(simulated(), "--thr", 1, "--backend", "reference"))
    assert trial_line(verdict(table.write(tmp_path / "other.star"), "--thr", 3, "--backend", fast_backend)) == expected


def test_the_copies_of_an_image_do_not_pass_for_a_fit(simulated, verdict, tmp_path):
    table = Table(simulated())
    shuffle(table)
    del table.rows["rlnRandomSubset"], table.rows["rlnMicrographName"]
    table.keep(np.tile(np.arange(1000), 3))
    assert "do not fit their poses" in verdict(table.write(tmp_path / "thrice.star"), status=1)


def test_each_table_is_tried_on_its_own(simulated, verdict, tmp_path):
    sound = Table(simulated()).keep(slice(600)).write(tmp_path / "sound.star")
    bad = Table(simulated()).keep(slice(600, None))
    invert_rotations(bad)
    said = verdict(sound, bad.write(tmp_path / "bad.star"), status=1)
    assert "bad.star: the images fit much better with the inverse rotations" in said


def test_a_fault_is_found_under_recenter(simulated, passes, verdict, tmp_path):
    passes(simulated(), "--recenter", 15, -10, 5)
    table = spoiled(simulated(), "shifts_negated", tmp_path / "bad.star")
    assert "the shifts negated (" in verdict(table, "--recenter", 15, -10, 5, status=1)


def test_premultiplied_images_are_tried(simulated, passes, verdict, tmp_path):
    table = Table(simulated())
    table.filter_images(lambda ctf: ctf)
    table.optics["rlnCtfDataAreCtfPremultiplied"] = 1
    assert "images fit their poses" in passes(table.write(tmp_path / "sound.star"))
    invert_rotations(table)
    assert "the inverse rotations (" in verdict(table.write(tmp_path / "bad.star"), status=1)


def test_a_tomography_project_with_wrong_angles_is_stopped(simulated, passes, verdict, tmp_path):
    source = simulated("--tilts", 21, "--count", 60, "--box", 32)
    assert "images fit their poses" in passes(source, "--particle_box", 32)
    folder = shutil.copytree(source.parent, tmp_path / "project")
    blocks = phantom.read_star(folder / "set_particles.star")
    for label in ANGLES:
        blocks["particles"][label] = np.random.default_rng(1).permutation(blocks["particles"][label])
    phantom.write_star(folder / "set_particles.star", blocks)
    assert "do not fit their poses" in verdict(folder / source.name, "--particle_box", 32, status=1)


@pytest.mark.parametrize("name", ["xmipp_reconstruct_fourier", "relion"])
def test_under_other_names_only_suspect_values_are_judged(name, simulated, run, tmp_path):
    def said(table, status):
        if name == "relion":
            return run(name, "--i", table, "--o", "map.mrc", "--ctf", "--sym", "c2", status=status).stderr
        return run("-i", table, "--useCTF", "--sym", "c2", "--fast", name=name, status=status).stderr

    said(spoiled(simulated(), "inverse", tmp_path / "inverse.star"), 0)
    table = Table(simulated())
    table.scale(DEFOCI, 0.1)
    assert "the defoci in nanometres" in said(table.write(tmp_path / "nm.star"), 1)


def test_the_trial_has_a_stage_in_the_timings(simulated, verdict, tmp_path):
    verdict(simulated(), "--timings", "times.json")
    assert '"trial"' in (tmp_path / "times.json").read_text()
