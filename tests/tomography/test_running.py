"""The rest of the program works on tilt series as it does on single particles."""

import json
from pathlib import Path

import numpy as np
import pytest

import phantom
from tomography.project import BOX, PIXEL


def bytes_read():
    """By this process and the children that it has waited for."""
    path = Path("/proc/self/io")
    if not path.exists():
        pytest.skip("the system does not count reads")
    return int(path.read_text().split()[1])


def test_each_tilt_image_is_read_once(run, tmp_path, fast_backend):
    run("simulate", "-o", "set", "--tilts", 5, "--box", 16, "--count", 600, "--gaussians", 1)
    run("simulate", "-o", "tiny", "--tilts", 5, "--box", 16, "--count", 2, "--gaussians", 1)

    def reads_of(name):
        before = bytes_read()
        run("-i", f"{name}_optimisation_set.star", "--backend", fast_backend, "--thr", 2)
        return bytes_read() - before

    reads_of("tiny")  # A GPU's libraries fill their caches.
    # The trial's sample lies in strips that add up to about one of the five images.
    assert 0.9 < (reads_of("set") - reads_of("tiny")) / (tmp_path / "set_TS_01.mrcs").stat().st_size < 1.1 + 1 / 5


@pytest.mark.allow("symmetry")
def test_symmetry(raw, average, fast_backend):
    group = phantom.point_group("d3")
    expected = raw.blobs.copies(group).volume(BOX) / len(group)
    # Only where the views are even is the fit to an asymmetric particle its mean over the group.
    assert phantom.error(average(raw, "--sym", "d3", "--backend", fast_backend), expected) < 0.1


def test_a_helix_is_that_of_the_flat_table(make_project, reconstruct, average, fast_backend):
    project = make_project("flat")
    options = ["--helix", 30, PIXEL, 3, "--backend", fast_backend]
    tomograms = ["--tomograms", project.folder / "tomograms.star"]
    cut_out = reconstruct(project.folder / "particles.star", *tomograms, "--particle_box", BOX, *options)
    assert phantom.error(cut_out, average(project, *options)) < 0.01
    assert phantom.error(cut_out, project.truth) > 0.1


def test_the_ctf_is_corrected_with_or_without_the_option(raw, average):
    assert np.array_equal(average(raw), average(raw, "--ctf"))


def test_half_maps_and_the_report(raw, run, tmp_path):
    done = run("-i", raw.table, *raw.options, "--regularize", "--report", "report.html", "-o", "map.mrc", "--strict")
    assert "Resolution" in done.stdout
    assert "particles leave some tilts" in (tmp_path / "report.html").read_text()
    for half in (1, 2):
        assert phantom.error(phantom.read_map(tmp_path / f"map_half{half}.mrc"), raw.truth) < 0.02


def test_validation(run, tmp_path):
    run("simulate", "-o", "set", "--tilts", 11, "--box", 32, "--count", 32, "--snr", 0.1)
    run("-i", "set_optimisation_set.star", "--validate", "--reslog", "-o", "map.mrc")
    assert 6 < json.loads((tmp_path / "map_validation.json").read_text())["resolution_angstrom"] < 30


def test_xmipp_s_method_would_keep_the_background(raw, run, average):
    message = run("-i", raw.table, *raw.options, "--method", "xmipp", status=1).stderr
    assert "background level" in message
    assert "--allow images" in message
    # The level of these images is 0, and Xmipp's method is far from exact with so few views.
    assert phantom.error(average(raw, "--method", "xmipp", "--allow", "images"), raw.truth) < 0.25


@pytest.mark.parametrize("options", [[], ["--float16", "--stacks", 3, "--shuffle", "--sym", "c2"]])
def test_simulate_writes_a_project(run, reconstruct, tmp_path, options):
    (tmp_path / "a folder").mkdir()
    run("simulate", "-o", "a folder/my set", "--tilts", 11, "--box", 24, "--count", 18, "--sampling", 4, *options)
    truth = phantom.read_map(tmp_path / "a folder/my set_truth.mrc")
    table = "a folder/my set_optimisation_set.star"
    assert phantom.error(reconstruct(table, "--strict"), truth) < 0.02
    assert phantom.error(reconstruct(table, "--tomo_hand", 1), truth) > 0.05


def test_simulate_does_not_depend_on_the_threads(run, tmp_path):
    for threads in (1, 3):
        run("simulate", "-o", threads, "--tilts", 4, "--box", 16, "--count", 3, "--snr", 0.5, "--thr", threads)
    assert (tmp_path / "1_TS_01.mrcs").read_bytes() == (tmp_path / "3_TS_01.mrcs").read_bytes()


@pytest.mark.gpu
def test_the_device_cuts_what_the_host_does(run, reconstruct, tmp_path):
    """Each tilt has more particles than a batch, and there are more tilts than a buffer holds."""
    run("simulate", "-o", "set", "--tilts", 70, "--box", 16, "--count", 4500, "--gaussians", 3, "--snr", 1, "--float16")
    on_device = reconstruct("set_optimisation_set.star", "--backend", "gpu", "--timings", "timings.json")
    assert json.loads((tmp_path / "timings.json").read_text())["backend"] == "gpu"
    assert phantom.difference(on_device, reconstruct("set_optimisation_set.star", "--backend", "cpu")) < 2e-4
