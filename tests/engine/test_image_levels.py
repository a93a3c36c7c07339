"""Constant images, and images far from their peers, however the job is cut up."""

import re
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest

import phantom

COUNT = 300
CONSTANT = f"100 of {COUNT} images are constant and left out: 100 rows (1, 4, 7, "
BRIGHT = r"far brighter.*image 8 of \S*set.mrcs \(\S*, row 8"


def warnings_of(done):
    return [line for line in done.stderr.splitlines() if line.startswith("Warning:")]


@pytest.fixture
def data(tmp_path):
    return phantom.make_set(tmp_path, box=16, count=COUNT, snr=5)


def rewrite(data):
    phantom.write_mrc(data.stack, data.images, data.pixel)


@pytest.fixture
def spoiled(data):
    """Every third image is constant, and image 8 is bright."""
    data.images[::3] = 7
    data.images[7] *= 1000
    rewrite(data)
    return data


def assert_told(done, path):
    constant, bright = warnings_of(done)
    assert CONSTANT in constant
    assert re.search(BRIGHT, bright)
    with h5py.File(path) as file:
        assert len(file["reconstruction"].attrs["warnings"]) == 2
        assert file["reconstruction/counts"].attrs["particles"] == 200


def test_constant_images_are_left_out(data, run, reconstruct, tmp_path, backend):
    columns = data.xmd_columns() | {"enabled": np.where(np.arange(COUNT) < 150, 1, -1)}
    expected = reconstruct(phantom.write_xmd(tmp_path / "first.xmd", columns), "--backend", backend)
    data.images[150:] = 0
    rewrite(data)
    (warning,) = warnings_of(run("-i", data.xmd, "-o", "m.mrc", "--backend", backend, "-v", 0))
    assert "150 of 300 images are constant and left out: 150 rows (151, 152, " in warning
    assert phantom.difference(phantom.read_map(tmp_path / "m.mrc"), expected) < 1e-4


def test_only_constant_images_are_an_error(data, run, tmp_path):
    data.images[1::2] = 0
    rewrite(data)
    assert "every image of half 2 is constant" in run("-i", data.star, "--half_maps", status=1).stderr
    data.images[:] = 3
    rewrite(data)
    assert "every image is constant" in run("-i", data.star, "-o", "m.mrc", status=1).stderr
    assert not (tmp_path / "m.mrc").exists()


@pytest.mark.parametrize(
    ("where", "factor", "text"),
    [
        (7, 1000, BRIGHT),
        (7, 10, BRIGHT),
        (slice(0, None, 3), 100, r"far brighter.*100 rows \(1, 4, "),
        (slice(200), 1000, r"a hundredth.*100 rows \(201, 202, "),
        ((7, 8, 8), 100, "hot pixel.*image 8 of"),
        ((7, 8, 8), -1e6, "hot pixel.*image 8 of"),
    ],
)
def test_images_far_from_their_peers(data, run, fast_backend, where, factor, text):
    data.images[7, 8, 8] = data.images[7].max()
    data.images[where] *= factor
    rewrite(data)
    (warning,) = warnings_of(run("-i", data.star, "--backend", fast_backend))
    assert re.search(text, warning)


@pytest.mark.parametrize("snr", [None, 1, 0.001])
def test_sound_sets_get_no_warning(run, tmp_path, snr):
    # A rod is far brighter end-on than from the side.
    rod = phantom.Gaussians(np.outer(np.arange(-9, 10), [0, 0, 1.0]), np.full(19, 0.8), np.ones(19))
    data = phantom.make_set(tmp_path, count=COUNT, gaussians=rod, snr=snr, preferred=0.02, with_ctf=True)
    run("-i", data.star, "--ctf", "--strict")


def test_each_optics_group_has_its_own_level(data, run):
    blocks = data.star_blocks()
    blocks["optics"] = phantom.optics_columns(16, data.pixel, group=np.array([1, 2])) | {"rlnOpticsGroupName": "g"}
    blocks["particles"]["rlnOpticsGroup"] = np.where(np.arange(COUNT) < 20, 2, 1)
    phantom.write_star(data.star, blocks)
    data.images[:20] *= 50
    rewrite(data)
    run("-i", data.star, "--strict")


def test_strict_keeps_the_earlier_map(spoiled, run, tmp_path):
    (tmp_path / "m.mrc").write_text("earlier")
    run("-i", spoiled.star, "-o", "m.mrc", "--strict", status=1)
    assert (tmp_path / "m.mrc").read_text() == "earlier"


def test_several_passes_warn_once(spoiled, run, tmp_path):
    job = ["-i", spoiled.star, "-o", "m.h5", "--backend", "cpu", "--thr", 1, "--padding", 2, 4]
    least = re.search(r"needs at least (\d+) bytes", run("inspect", *job, "--max_memory", "1K", status=1).stderr)[1]
    done = run(*job, "--max_memory", least)
    assert re.search(r"\d+ passes", done.stderr)
    assert_told(done, tmp_path / "m.h5")


def test_ranks_pool_their_findings(spoiled, mpirun, tmp_path):
    assert_told(mpirun(3, "-i", spoiled.star, "-o", "m.h5", "--backend", "cpu", "--thr", 1), tmp_path / "m.h5")


def test_saved_sums_keep_the_counts_and_warnings(spoiled, run, tmp_path):
    run("-i", spoiled.star, "--save_sums", "s.h5")
    assert_told(run("merge", "s.h5", "-o", "m.h5"), tmp_path / "m.h5")


def test_a_resumed_run_remembers_the_earlier_images(spoiled, program, run, tmp_path):
    job = ["-i", spoiled.star, "-o", "m.h5", "--backend", "cpu", "--checkpoint", "run.ckpt"]
    slowly = [program, *job, "--checkpoint_interval", "0", "--bufferSize", "2"]
    with subprocess.Popen(slowly, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while not (tmp_path / "run.ckpt").exists():
            assert first.poll() is None
            time.sleep(0.001)
        first.send_signal(signal.SIGTERM)
    done = run(*job)
    assert "resuming" in done.stderr
    assert_told(done, tmp_path / "m.h5")
