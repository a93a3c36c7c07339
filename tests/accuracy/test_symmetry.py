"""Symmetry that is imposed on the finished sums."""

import pytest

import phantom


@pytest.mark.parametrize("sym", ["c3", "c7", "d3", "d7", "t", "i2", "c3v", "s6", "axis.sym"])
def test_the_map_is_that_of_every_copy_inserted(sym, fast_backend, run, reconstruct, measured, tmp_path):
    if sym == "axis.sym":  # A five-fold of i2, which is off every axis.
        (tmp_path / sym).write_text("rot_axis 5 1 0 1.618033989\n")
    true_group = "i2" if sym == "axis.sym" else sym
    run("simulate", "-o", "sim", "--box", 32, "--count", {"i2": 12, "t": 50}.get(sym, 100), "--sym", true_group)
    found, expected = (reconstruct("sim.star", "--sym", sym, "--backend", name) for name in (fast_backend, "reference"))
    assert measured("difference", phantom.error(found, expected)) < 0.001
