"""The program under Xmipp's names, with the command lines that Scipion's protocols write."""

import numpy as np
import pytest

import phantom

CUDA_NAMES = ["xmipp_cuda_reconstruct_fourier", "xmipp_mpi_cuda_reconstruct_fourier"]
CPU_NAMES = [f"xmipp{mpi}_reconstruct_fourier{accel}" for mpi in ("", "_mpi") for accel in ("", "_accel")]

# What each protocol appends, and the options that have the same effect.
SCIPION_LINES = [
    ("--max_resolution 0.500 --padding 2.000 2.000 --sampling 4.000000 --fast", "--fast"),
    ("--max_resolution 0.833333 --padding 2 --sampling 4.000000", ""),
    ("--weight --fast", "--fast"),
    ("--fast --weight -v 0", "--fast"),
    ("--max_resolution 0.3 --sampling 4.000000", "--max_resolution 0.3"),
    ("--weight --padding 1.5 1.5 --max_resolution 0.5 --mpi_job_size 2", "--padding 1.5 1.5"),
    ("--max_resolution 0.25 -v 0", "--max_resolution 0.25"),
]


@pytest.mark.parametrize("name", CPU_NAMES + CUDA_NAMES)
def test_each_name_has_xmipps_defaults(run, reconstruct, small_set, tmp_path, name):
    done = run("-i", small_set.xmd, name=name)
    backend = "cpu" if name in CPU_NAMES else "auto"
    expected = reconstruct(small_set.xmd, "--method", "xmipp", "--backend", backend)
    assert np.array_equal(phantom.read_map(tmp_path / "rec_fourier.vol"), expected)
    assert name in CUDA_NAMES or "gpu" not in done.stderr.lower()
    assert run(name=name).stdout.startswith(f"Usage: {name} ")


@pytest.mark.parametrize(("line", "meaning"), SCIPION_LINES)
@pytest.mark.allow("symmetry")
def test_scipions_lines(reconstruct, small_set, line, meaning):
    expected = reconstruct(small_set.xmd, "--sym", "c2", "--method", "xmipp", "--backend", "cpu", *meaning.split())
    for name, appended in [
        ("xmipp_reconstruct_fourier_accel", ""),
        ("xmipp_reconstruct_fourier", "--thr 2 1 --iter 1"),
        ("xmipp_cuda_reconstruct_fourier", "--thr 4 --device 0 1 --backend cpu"),
        ("xmipp_mpi_cuda_reconstruct_fourier", "--thr 1 -gpusPerNode 2 -threadsPerGPU 4 --backend cpu"),
    ]:
        found = reconstruct(small_set.xmd, "--sym", "c2", *line.split(), *appended.split(), name=name)
        assert np.array_equal(found, expected), name


@pytest.mark.gpu
@pytest.mark.parametrize("appended", ["--thr 4 --device 0", "--thr 4 -gpusPerNode 1 -threadsPerGPU 4"])
def test_visible_devices_may_end_in_a_comma(run, reconstruct, small_set, tmp_path, appended):
    done = run("-i", small_set.xmd, *appended.split(), name=CUDA_NAMES[0], env={"CUDA_VISIBLE_DEVICES": "0,"})
    assert "gpu 0" in done.stderr
    expected = reconstruct(small_set.xmd, "--method", "xmipp", "--backend", "cpu")
    assert phantom.difference(phantom.read_map(tmp_path / "rec_fourier.vol"), expected) < 2e-4


def test_iter_points_to_refine_which_these_names_also_have(run, reconstruct, small_set):
    name = "xmipp_reconstruct_fourier"
    assert "--method least_squares with --refine" in run("-i", small_set.xmd, "--iter", 5, name=name, status=2).stderr
    found = reconstruct(small_set.xmd, "--method", "least_squares", "--refine", 20, name=name)
    assert np.array_equal(found, reconstruct(small_set.xmd, "--backend", "cpu"))
