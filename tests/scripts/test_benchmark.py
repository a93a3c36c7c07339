"""scripts/benchmark on tiny sets. No time is judged here."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "benchmark"


@pytest.fixture
def benchmark_script(program, tmp_path):
    def run(*arguments, status=0):
        tiny = ["--backend", "cpu", "--count_scale", "0.002", "--box_scale", "0.0625", "--repeats", "2"]
        places = ["--program", program, "--data", tmp_path / "data", "--disk", tmp_path / "data"]
        places += ["--json", tmp_path / "out.json"]
        command = [sys.executable, SCRIPT, *tiny, *places, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        assert not list((tmp_path / "data").iterdir())
        return done.stdout, json.loads((tmp_path / "out.json").read_text())

    return run


def test_every_case_gives_figures_and_shares_the_peers_runs(benchmark_script, bin_dir, program):
    # The drop-in takes the command line of Xmipp's program, so it can stand in for it.
    _, report = benchmark_script("--xmipp", bin_dir / "xmipp_reconstruct_fourier_accel", "--earlier", program)
    for name, figures in report["cases"].items():
        missing = [key for key, value in figures.items() if value is None]
        assert figures, name
        assert all("relion" in key or "torch" in key for key in missing), (name, missing)

    peer_runs = [run for label, run in report["runs"].items() if label.startswith("xmipp")]
    assert [len(run["seconds"]) for run in peer_runs] == [1, 1, 1]  # c1, i2 and d7.
    main = next(iter(run for label, run in report["runs"].items() if label.startswith("ours")))
    assert len(main["seconds"]) == 2
    assert main["map_error"] < 0.05
    ratio = peer_runs[0]["seconds"][0] / statistics.median(main["seconds"])
    assert report["cases"]["main"]["times faster than xmipp"] == pytest.approx(ratio)
    lab = report["cases"]["cpu_lab2"]
    assert lab["times faster than earlier"] == pytest.approx(lab["earlier seconds"] / lab["seconds"])


@pytest.mark.parametrize(
    ("peer", "cause"),
    [("false", "ended with status 1"), ("true", "wrote no map"), ("./absent", "cannot start")],
)
def test_a_failing_peer_is_reported_and_gives_no_ratio(benchmark_script, peer, cause):
    output, report = benchmark_script("main", "--xmipp", peer)
    assert cause in output
    assert report["cases"]["main"]["seconds"] > 0
    assert report["cases"]["main"]["times faster than xmipp"] is None


def test_a_failure_of_the_program_sets_the_status(benchmark_script):
    output, _ = benchmark_script("main", "--program", "/bin/false", status=1)
    assert "FAILED" in output
