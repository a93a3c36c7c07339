"""Warp's rlnTomoHand says little, so the hand comes from the images, or else from Warp's own rule."""

import subprocess
import sys

import numpy as np
import pytest

import phantom
from tomography.project import SERIES


def as_exported(project, stated=-1, since_july_2026=False):
    project.tomograms["rlnTomoHand"] = stated
    for tilts in () if since_july_2026 else project.tilts.values():
        del tilts["rlnPhaseShift"]
    return project.save()


def hide_zeros(project, series=SERIES):
    rng = np.random.default_rng(1)
    for name in series:
        for path in sorted((project.folder / "stacks").glob(f"{name}_*")):
            images = phantom.read_map(path)
            phantom.write_mrc(path, images + rng.normal(0, 30 * np.median(images.std(axis=(1, 2))), images.shape))


@pytest.mark.parametrize("since_july_2026", [False, True])
@pytest.mark.parametrize("hands", [(1, 1), (-1, -1), (1, -1)])
def test_each_series_gets_the_hand_of_its_images(make_project, average, hands, since_july_2026):
    project = as_exported(make_project("warp", hand=hands), since_july_2026=since_july_2026)
    assert phantom.error(average(project, "--strict"), project.truth) < 0.006


def test_the_option_overrides_the_images(make_project, average):
    project = as_exported(make_project("warp", hand=1))
    assert phantom.error(average(project, "--tomo_hand", -1), project.truth) > 0.05


@pytest.mark.parametrize("hand", [1, -1])
def test_noisy_images_tell_on_any_number_of_threads(make_project, average, hand):
    project = as_exported(make_project("warp", hand=hand, noise=5))
    expected = average(project, "--tomo_hand", hand, "--backend", "cpu", "--allow", "fit")
    for threads in (1, 3):
        assert np.array_equal(average(project, "--thr", threads, "--backend", "cpu", "--allow", "fit"), expected)


@pytest.mark.parametrize(("stated", "since_july_2026", "used"), [(-1, False, 1), (-1, True, 1), (1, True, -1)])
def test_warp_s_rule_holds_where_the_images_cannot_tell(make_project, run, average, stated, since_july_2026, used):
    project = as_exported(make_project("warp", hand=-used), stated, since_july_2026)
    hide_zeros(project)
    assert f"by Warp's own rule it is {used:+} in 2 series" in run("-i", project.table, "--allow", "all").stderr
    assert np.array_equal(average(project, "--allow", "all"), average(project, "--allow", "all", "--tomo_hand", used))


@pytest.mark.parametrize(("pixel", "depth", "seed"), [(7, 500, 17), (8, 500, 23)])
def test_the_onset_of_rounding_is_no_zero(shared, run, tmp_path, pixel, depth, seed):
    """These images have no noise, and their power has fallen to that of float16's rounding before the first zero."""
    sizes = f"--count 12 --tilts 11 --gaussians 20 --pixel {pixel} --depth {depth} --seed {seed}".split()
    subprocess.run(
        [sys.executable, "-B", shared / "tools/tilt_phantom.py", tmp_path, "--stacks", "warp", *sizes], check=True
    )
    assert "Warp used the hand +1" not in run("-i", "optimisation_set.star", "--allow", "all").stderr


def test_a_series_that_cannot_tell_goes_with_the_others(make_project, average):
    project = as_exported(make_project("warp", hand=-1))
    hide_zeros(project, SERIES[:1])
    assert np.array_equal(average(project, "--allow", "all"), average(project, "--allow", "all", "--tomo_hand", -1))


def test_a_run_names_the_table_s_hand_and_inspect_reads_no_pixels(make_project, run):
    project = as_exported(make_project("warp", hand=(1, -1)))
    message = run("-i", project.table).stderr
    assert "+1 in 'TS_01' and -1 in 'TS_02'" in message
    assert "--tomo_hand -1 keeps that" in message
    done = run("inspect", "-i", project.table)
    assert "a run measures the hand" in done.stdout
    assert "hand" not in done.stderr
