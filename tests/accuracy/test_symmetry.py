"""Symmetry that is imposed on the finished sums, and the check that the particles have it."""

import re

import numpy as np
import pytest

import phantom


def turned(gaussians, angle_deg):
    return gaussians.copies([phantom.turn_about_z(angle_deg)])


def simulate(run, tmp_path, sym, *options):
    run("simulate", "-o", "sim", "--box", 48, "--count", 400, "--ctf", "--sym", sym, *options)
    return tmp_path / "sim.star"


def judge(run, table, sym, *options):
    """The score and the warnings."""
    done = run("-i", table, "--ctf", "--sym", sym, "--refine", 1, "-o", "out.mrc", *options)
    return float(re.search(r"Agreement:? +(-?[\d.]+)", done.stderr)[1]), done.stderr


@pytest.mark.parametrize("sym", ["c3", "c7", "d3", "d7", "t", "i2", "c3v", "s6", "axis.sym"])
def test_the_map_is_that_of_every_copy_inserted(sym, fast_backend, run, reconstruct, measured, tmp_path):
    if sym == "axis.sym":  # A five-fold of i2, which is off every axis.
        (tmp_path / sym).write_text("rot_axis 5 1 0 1.618033989\n")
    true_group = "i2" if sym == "axis.sym" else sym
    run("simulate", "-o", "sim", "--box", 32, "--count", {"i2": 12, "t": 50}.get(sym, 100), "--sym", true_group)
    found, expected = (reconstruct("sim.star", "--sym", sym, "--backend", name) for name in (fast_backend, "reference"))
    assert measured("difference", phantom.error(found, expected)) < 0.001


@pytest.mark.parametrize("snr", [1000, 0.1, 1e-6])
@pytest.mark.parametrize("sym", ["c2", "c6", "c13", "d2", "d7", "o", "i1"])
def test_the_right_symmetry_is_not_doubted(sym, snr, run, tmp_path):
    score, warnings = judge(run, simulate(run, tmp_path, sym, "--snr", snr), sym)
    assert "Warning" not in warnings
    assert score > (0.4 if snr > 1 else -0.1)
    assert snr > 0.01 or score < 0.1


@pytest.mark.parametrize(
    ("true", "given"), [("i2", "i1"), ("i1", "i3"), ("c3", "c6"), ("c7", "c6"), ("c4", "d4"), ("t", "o")]
)
def test_a_wrong_group_is_named(true, given, fast_backend, run, tmp_path):
    table = simulate(run, tmp_path, true, "--snr", 0.3)
    assert f"--sym {true} fits" in judge(run, table, given, "--backend", fast_backend)[1]
    run("-i", table, "--ctf", "--sym", given, "--strict", "-o", "refused.mrc", status=1)
    assert not (tmp_path / "refused.mrc").exists()


@pytest.mark.parametrize(("fold", "angle_deg", "axis"), [(7, 90, "on y"), (2, 45, "45° from x")])
def test_the_file_named_for_a_misplaced_two_fold_gives_the_map(fold, angle_deg, axis, run, reconstruct, tmp_path):
    unit = phantom.Gaussians.random(np.random.default_rng(1), radius=12, count=8)
    gaussians = turned(unit.copies(phantom.point_group(f"d{fold}")), angle_deg)
    data = phantom.make_set(tmp_path, box=40, count=300, with_ctf=True, gaussians=gaussians)
    warning = judge(run, data.star, f"d{fold}")[1]
    assert f"d{fold} with a two-fold {axis}" in warning
    (tmp_path / "right.sym").write_text("\n".join(re.findall(r'"(rot_axis[^"]*)"', warning)))
    assert phantom.error(reconstruct(data.star, "--ctf", "--sym", "right.sym", "--strict"), data.truth) < 0.005


def test_a_round_particle_is_not_doubted(run, tmp_path):
    barrel = phantom.Gaussians.random(np.random.default_rng(1), radius=10, count=3).copies(phantom.point_group("c120"))
    data = phantom.make_set(tmp_path, box=32, count=200, with_ctf=True, gaussians=barrel)
    assert all("Warning" not in judge(run, data.star, sym)[1] for sym in ("c3", "c7", "c12"))


def test_a_merge_and_the_report_give_the_score_of_the_plain_run(run, tmp_path):
    table = simulate(run, tmp_path, "c3", "--snr", 0.3)
    score, _ = judge(run, table, "c6", "--save_sums", "sums.h5", "--report", "report.html")
    assert f"{score:.2f} ±" in (tmp_path / "report.html").read_text("utf-8")
    merged = run("merge", "sums.h5", "-o", "merged.mrc")
    assert f"{score:.2f} ±" in merged.stderr
    assert "--sym c3 fits" in merged.stderr
