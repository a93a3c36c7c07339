"""Every command line that Scipion's Xmipp protocols write, through the installed names, a shell and mpirun."""

import os
import shutil
import subprocess

import pytest

import phantom

# protocol: the map's extension, its arguments, and the native options that mean the same
LINES = {
    "reconstruct_fourier": (
        "mrc",
        "--max_resolution 0.500 --padding 2.000 2.000 --sampling 4.000000  --fast",
        "--fast",
    ),
    "reconstruct_fourier_past_nyquist": ("mrc", "--max_resolution 0.800 --padding 2.000 2.000 --sampling 4.000000", ""),
    "validate_overfitting_data": (
        "vol",
        "--max_resolution 0.250 --padding 2 --fast --sampling 4.000000",
        "--max_resolution 0.25 --fast",
    ),
    "validate_overfitting_noise": (
        "vol",
        "--max_resolution 0.250 --padding 2 --sampling 4.000000",
        "--max_resolution 0.25",
    ),
    "swarm_and_heterogeneous": ("vol", "--weight --fast", "--fast"),
    "significant": ("vol", "--fast --weight -v 0", "--fast"),
    "highres_start": ("vol", "--max_resolution 0.3 --sampling 4.000000", "--max_resolution 0.3"),
    "highres_iterations": ("vol", "--weight", ""),
    "ransac": ("vol", "--fast", "--fast"),
    "projmatch": ("vol", "--weight --padding 3 3 --max_resolution 0.4", "--padding 3 3 --max_resolution 0.4"),
    "split_volume": ("vol", "--max_resolution 0.25 -v 0", "--max_resolution 0.25"),
}

MPIRUN = "mpirun --oversubscribe --bind-to none -np"
CUDA = "xmipp_cuda_reconstruct_fourier {} --thr 2 --device"
MPI_CUDA = "`which xmipp_mpi_cuda_reconstruct_fourier` {} --thr 1 -threadsPerGPU 4 -gpusPerNode"
GPU = {"marks": pytest.mark.gpu}
# Without a GPU, the user's extra text "--backend cpu" still takes the CUDA names' options through the parser.
COMMON_LAUNCHES = [
    pytest.param("xmipp_reconstruct_fourier_accel {}", id="accel"),
    pytest.param(f"{MPIRUN} 2 `which xmipp_mpi_reconstruct_fourier_accel` {{}} --mpi_job_size 2", id="mpi_accel"),
    pytest.param(f"CUDA_VISIBLE_DEVICES=2,3, {CUDA} 0 1 --backend cpu", id="cuda_on_cpu"),
    pytest.param(f"CUDA_VISIBLE_DEVICES=0, {CUDA} 0", id="cuda", **GPU),
]
OTHER_LAUNCHES = [
    pytest.param("xmipp_reconstruct_fourier {} --thr 2 1", id="legacy"),
    pytest.param(f"{MPIRUN} 3 `which xmipp_mpi_reconstruct_fourier` {{}}", id="mpi_legacy"),
    pytest.param(f"{MPIRUN} 3 {MPI_CUDA} 2 --mpi_job_size 2 --backend cpu", id="mpi_cuda_on_cpu"),
    pytest.param(f"CUDA_VISIBLE_DEVICES=0, {MPIRUN} 2 {MPI_CUDA} 1", id="mpi_cuda", **GPU),
    pytest.param(f"CUDA_VISIBLE_DEVICES=0 {CUDA} 0 ", id="no_comma", **GPU),
]


@pytest.fixture(scope="module")
def environment(bin_dir, tmp_path_factory):
    home = tmp_path_factory.mktemp("xmipp")
    (home / "bin").mkdir()
    subprocess.run([bin_dir / "recfourier-drop-in", "xmipp", "install", home], check=True, capture_output=True)
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return {**os.environ, **as_root, "PATH": f"{home / 'bin'}:{os.environ['PATH']}"}


@pytest.fixture
def check_line(environment, small_set, reconstruct, tmp_path):
    def check(launch, protocol):
        if "mpirun" in launch and not shutil.which("mpirun"):
            pytest.skip("no mpirun")
        extension, arguments, native = LINES[protocol]
        command = launch.format(f" -i {small_set.xmd}  -o out.{extension} --sym d2 {arguments}")
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        if "-v 0" in arguments:
            assert done.stdout == ""
        expected = reconstruct(small_set.xmd, "--method", "xmipp", "--backend", "cpu", "--sym", "d2", *native.split())
        on_gpu = "cuda" in launch and "--backend cpu" not in launch
        tolerance = (5e-3 if "--fast" in arguments else 2e-4) if on_gpu else 1e-5
        assert phantom.difference(phantom.read_map(tmp_path / f"out.{extension}"), expected) < tolerance

    return check


@pytest.mark.parametrize("protocol", LINES)
@pytest.mark.parametrize("launch", COMMON_LAUNCHES)
@pytest.mark.allow("symmetry")
def test_every_protocol(check_line, launch, protocol):
    check_line(launch, protocol)


@pytest.mark.parametrize("protocol", ["reconstruct_fourier_past_nyquist", "significant"])
@pytest.mark.parametrize("launch", OTHER_LAUNCHES)
@pytest.mark.allow("symmetry")
def test_every_launch(check_line, launch, protocol):
    check_line(launch, protocol)
