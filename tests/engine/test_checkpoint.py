"""--checkpoint, with real signals."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import phantom

DATA = Path(__file__).parent / "data"
CHECKPOINT = ["--checkpoint", "run.ckpt"]
EVERY_BATCH = [*CHECKPOINT, "--checkpoint_interval", "0"]


def wait_until(condition, job, pause=0.002):
    deadline = time.monotonic() + 60
    while not condition():
        assert job.poll() is None, "the run ended too early"
        assert time.monotonic() < deadline
        time.sleep(pause)


def particles_saved(folder):
    with h5py.File(folder / "run.ckpt") as file:
        return file["inserted"][()].mean()


def is_saving(job, folder):
    """Whether the process has a file open for writing in the folder. Links under /proc show the access mode."""
    for link in Path(f"/proc/{job.pid}/fd").iterdir():
        try:
            if link.readlink().parent == folder and link.lstat().st_mode & 0o200 and link.stat().st_size > 500_000:
                return True
        except FileNotFoundError:
            pass
    return False


def freeze_during_a_save(job, folder):
    if not is_saving(job, folder):
        return False
    job.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    if is_saving(job, folder):
        return True
    job.send_signal(signal.SIGCONT)
    return False


@pytest.fixture
def start(program, tmp_path):
    jobs = []

    def start_job(*arguments):
        jobs.append(subprocess.Popen([program, *map(str, arguments)], cwd=tmp_path, stderr=subprocess.PIPE, text=True))
        return jobs[-1]

    yield start_job
    for job in jobs:
        with job:
            job.kill()


@pytest.fixture
def interrupt(start, tmp_path):
    """interrupt(*arguments) leaves a checkpoint of that job."""

    def interrupt_job(*arguments):
        job = start(*arguments, *EVERY_BATCH, "-o", "never.mrc")
        wait_until((tmp_path / "run.ckpt").exists, job)
        job.kill()
        job.wait()

    return interrupt_job


def test_sigkill_at_seeded_moments_loses_and_repeats_nothing(
    run, start, long_set, fast_backend, assert_same_maps, tmp_path
):
    job = ["-i", long_set.star, "--backend", fast_backend, "--half_maps"]
    checkpoint = tmp_path / "run.ckpt"
    moments = random.Random(1)
    saved = [0]
    for attempt in range(6):
        before = checkpoint.stat().st_mtime_ns if attempt else None
        process = start(*job, *EVERY_BATCH, "-o", "resumed.mrc")
        wait_until(lambda before=before: checkpoint.exists() and checkpoint.stat().st_mtime_ns != before, process)
        time.sleep(moments.uniform(0, 0.02))
        if attempt % 2:
            wait_until(lambda process=process: freeze_during_a_save(process, tmp_path), process, pause=0.0005)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        saved.append(particles_saved(tmp_path))
        assert saved[-2] < saved[-1] < 1500
        assert not (tmp_path / "resumed.mrc").exists()

    assert "resuming from the checkpoint" in run(*job, *CHECKPOINT, "-o", "resumed.mrc").stderr
    run(*job, "-o", "whole.mrc")
    assert_same_maps("resumed", "whole", 3)
    assert not checkpoint.exists()


@pytest.mark.allow("symmetry")
def test_sigterm_saves_between_the_intervals(run, start, long_set, assert_same_maps, tmp_path):
    job = ["-i", long_set.star, "--backend", "cpu", "--sym", "c19", "--thr", 1]
    process = start(*job, *CHECKPOINT, "-o", "resumed.mrc")
    counters = Path(f"/proc/{process.pid}/io")
    next(line for line in process.stderr if line.startswith("Trial"))
    before = int(counters.read_text().split()[1])
    wait_until(lambda: int(counters.read_text().split()[1]) > before + long_set.stack.stat().st_size / 8, process)
    process.terminate()
    assert "the same command resumes" in process.communicate()[1]
    assert process.returncode != 0
    assert 0 < particles_saved(tmp_path) < 1500
    assert [path.name for path in tmp_path.iterdir()] == ["run.ckpt"]

    run(*job, *CHECKPOINT, "-o", "resumed.mrc")
    run(*job, "-o", "whole.mrc")
    assert_same_maps("resumed", "whole")


@pytest.mark.gpu
def test_two_devices_save_one_checkpoint_that_the_cpu_can_finish(run, interrupt, long_set, tmp_path):
    interrupt("-i", long_set.star, "--device", 0, 0)
    run("-i", long_set.star, *CHECKPOINT, "-o", "resumed.mrc", "--backend", "cpu")
    run("-i", long_set.star, "-o", "whole.mrc", "--backend", "cpu")
    assert phantom.difference(*(phantom.read_map(tmp_path / name) for name in ("resumed.mrc", "whole.mrc"))) < 2e-4


def test_ranks_save_one_checkpoint_and_resume_with_more(run, mpirun, program, long_set, assert_same_maps, tmp_path):
    job = ["-i", long_set.star, "--backend", "cpu", "--thr", 1, "-o", "resumed.mrc"]
    with mpirun.start("-np", 2, program, *job, *EVERY_BATCH) as launcher:
        wait_until((tmp_path / "run.ckpt").exists, launcher)
        ranks = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
        os.kill(int(ranks[-1]), signal.SIGTERM)
        assert "the same command resumes" in launcher.communicate(timeout=60)[1]
    assert 0 < particles_saved(tmp_path) < 1500
    mpirun(3, *job, *CHECKPOINT)
    run("-i", long_set.star, "--backend", "cpu", "-o", "whole.mrc")
    assert_same_maps("resumed", "whole")


@pytest.mark.allow("symmetry")
def test_other_input_or_options_are_refused(run, interrupt, long_set, tmp_path):
    for path in (long_set.xmd, long_set.stack):
        shutil.copy2(path, tmp_path)
    interrupt("-i", long_set.xmd, "--backend", "cpu")
    saved = (tmp_path / "run.ckpt").read_bytes()

    def refusal(table, *options):
        message = run("-i", table, *options, *CHECKPOINT, "-o", "map.mrc", status=1).stderr
        assert "run.ckpt is from other input or options" in message
        assert (tmp_path / "run.ckpt").read_bytes() == saved
        return message

    assert "--sym" in refusal("set.xmd", "--sym", "c2")
    assert "--max_resolution is 0.5 in the checkpoint but 0.25 in this run" in refusal(
        "set.xmd", "--max_resolution", 0.25
    )
    assert "--half_maps" in refusal("set.xmd", "--half_maps")
    assert "particles" in refusal("set.xmd", "--subset", 1)
    columns = long_set.xmd_columns()
    columns["anglePsi"] = columns["anglePsi"] + (np.arange(1500) == 1400)
    assert "particles" in refusal(phantom.write_xmd(tmp_path / "edited.xmd", columns))
    images = long_set.images.copy()
    images[0, 12, 12] += 1
    phantom.write_mrc(tmp_path / "set.mrcs", images, long_set.pixel)
    assert "stacks" in refusal("set.xmd")
    assert "unfinished" in run("merge", "run.ckpt", "-o", "map.mrc", status=1).stderr

    shutil.copy2(long_set.stack, tmp_path)  # The data may move.
    assert "resuming" in run("-i", "set.xmd", *CHECKPOINT, "-o", "map.mrc").stderr


def test_a_file_that_is_no_checkpoint_is_never_replaced(run, small_set, tmp_path):
    job = ["-i", small_set.xmd, "-o", "map.mrc"]
    run(*job, "--save_sums", "sums.h5")
    (tmp_path / "notes.txt").write_text("Something else.")
    for name in ("sums.h5", "notes.txt"):
        before = (tmp_path / name).read_bytes()
        assert name in run(*job, "--checkpoint", name, status=1).stderr
        assert (tmp_path / name).read_bytes() == before


def test_a_checkpoint_of_format_version_1_still_resumes(run, tmp_path):
    for name in ("set.xmd", "set.mrcs", "checkpoint_version1.h5"):
        shutil.copy(DATA / name, tmp_path)
    os.utime(tmp_path / "set.mrcs", (0, 0))
    done = run("-i", "set.xmd", "--sym", "c2", "--refine", 0, "--checkpoint", "checkpoint_version1.h5", "-o", "map.mrc")
    assert "resuming" in done.stderr
    assert phantom.difference(phantom.read_map(tmp_path / "map.mrc"), np.load(DATA / "c2_map_version1.npy")) < 2e-4
