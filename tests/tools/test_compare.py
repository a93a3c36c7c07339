"""The `compare` subcommand, judged by numpy."""

import re

import numpy as np
import pytest

import phantom


@pytest.fixture
def compare(run, tmp_path):
    def output(found, reference, *options, voxel=2.0, status=0):
        phantom.write_mrc(tmp_path / "a.mrc", found, voxel, is_volume=True)
        phantom.write_mrc(tmp_path / "b.mrc", reference, 2.0, is_volume=True)
        done = run("compare", "a.mrc", "b.mrc", *options, status=status)
        return done.stdout + done.stderr

    return output


def figure(text, name):
    return float(re.search(rf"{name}:? ([^ ,)\n]+)", text)[1])


def noisy_pair(box):
    rng = np.random.default_rng(box)
    reference = phantom.Gaussians.random(rng, radius=box / 4).volume(box)
    return 1.5 * reference + 0.2 + rng.normal(0, 0.2, reference.shape), reference


@pytest.mark.parametrize("box", [16, 23, 34])
def test_figures_match_numpy(compare, box):
    found, reference = noisy_pair(box)
    reference += np.random.default_rng(0).normal(0, 0.01, reference.shape)
    text = compare(found, reference, "--thr", 3)
    assert figure(text, "relative error") == pytest.approx(phantom.error(found, reference), rel=1e-3)
    assert figure(text, "scale and offset") == pytest.approx(phantom.error(found, reference, fit=True), rel=1e-3)
    assert figure(text, r"\(scale") == pytest.approx(1.5, rel=0.03)

    _, frequencies, _, curve = np.loadtxt(text.split("FSC\n")[1].splitlines()).T
    assert curve == pytest.approx(phantom.fsc(found, reference)[1:], abs=2e-5)
    assert frequencies == pytest.approx(np.arange(1, box // 2 + 1) / (2 * box), abs=1e-5)
    below = np.flatnonzero(curve < 0.5)[0]
    crossing = np.interp(0.5, curve[[below, below - 1]], frequencies[[below, below - 1]])
    assert figure(text, "FSC 0.5") == pytest.approx(1 / crossing, abs=0.01)
    assert compare(found, reference, "--thr", 1) == text


def test_equal_opposite_and_blank_maps(compare):
    volume, _ = noisy_pair(16)
    assert "0.143: 4.00 Å (the sampling limit)" in compare(volume, volume, "--max_error", 0)
    assert "0.143: none" in compare(-volume, volume)
    blank = compare(0 * volume, volume)
    assert (figure(blank, "relative error"), figure(blank, "scale and offset")) == (1, float("inf"))
    assert figure(compare(volume, 0 * volume, "--max_error", 1e9, status=1), "relative error") == float("inf")


def test_max_error_decides_the_status(compare):
    volume, _ = noisy_pair(16)
    compare(1.1 * volume, volume, "--max_error", 0.11)
    assert "above 0.09" in compare(1.1 * volume, volume, "--max_error", 0.09, status=1)


def test_what_cannot_be_compared_is_named(compare, run):
    volume, _ = noisy_pair(16)
    assert "voxel sizes differ: 3 Å and 2 Å" in compare(volume, volume, voxel=3.0)
    assert "a.mrc has box 16, but b.mrc has box 15" in compare(volume, volume[1:, 1:, 1:], status=1)
    assert "b.mrc holds NaN" in compare(volume, np.where(volume == volume.max(), np.nan, volume), status=1)
    assert "absent.mrc" in run("compare", "a.mrc", "absent.mrc", status=1).stderr
    assert "two maps" in run("compare", "a.mrc", status=2).stderr
