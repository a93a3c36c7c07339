"""xmipp_recfourier, the subclass of XmippProgram, against the real xmippCore."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import phantom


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


def test_omitted_values_are_the_defaults_or_those_of_the_manual(adapter):
    page = (Path(__file__).resolve().parents[2] / "docs" / "options.md").read_text("utf-8")
    exceptions = dict(re.findall(r"`(--\w+) (.*?)`", re.search("These omitted values are Xmipp's.*", page)[0]))
    defaults = {
        "--random": "1",
        "--mtf": "0",
        "--local_resolution": "25",
        "--sym": "c1",
        "--padding": "2 2",
        "--max_resolution": "0.5",
        "--minCTF": "0.01",
        "--thr": "all 1",
        "--iter": "1",
    }
    heads = re.findall(r"^ +\[(-[-\w]+)(.*=.*)\]$", adapter("--more").stdout, re.MULTILINE)
    declared = {name: " ".join(re.findall("=([^>]*)>", values)) for name, values in heads}
    # Under Xmipp's names these have Xmipp's defaults, or no effect.
    for name in ["-o", "--sampling", "--device", "-v", "-h", "--mpi_job_size"]:
        declared.pop(name, None)
    assert declared == defaults | exceptions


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
        ([], 1, "XMIPP_ERROR 33: +MetaData error.*100%s.xmd"),
    ],
)
def test_errors_are_the_hosts(adapter, arguments, status, message):
    assert re.search(message, adapter("-i", "100%s.xmd", *arguments, status=status).stderr, re.DOTALL)


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["--mask", "absent.mrc"], "21: +Couldn't read from file"),
        (["-o", "absent/deeper/map.mrc"], "22: +Couldn't write to file"),
        (["--max_memory", "1K", "--backend", "cpu"], "44: +There is not enough memory"),
        (["--backend", "gpu", "--device", "63"], "9:"),
    ],
    ids=["input", "output", "memory", "device"],
)
def test_an_error_has_the_code_of_its_subject(adapter, small_set, arguments, kind):
    assert re.search(f"XMIPP_ERROR {kind}", adapter("-i", small_set.star, *arguments, status=1).stderr)


def test_unreadable_pixels_are_an_image_error(adapter, tmp_path):
    data = phantom.make_set(tmp_path, count=20)
    phantom.write_mrc(data.stack, np.full_like(data.images, np.nan), data.pixel)
    assert re.search("XMIPP_ERROR 12: +Image cannot be read", adapter("-i", data.star, status=1).stderr)


def test_only_a_warning_gets_the_banner(adapter, small_set, tmp_path):
    said = adapter("-i", small_set.star, "--minCTF", "0.1", "--backend", "cpu").stderr
    assert re.search("^Notice: .*--minCTF", said, re.MULTILINE)
    assert "XMIPP_WARNING" not in said

    columns = {label: np.tile(np.broadcast_to(values, 200), 2) for label, values in small_set.xmd_columns().items()}
    twice = phantom.write_xmd(small_set.xmd.with_name("twice.xmd"), columns)
    said = adapter("-i", twice, "--prepare_fsc", "half", "-v", "0").stderr
    assert re.search("=== XMIPP_WARNING ===\n.*both halves", said)


def test_steps_and_times_at_verbosity_2(adapter, small_set):
    job = ["-i", small_set.star, "--method", "least_squares"]
    details = [r"^Solver: \d+ step", r"^read_table +[\d.]+ s"]
    for level, shown in [(1, False), (2, True)]:
        said = adapter(*job, "-v", level).stdout
        assert "Wrote rec_fourier.vol" in said
        assert [bool(re.search(line, said, re.MULTILINE)) for line in details] == [shown, shown]


def test_idle_threads_do_not_spin_for_long(adapter):
    said = adapter("-h", env={"OMP_DISPLAY_ENV": "verbose", "OMP_WAIT_POLICY": None, "GOMP_SPINCOUNT": None}).stderr
    if "GOMP_SPINCOUNT" not in said:
        pytest.skip("not GCC's OpenMP")
    assert "GOMP_SPINCOUNT = '1000'" in said


@pytest.mark.allow("symmetry")
def test_set_io(adapter, reconstruct, small_set, tmp_path):
    assert adapter(small_set.xmd, "set.mrc", name="xmipp_host").stdout == ""
    assert [path.name for path in tmp_path.iterdir()] == ["set.mrc"]
    expected = reconstruct(small_set.xmd, "--method", "xmipp", "--sym", "c3")
    assert phantom.difference(phantom.read_map(tmp_path / "set.mrc"), expected) == 0
