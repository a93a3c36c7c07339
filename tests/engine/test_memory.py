"""--max_memory: the plan, the same map from any plan, and the cap itself."""

import re
import resource
import subprocess
import sys

import pytest

import phantom


def least_bytes(run, *arguments):
    """What a refusal says is needed."""
    refusal = run("inspect", *arguments, "--max_memory", "1K", status=1).stderr
    return int(re.search(r"needs at least (\d+) bytes", refusal)[1])


def test_inspect_prints_the_plan(run, noisy_set, backend):
    plan = run("inspect", "-i", noisy_set.star, "--backend", backend, "--class", "all").stdout
    assert "1 pass over the images, 3 of 3 classes at a time" in plan
    assert re.search(r"available: \d+ bytes", plan)


def test_a_refusal_gives_the_bytes_and_the_options_and_they_are_exact(run, noisy_set, backend, tmp_path):
    job = ["-i", noisy_set.star, "--backend", backend]
    refusal = run(*job, "-o", "map.mrc", "--max_memory", "1K", status=1).stderr
    assert all(words in refusal for words in ["1024 bytes", "--max_memory", "--box", "--padding"])
    assert not list(tmp_path.iterdir())
    least = least_bytes(run, *job)
    run("inspect", *job, "--max_memory", least)
    run("inspect", *job, "--max_memory", least - 1, status=1)


@pytest.mark.parametrize(
    ("options", "maps"),
    [([], 1), (["--ctf", "--regularize", "--sym", "d2"], 3), (["--class", "all", "--method", "xmipp", "--fast"], 3)],
    ids=["plain", "halves", "classes"],
)
@pytest.mark.allow("symmetry")
def test_slabs_give_the_same_maps(run, noisy_set, fast_backend, assert_same_maps, options, maps):
    job = ["-i", noisy_set.star, "--backend", fast_backend, *options]
    run(*job, "-o", "whole.mrc")
    cut = run(*job, "-o", "cut.mrc", "--max_memory", least_bytes(run, *job) + 250_000)
    assert "in slabs of" in cut.stderr
    assert_same_maps("cut", "whole", maps)


def test_missing_scratch_space_is_refused_before_the_work(run, noisy_set, tmp_path):
    job = ["-i", noisy_set.star, "--backend", "cpu"]
    cap = ["--max_memory", least_bytes(run, *job)]
    for command in (["inspect"], ["-o", "map.mrc"]):
        refusal = run(*command, *job, *cap, env={"TMPDIR": str(tmp_path / "absent")}, status=1).stderr
        assert "TMPDIR" in refusal
        assert "absent" in refusal


def peak_bytes(program, *arguments):
    """A child's peak starts at its parent's, so a fresh, small interpreter starts it."""
    measure = "import os, subprocess, sys; print(*os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2][2:3])"
    command = [sys.executable, "-S", "-c", measure, program, *map(str, arguments), "-v", "0"]
    return 1024 * int(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)


@pytest.mark.parametrize("cap_mib", [24, 80])
def test_the_cpu_backend_stays_under_the_cap(program, small_set, tmp_path, cap_mib):
    if b"__asan_init" in program.read_bytes():
        pytest.skip("AddressSanitizer keeps freed memory")
    data = phantom.make_set(tmp_path, box=96, count=40)  # The sums take 41 MiB.
    job = ["--backend", "cpu", "--thr", 2, "--refine", 1, "-o", tmp_path / "map.mrc"]
    program_itself = peak_bytes(program, "-i", small_set.star, *job, "--box", 8)
    assert peak_bytes(program, "-i", data.star, *job, "--max_memory", f"{cap_mib}M") < program_itself + (cap_mib << 20)
    assert phantom.read_map(tmp_path / "map.mrc").shape == (96, 96, 96)


def test_many_threads_fit_in_a_gigabyte_of_address_space(program, run, assert_same_maps, tmp_path):
    if b"__asan_init" in program.read_bytes():
        pytest.skip("AddressSanitizer reserves terabytes")
    data = phantom.make_set(tmp_path, box=64, count=100, snr=1)
    job = ["-i", data.star, "--backend", "cpu", "--thr", 16, "--refine", 2, "--validate"]
    limit = lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))  # noqa: E731
    # On a machine of many cores, every thread would get an arena of its own.
    run(*job, "-o", "limited.mrc", preexec_fn=limit, env={"MALLOC_ARENA_MAX": "128"})
    assert "ulimit -v with --thr 200" in run(*job[:4], "--thr", 200, preexec_fn=limit, status=1).stderr
    run(*job, "-o", "free.mrc")
    assert_same_maps("limited", "free", len(list(tmp_path.glob("free*.mrc"))))
