"""xmipp_recfourier, the subclass of XmippProgram, against the real xmippCore."""

import functools
import re
import subprocess
import sys

import pytest

import phantom


@pytest.fixture
def adapter(run, bin_dir):
    if not (bin_dir / "xmipp_recfourier").exists():
        pytest.skip("no xmippCore: configure with -DRECFOURIER_XMIPP_HOME=DIR")
    return functools.partial(run, name="xmipp_recfourier", env={"XMIPP_COLOR_OFF": "1"})


def test_conformance_cases(adapter, bin_dir, shared, fast_backend):
    command = [sys.executable, shared / "tools" / "conformance.py", bin_dir / "xmipp_recfourier"]
    done = subprocess.run([*command, "--backend", fast_backend], capture_output=True, text=True, check=False)
    assert done.stdout.endswith("25 passed, 0 failed\n"), done.stdout


def test_hosts_help_has_every_option(adapter, run):
    page = adapter("--more").stdout
    assert page.startswith("PROGRAM\n")
    options = set(re.findall(r"^ +(?!--xmipp_)(-[-\w]+)", run("--more").stdout, re.MULTILINE)) - {"--version"}
    assert len(options) > 30
    assert options <= set(re.findall(r"-[-\w]+", page))
    assert "<PROJ=2> <VOL=2>]" in adapter("-h", "padding").stdout.splitlines()[0]


def test_defaults_progress_bar_and_hosts_grammar(adapter, reconstruct, small_set, tmp_path):
    done = adapter(small_set.xmd, "--padding", "3", "--backend", "cpu")
    assert "0000/???? sec." in done.stdout
    assert "." * 60 in done.stdout
    expected = reconstruct(small_set.xmd, "--method", "xmipp", "--padding", "3", "2", "--backend", "cpu")
    assert phantom.difference(phantom.read_map(tmp_path / "rec_fourier.vol"), expected) == 0


def test_options_beyond_xmipps(adapter, small_ctf_set, tmp_path):
    adapter("-i", small_ctf_set.star, "-o", "map.h5", "--method", "least_squares", "--ctf", "--half_maps")
    assert phantom.error(phantom.read_map(tmp_path / "map.h5"), small_ctf_set.truth) < 0.01
    assert (tmp_path / "map_half2.h5").exists()


def test_silent_and_validate_only(adapter, small_set, tmp_path):
    adapter("-i", small_set.xmd, "--xmipp_validate_params")
    assert not list(tmp_path.iterdir())
    done = adapter("-i", small_set.xmd, "-v", "0")
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--nonsense"], 2, "XMIPP_ERROR 1:.*--nonsense"),
        (["--padding", "2x"], 2, "XMIPP_ERROR 2:.*2x"),
        (["--iter", "3"], 2, "XMIPP_ERROR 2:.*--refine"),
        ([], 1, r"XMIPP_ERROR \d+:.*100%s.xmd"),
    ],
)
def test_errors_are_the_hosts(adapter, arguments, status, message):
    assert re.search(message, adapter("-i", "100%s.xmd", *arguments, status=status).stderr, re.DOTALL)


def test_set_io(adapter, reconstruct, small_set, tmp_path):
    assert adapter(small_set.xmd, "set.mrc", name="xmipp_host").stdout == ""
    assert [path.name for path in tmp_path.iterdir()] == ["set.mrc"]
    expected = reconstruct(small_set.xmd, "--method", "xmipp", "--sym", "c3")
    assert phantom.difference(phantom.read_map(tmp_path / "set.mrc"), expected) == 0
