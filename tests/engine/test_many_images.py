"""Float32 sums must not lose accuracy as they grow."""

import os

import pytest

import phantom

# RECFOURIER_LARGE=1 takes the full million, and about a minute.
MANY = 1_000_000 if os.environ.get("RECFOURIER_LARGE") == "1" else 100_000


def test_many_images_are_as_accurate_as_ten_thousand(run, reconstruct, fast_backend, tmp_path, record_property):
    errors = []
    for count in (10_000, MANY):
        run("simulate", "-o", "set", "--box", 16, "--count", count, "--gaussians", 8, "--shift", 0.5)
        found = reconstruct("set.xmd", "--backend", fast_backend)
        errors.append(phantom.error(found, phantom.read_map(tmp_path / "set_truth.mrc")))
        (tmp_path / "set.mrcs").unlink()
    record_property("errors", [float(error) for error in errors])
    assert errors[1] <= 1.1 * errors[0]
    assert errors[0] == pytest.approx(0, abs=0.01)
