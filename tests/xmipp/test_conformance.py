"""The drop-in names and the adapter, against maps that Xmipp made."""

import functools
from pathlib import Path

import pytest

import phantom

DATA = Path(__file__).with_name("data")
# map: its table, its options, and the error allowed
CASES = {
    "plain": ("even.xmd", [], 0.005),
    "fast": ("even.xmd", ["--fast"], 0.01),
    "flip": ("flip.xmd", [], 0.005),
    "weight": ("weight.xmd", ["--weight"], 0.005),
    "sym_d7": ("even.xmd", ["--sym", "d7"], 0.005),
}


@pytest.fixture
def drop_in(run):
    return functools.partial(run, name="xmipp_reconstruct_fourier_accel")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("host", ["drop_in", "adapter"])
def test_the_map_is_xmipps(request, host, case, fast_backend, tmp_path):
    table, options, tolerance = CASES[case]
    request.getfixturevalue(host)("-i", DATA / table, "-o", "map.mrc", *options, "--backend", fast_backend)
    assert phantom.error(phantom.read_map(tmp_path / "map.mrc"), phantom.read_map(DATA / f"{case}.mrc")) <= tolerance
