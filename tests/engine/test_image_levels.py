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


def only_rows(data, kept, name="others.star"):
    blocks = phantom.read_star(data.star)
    blocks["particles"] = phantom.take_rows(blocks["particles"], kept)
    return phantom.write_star(data.star.with_name(name), blocks)


def with_classes(data, classes):
    blocks = data.star_blocks()
    blocks["particles"]["rlnClassNumber"] = classes
    phantom.write_star(data.star, blocks)


def least_memory(run, *job):
    return re.search(r"needs at least (\d+) bytes", run("inspect", *job, "--max_memory", "1K", status=1).stderr)[1]


@pytest.fixture
def assert_told(spoiled, reconstruct, tmp_path):
    """assert_told(done, *options) holds m.h5 against the map of the sound rows."""

    def check(done, *options):
        constant, bright = warnings_of(done)
        assert CONSTANT in constant
        assert re.search(BRIGHT, bright)
        with h5py.File(tmp_path / "m.h5") as file:
            assert len(file["reconstruction"].attrs["warnings"]) == 2
            assert file["reconstruction/counts"].attrs["particles"] == 199
        sound = only_rows(spoiled, [i for i in range(COUNT) if i % 3 != 0 and i != 7])
        expected = reconstruct(sound, "--backend", "cpu", "--strict", *options)
        assert phantom.difference(phantom.read_map(tmp_path / "m.h5"), expected) < 1e-4

    return check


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
        (7, 1e-3, "far fainter.*image 8 of"),
        ((7, 8, 8), 100, "hot pixel.*image 8 of"),
        ((7, 8, 8), -1e6, "hot pixel.*image 8 of"),
    ],
)
def test_an_image_far_from_its_peers_is_left_out(data, run, assert_same_maps, backend, where, factor, text):
    data.images[7, 8, 8] = data.images[7].max()
    data.images[where] *= factor
    rewrite(data)
    job = ["--half_maps", "--backend", backend]
    (warning,) = warnings_of(run("-i", data.star, *job, "-o", "all.mrc"))
    assert re.search(text + ".*left out", warning)
    run("-i", only_rows(data, np.arange(COUNT) != 7), *job, "-o", "others.mrc", "--strict")
    assert_same_maps("all", "others", 3)


@pytest.mark.parametrize(
    ("where", "factor", "text"),
    [
        (slice(7), 100, r"far brighter.*7 rows \(1, 2, .*7 of 300 images"),
        (slice(0, None, 3), 15, r"far brighter.*100 rows \(1, 4, "),
        (slice(200), 50, r"far fainter.*100 rows \(201, 202, "),
        ((slice(0, None, 3), 8, 8), 100, r"hot pixel.*100 rows \(1, 4, "),
    ],
)
def test_more_than_two_percent_stop_the_run(data, run, tmp_path, where, factor, text):
    data.images[:, 8, 8] = data.images.max(axis=(1, 2))
    data.images[where] *= factor
    rewrite(data)
    refusal = run("-i", data.star, "-o", "m.mrc", "--save_sums", "s.h5", status=1).stderr
    assert re.search(text + ".*--allow images", refusal)
    assert not [*tmp_path.glob("m.mrc"), *tmp_path.glob("s.h5")]


def test_among_noisy_images_four_times_is_bright(run, tmp_path):
    data = phantom.make_set(tmp_path, count=COUNT, snr=0.05)
    data.images[7] *= 4
    data.images[8] *= 2
    rewrite(data)
    (warning,) = warnings_of(run("-i", data.star))
    assert re.search("1 image is " + BRIGHT, warning)


def test_two_percent_are_left_out_and_an_overruled_run_keeps_all(data, run, reconstruct):
    # Without the solver, the map is linear in the images.
    job = [data.star, "--refine", 0, "--backend", "cpu"]
    images = data.images.copy()

    def map_with(factor, count, *options):
        data.images = images * np.where(np.arange(COUNT) < count, factor, 1)[:, None, None]
        rewrite(data)
        return reconstruct(*job, *options)

    assert np.array_equal(map_with(100, 6), reconstruct(only_rows(data, slice(6, None)), *job[1:]))
    once, twice = map_with(1, 1), map_with(2, 1)
    assert phantom.difference(map_with(100, 1, "--allow", "images", "--strict"), once + 99 * (twice - once)) < 1e-3
    assert "overruled by --allow images" in run("-i", *job, "--allow", "images").stderr


@pytest.mark.parametrize("snr", [None, 1, 0.001])
def test_sound_sets_get_no_warning(run, tmp_path, snr):
    # A rod is far brighter end-on than from the side.
    rod = phantom.Gaussians(np.outer(np.arange(-9, 10), [0, 0, 1.0]), np.full(19, 0.8), np.ones(19))
    data = phantom.make_set(tmp_path, count=COUNT, gaussians=rod, snr=snr, preferred=0.02, with_ctf=True)
    run("-i", data.star, "--ctf", "--strict")


def test_optics_groups_have_their_own_levels_within_reason(data, run):
    blocks = data.star_blocks()
    blocks["optics"] = phantom.optics_columns(16, data.pixel, group=np.array([1, 2])) | {"rlnOpticsGroupName": "g"}
    blocks["particles"]["rlnOpticsGroup"] = np.where(np.arange(COUNT) < 20, 2, 1)
    phantom.write_star(data.star, blocks)
    data.images[:20] *= 6.5
    rewrite(data)
    run("-i", data.star, "--strict")
    data.images[:20] *= 8
    rewrite(data)
    assert "20 images are far brighter" in run("-i", data.star, status=1).stderr


def test_strict_keeps_the_earlier_map(spoiled, run, tmp_path):
    (tmp_path / "m.mrc").write_text("earlier")
    run("-i", spoiled.star, "-o", "m.mrc", "--strict", status=1)
    assert (tmp_path / "m.mrc").read_text() == "earlier"


def test_slabs_warn_once(spoiled, assert_told, run):
    job = ["-i", spoiled.star, "-o", "m.h5", "--backend", "cpu", "--thr", 1, "--padding", 2, 4]
    done = run(*job, "--max_memory", least_memory(run, *job))
    assert re.search(r"\d+ passes", done.stderr)
    assert_told(done, "--padding", 2, 4)


def test_classes_in_several_passes_are_judged_together_and_saved(data, run, assert_same_maps, tmp_path):
    # Alone, the last class's one sound image would be the odd one.
    with_classes(data, np.where(np.arange(COUNT) < COUNT - 4, np.arange(COUNT) % 2 + 1, 3))
    bright = [7, COUNT - 3, COUNT - 2, COUNT - 1]
    data.images[bright] *= 1000
    rewrite(data)
    job = ["--class", "all", "--backend", "cpu", "--thr", 1, "--refine", 0]
    cap = ["--max_memory", least_memory(run, "-i", data.star, *job)]
    done = run("-i", data.star, *job, *cap, "-o", "cut.mrc", "--save_sums", "s.h5")
    assert "1 of 3 classes at a time" in done.stderr
    run("-i", only_rows(data, np.delete(np.arange(COUNT), bright)), *job, "-o", "others.mrc")
    assert_same_maps("cut", "others", 3)
    assert len(warnings_of(run("merge", "s.h5", *job, "-o", "merged.mrc"))) == 2
    assert_same_maps("merged", "others", 3)
    with h5py.File(tmp_path / "s.h5") as file:
        assert list(file["particles"]) == [148, 147, 1]


def test_a_class_of_nothing_but_outliers_stops_the_run(data, run):
    with_classes(data, np.where(np.arange(COUNT) == 7, 2, 1))
    data.images[7] *= 1000
    rewrite(data)
    assert "no image of class 2 is left" in run("-i", data.star, "--class", "all", status=1).stderr


def test_ranks_pool_their_findings(spoiled, assert_told, mpirun):
    assert_told(mpirun(3, "-i", spoiled.star, "-o", "m.h5", "--backend", "cpu", "--thr", 1))


def test_saved_sums_keep_the_counts_and_warnings(spoiled, assert_told, run):
    run("-i", spoiled.star, "--save_sums", "s.h5")
    assert_told(run("merge", "s.h5", "-o", "m.h5"))


def test_a_resumed_run_remembers_the_earlier_images(spoiled, assert_told, program, run, tmp_path):
    job = ["-i", spoiled.star, "-o", "m.h5", "--backend", "cpu", "--checkpoint", "run.ckpt"]
    slowly = [program, *job, "--checkpoint_interval", "0", "--bufferSize", "2"]
    with subprocess.Popen(slowly, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while not (tmp_path / "run.ckpt").exists():
            assert first.poll() is None
            time.sleep(0.001)
        first.send_signal(signal.SIGTERM)
    done = run(*job)
    assert "resuming" in done.stderr
    assert_told(done)
