"""Where a warning shows, and --strict."""

import html
import re

import h5py
import pytest

import phantom

CAUSE = "the weight is far from the usual"
WARNING = f"Warning: .*t.xmd: {CAUSE}"


@pytest.fixture
def doubtful(small_set, tmp_path_factory):
    """The arguments of a run that gets one warning."""
    columns = small_set.xmd_columns() | {"weight": [1e5] + [1] * 199}
    table = phantom.write_xmd(tmp_path_factory.mktemp("heavy") / "t.xmd", columns)
    return ["-i", table, "--datadir", small_set.xmd.parent, "--weight", "--backend", "cpu"]


def test_a_warning_shows_at_every_verbosity_and_heads_the_report_and_the_record(run, doubtful, tmp_path):
    (line,) = run(*doubtful, "-v", 0, "-o", "m.h5", "--half_maps", "--report", "r.html").stderr.splitlines()
    assert re.match(WARNING, line)
    page = html.unescape((tmp_path / "r.html").read_text())
    assert page.count(CAUSE) == 1
    assert page.index(CAUSE) < page.index("<img")
    for name in ["m.h5", "m_half2.h5"]:
        with h5py.File(tmp_path / name) as file:
            assert CAUSE in str(file["reconstruction"].attrs["warnings"])


def test_strict_fails_and_keeps_earlier_files(run, doubtful, tmp_path):
    (tmp_path / "m.mrc").write_text("earlier")
    done = run(*doubtful, "-o", "m.mrc", "--half_maps", "--save_sums", "s.h5", "--strict", status=1)
    assert re.search(WARNING, done.stderr)
    assert "error: --strict" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m.mrc": "earlier"}


def test_strict_passes_notices_and_leaves_the_file_as_it_would_be(run, small_set, tmp_path):
    assert "Notice" in run("-i", small_set.xmd, "--minCTF", 0.1, "-o", "a.h5", "--strict").stderr
    run("-i", small_set.xmd, "--minCTF", 0.1, "-o", "b.h5")
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()


def test_inspect_warns_as_a_run_does(run, doubtful):
    done = run("inspect", *doubtful)
    assert re.search(WARNING, done.stderr)
    assert "apart from 1 warning" in done.stdout
    run("inspect", *doubtful, "--strict", status=1)
