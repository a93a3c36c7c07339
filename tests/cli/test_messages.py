"""What the program prints: the summary, notices, progress, inspect, the cross-check and timings."""

import contextlib
import json
import os
import pty
import re
import subprocess
import time

import numpy as np
import pytest

import phantom


def test_the_summary_says_what_was_read_and_applied(run, tmp_path):
    table = phantom.make_set(tmp_path, sym="d3", with_ctf=True).star
    done = run("-i", table, "-o", "m.mrc", "--ctf", "--sym", "d3", "--backend", "cpu", "--thr", 2)
    for part in ["200 rows", "box 24", "4 Å a pixel", "6 operators", "weighted by its square", "cpu, 2 threads"]:
        assert part in done.stderr
    assert "of 200 images" not in done.stderr  # Progress is for a terminal.
    assert "Notice" not in done.stderr
    assert done.stdout == "Wrote m.mrc\n"


def test_a_resolution_needs_a_pixel_size(run, small_set, tmp_path):
    phantom.write_mrc(tmp_path / small_set.stack.name, small_set.images, 1.0)
    table = phantom.write_xmd(tmp_path / "t.xmd", small_set.xmd_columns())
    done = run("-i", table, "--half_maps")
    assert re.search("Warning: no resolution in angstroms.*--sampling", done.stderr)
    in_pixels = float(re.search(r"0\.143: ([\d.]+) pixels", done.stdout)[1])
    in_angstroms = float(re.search(r"0\.143: ([\d.]+) Å", run("-i", table, "--half_maps", "--sampling", 4).stdout)[1])
    assert in_angstroms == pytest.approx(4 * in_pixels, abs=0.03)


def test_verbosity(run, small_ctf_set):
    silent = run("-i", small_ctf_set.star, "--ctf", "-v", 0)
    assert silent.stdout + silent.stderr == ""
    assert "read_table" in run("-i", small_ctf_set.star, "--verbose", 2).stderr
    assert "error" in run("-i", "absent.star", "-v", 0, status=1).stderr


def test_threads_default_to_the_affinity_mask(run, small_set):
    one = {min(os.sched_getaffinity(0))}
    done = run("-i", small_set.xmd, "--backend", "cpu", preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert "cpu, 1 thread\n" in done.stderr


@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "cores"}])
def test_a_clusters_binding_of_threads_leaves_every_core_in_use(run, small_set, setting):
    def threads(env):
        return int(re.search(r"cpu, (\d+) thread", run("-i", small_set.xmd, "--backend", "cpu", env=env).stderr)[1])

    if (usual := threads({})) < 2:
        pytest.skip("needs two CPUs")
    assert threads(setting) == usual


def test_idle_threads_do_not_spin_for_long(run):
    unset = dict.fromkeys(["GOMP_SPINCOUNT", "OMP_WAIT_POLICY"])
    settings = run("--version", env={"OMP_DISPLAY_ENV": "verbose", **unset}).stderr
    spin_counts = re.findall(r"GOMP_SPINCOUNT = '(\d+)'", settings)
    if not spin_counts:
        pytest.skip("not GCC's OpenMP")
    assert "1000" in spin_counts


def test_a_terminal_gets_a_progress_line(program, small_set, tmp_path):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([program, "-i", small_set.xmd], cwd=tmp_path, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # A terminal whose other end has closed reads as an error.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert re.search(rb"\r200 of 200 images \(100%\), [\d.]+ a second", shown)
    assert b"\r\x1b[KWrote" in shown


def test_control_characters_in_a_name_stay_text(run):
    message = run("-i", "a\x1b[2Jb.star", status=1).stderr
    assert "a\\x1b[2Jb.star" in message
    assert "\x1b" not in message


@pytest.mark.parametrize(("name", "shown"), [("a\u009b2J", "a\\xc2\\x9b2J"), ("a\udc9b2J", "a\\x9b2J"), ("Û雪", "Û雪")])
def test_eight_bit_controls_stay_text_and_letters_stay_letters(run, name, shown):
    assert shown in run("-i", f"{name}.star", status=1).stderr
    assert shown in run("simulate", "-o", name, "--box", 8, "--count", 2).stdout


def test_timings_add_up_to_no_more_than_the_process_took(run, small_set, tmp_path, backend):
    start = time.monotonic()
    run("-i", small_set.xmd, "--timings", "t.json", "--backend", backend, "--half_maps")
    elapsed = time.monotonic() - start
    timings = json.loads((tmp_path / "t.json").read_text())
    assert (timings["format_version"], timings["backend"], timings["images"]) == (1, backend, 200)
    assert {"start_up", "read_table", "insert", "finish", "fsc", "write"} <= set(timings["stages"])
    assert sum(timings["stages"].values()) == pytest.approx(timings["total_seconds"])
    assert 0 < timings["total_seconds"] < elapsed


@pytest.mark.parametrize(("option", "tolerance"), [("--ctf", 2e-4), ("--fast", 5e-3)])
@pytest.mark.allow("symmetry")
def test_cross_check_prints_the_difference_and_leaves_the_map_alone(
    run, reconstruct, small_ctf_set, tmp_path, fast_backend, option, tolerance
):
    words = [option, "--backend", fast_backend, "--sym", "c2"]
    done = run("-i", small_ctf_set.star, "-o", "m.mrc", "--cross_check", *words)
    found = re.search(
        rf"Cross-check passed: {fast_backend} .* by (\S+) in .* and (\S+) in .*tolerance (\S+);", done.stdout
    )
    assert 0 < float(found[1]) <= tolerance
    assert float(found[2]) <= tolerance == float(found[3])
    assert np.array_equal(phantom.read_map(tmp_path / "m.mrc"), reconstruct(small_ctf_set.star, *words))


def test_cross_check_takes_a_smaller_box_when_memory_is_short(run, small_set):
    words = ["-i", small_set.xmd, "--cross_check", "--backend", "cpu", "--padding", 4, 4, "--thr", 1, "--max_memory"]
    assert re.search("Cross-check passed: .* at box 12 to fit", run(*words, "16M").stdout)
    assert run(*words, "1K", status=1).stdout == ""


def test_weight_on_a_table_without_weights(run, small_set):
    messages = run("-i", small_set.xmd, "--weight").stderr
    assert "--weight has no effect" in messages
    assert "weighted" not in messages


def test_weights_that_xmipps_threshold_may_drop(run, small_set, tmp_path):
    table = phantom.write_xmd(tmp_path / "slight.xmd", small_set.xmd_columns() | {"weight": 1e-5})
    words = ["-i", table, "--datadir", small_set.xmd.parent, "--weight"]
    assert "every weight is below 0.01" in run(*words, "--method", "xmipp", status=1).stderr
    assert "below 0.01" not in run(*words).stderr


def test_inspect_prints_the_plan_and_writes_nothing(run, small_ctf_set, tmp_path):
    done = run("inspect", "-i", small_ctf_set.star, "-o", "m.mrc", "--ctf", "--half_maps", "--max_memory", "1G")
    for part in ["200 rows", "300 kV", "Convention", "100 and 100", "memory plan", "m_half2.mrc", "No problem found"]:
        assert part in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_inspect_reads_no_pixels(run, tmp_path):
    data = phantom.make_set(tmp_path, box=16, count=4)
    phantom.write_mrc(data.stack, data.images * np.nan, data.pixel)
    assert "No problem found" in run("inspect", data.xmd).stdout


def test_inspect_lists_every_problem_at_once(run, tmp_path):
    data = phantom.make_set(tmp_path, box=16, count=10)
    columns = data.xmd_columns()
    columns["image"][1] = "1@absent.mrcs"
    columns["image"][4] = "99@set.mrcs"
    columns["angleRot"][7] = np.nan
    phantom.write_xmd(data.xmd, columns)
    done = run("inspect", "-i", data.xmd, "-o", "nowhere/deeper/m.mrc", status=1)
    assert "10 rows" in done.stdout
    for part in ["absent.mrcs", "row 5", "row 8", "nowhere/deeper/m.mrc"]:
        assert part in done.stderr


def test_inspect_refuses_what_does_not_fit(run, small_set):
    assert "--max_memory" in run("inspect", "-i", small_set.xmd, "--max_memory", "1K", status=1).stderr


def test_simulate_reconstruct_and_compare_work_together(run):
    run("simulate", "-o", "s", "--box", 32, "--count", 400)
    run("-i", "s.star", "-o", "m.h5")
    assert float(re.match(r"relative error: (\S+)", run("compare", "m.h5", "s_truth.mrc").stdout)[1]) < 0.05
