"""Ranks under Open MPI, and runs that only look as if they had been launched."""

import ctypes.util
import os
import pty
import shlex
import subprocess
import sys

import numpy as np
import pytest

import microscope
import phantom


@pytest.mark.allow("symmetry")
def test_ranks_give_the_maps_of_one_process_and_one_of_them_speaks(
    run, mpirun, noisy_set, fast_backend, assert_same_maps
):
    job = ["-i", noisy_set.star, "--backend", fast_backend, "--ctf", "--regularize", "--class", "all", "--sym", "d2"]
    alone = run(*job, "-o", "alone.mrc")
    shared = mpirun(3, *job, "-o", "shared.mrc", "--save_sums", "sums.h5", "--report", "report.html")
    assert "3 MPI ranks" in shared.stderr
    assert shared.stdout.count("Resolution") == alone.stdout.count("Resolution") == 3
    assert_same_maps("shared", "alone", 9)
    mpirun(2, "merge", "sums.h5", "--regularize", "--class", "all", "--backend", fast_backend, "-o", "merged.mrc")
    assert_same_maps("merged", "alone", 9)


@pytest.mark.parametrize("option", ["--audit", "--reweight"])
def test_ranks_give_the_audit_of_one_process(run, mpirun, noisy_set, fast_backend, assert_same_audit, option):
    job = ["-i", noisy_set.star, "--backend", fast_backend, "--class", "all", option]
    run(*job, "-o", "alone.mrc")
    assert mpirun(3, *job, "-o", "shared.mrc").stdout.count("Audit:") == 1
    assert_same_audit("shared", "alone")


def test_one_rank_subtracts(run, mpirun, noisy_set, tmp_path):
    mask = phantom.write_mrc(tmp_path / "mask.mrc", 0 * noisy_set.truth + 0.5, noisy_set.pixel, is_volume=True)
    job = ["subtract", "-i", noisy_set.star, "--keep", mask, "--backend", "cpu", "--thr", 1]
    run(*job, "-o", "alone")
    assert mpirun(2, *job, "-o", "shared").stdout.count("Wrote shared.mrcs") == 1
    assert (tmp_path / "shared.mrcs").read_bytes() == (tmp_path / "alone.mrcs").read_bytes()


def test_ranks_work_in_slabs(run, mpirun, noisy_set, assert_same_maps):
    job = ["-i", noisy_set.star, "--backend", "cpu", "--thr", 1, "--padding", 2, 3]
    run(*job, "-o", "alone.mrc")
    assert "in slabs of" in mpirun(2, *job, "-o", "shared.mrc", "--max_memory", "3M").stderr
    assert_same_maps("shared", "alone")


@pytest.mark.parametrize(
    ("name", "ranks", "options"),
    [
        ("reconstruct_fourier", 2, ["--mpi_job_size", 2]),
        ("reconstruct_fourier_accel", 3, ["--mpi_job_size", -1]),
        ("cuda_reconstruct_fourier", 3, ["--thr", 4, "-gpusPerNode", 2, "-threadsPerGPU", 4]),
        pytest.param("cuda_reconstruct_fourier", 2, ["-gpusPerNode", 1, "-threadsPerGPU", 4], marks=pytest.mark.gpu),
        pytest.param("cuda_reconstruct_fourier", 3, ["-gpusPerNode", 2, "-threadsPerGPU", 4], marks=pytest.mark.gpu),
    ],
)
def test_xmipps_names_as_scipion_calls_them(run, mpirun, noisy_set, assert_same_maps, name, ranks, options):
    job = ["-i", noisy_set.xmd, "--sym", "c2", "--max_resolution", 0.5, "--padding", 2, "--sampling", 4, "--fast"]
    visible = {"CUDA_VISIBLE_DEVICES": "0,"}
    run(*job, "-o", "alone.mrc", name=f"xmipp_{name}", env=visible)
    mpirun(ranks, *job, "-o", "shared.mrc", *options, name=f"xmipp_mpi_{name}", env=visible)
    assert_same_maps("shared", "alone")


def test_a_fault_on_one_rank_ends_the_job_with_its_message(mpirun, small_set, tmp_path):
    images = small_set.images.copy()
    images[-1, 3, 3] = np.nan  # The last batch goes to the last rank.
    phantom.write_mrc(tmp_path / "set.mrcs", images)
    phantom.write_xmd(tmp_path / "set.xmd", small_set.xmd_columns())
    (tmp_path / "map.mrc").write_text("The earlier map.")
    errors = mpirun(2, "-i", "set.xmd", "-o", "map.mrc", "--backend", "cpu", status=1).stderr
    assert "rank 1: " in errors
    assert "image 200 of" in errors
    assert (tmp_path / "map.mrc").read_text() == "The earlier map."
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(("options", "status"), [(["-i", "absent.xmd"], 1), (["-i", "a.xmd", "--sym", "absent"], 2)])
def test_a_fault_on_every_rank_is_told_once(mpirun, options, status):
    assert mpirun(3, *options, status=status).stderr.count("error:") == 1


def test_ranks_with_different_input_are_refused(mpirun, program, small_set, noisy_set):
    # Through a shell, because Open MPI 5.0.7's mpirun crashes on `PROGRAM : PROGRAM` with this launcher's options.
    script = 'shift "$OMPI_COMM_WORLD_RANK"; exec "$0" -i "$1" -o map.mrc'
    done = mpirun.launch("-np", 2, "sh", "-c", script, program, small_set.xmd, noisy_set.xmd, status=1)
    assert "different particles or options" in done.stderr


def test_a_wrapper_script_passes_the_ranks_on(mpirun, program, small_set):
    command = shlex.join([str(program), "-i", str(small_set.xmd), "-o", "map.mrc", "--backend", "cpu"])
    assert "2 MPI ranks" in mpirun.launch("-np", 2, "sh", "-c", f"{command}; true").stderr


@pytest.mark.parametrize("option", ["-o", "--output"])
def test_ranks_with_outputs_of_their_own_do_separate_jobs(run, mpirun, program, small_set, assert_same_maps, option):
    command = shlex.join([str(program), "-i", str(small_set.xmd), "--backend", "cpu"])
    mpirun.launch(
        "-np", 2, "sh", "-c", f"{command} --subset $((OMPI_COMM_WORLD_RANK + 1)) {option} r$OMPI_COMM_WORLD_RANK.mrc"
    )
    run("-i", small_set.xmd, "--backend", "cpu", "--subset", 2, "-o", "alone.mrc")
    assert_same_maps("r1", "alone")


def test_a_program_that_an_mpi_program_starts_runs_alone(run, mpirun, program, small_set, assert_same_maps):
    job = ["-i", str(small_set.xmd), "--backend", "cpu"]
    host = f"""
import ctypes, os, sys
mpi = ctypes.CDLL({ctypes.util.find_library("mpi")!r}, ctypes.RTLD_GLOBAL)
mpi.MPI_Init(None, None)
status = os.system(sys.argv[1]) if os.environ["OMPI_COMM_WORLD_RANK"] == "1" else 0
mpi.MPI_Finalize()
sys.exit(status != 0)
"""
    mpirun.launch("-np", 2, sys.executable, "-c", host, shlex.join([str(program), *job, "-o", "child.mrc"]))
    run(*job, "-o", "alone.mrc")
    assert_same_maps("child", "alone")


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"},
        {"SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"},
        {"OMPI_COMM_WORLD_SIZE": "4", "RECFOURIER_MPI": "off"},
        {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1"},
    ],
    ids=["plain", "batch_script", "one_task", "off", "srun_pty"],
)
def test_a_run_on_its_own_does_not_load_mpi(run, small_set, environment):
    loaded = run(
        "-i", small_set.xmd, "-o", "map.mrc", "--backend", "cpu", env={"LD_DEBUG": "libs", **environment}
    ).stderr
    assert "libfftw3" in loaded
    assert "libmpi" not in loaded


def test_the_shell_of_srun_pty_runs_alone_where_pmix_is_the_default(program, small_set, tmp_path):
    slurm = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1", "PMIX_RANK": "0"}
    command = ["sh", "-c", 'LD_DEBUG=libs "$0" -i "$1" --backend cpu && true', program, small_set.xmd]
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        done = subprocess.run(
            command, stdin=terminal, capture_output=True, cwd=tmp_path, env=os.environ | slurm, timeout=30, check=True
        )
    assert b"libfftw3" in done.stderr
    assert b"libmpi" not in done.stderr


def test_tasks_that_cannot_meet_are_refused_and_not_run_many_times(run, small_set, built_with_mpi, tmp_path):
    cases = [({"SLURM_STEP_NUM_TASKS": "4"}, "--mpi=pmix")]
    cases.append(({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "1", "SLURM_PTY_PORT": "1"}, "--mpi=pmix"))
    if not built_with_mpi:
        cases.append(({"OMPI_COMM_WORLD_SIZE": "4"}, "built without MPI"))
    for environment, cause in cases:
        refusal = run("-i", small_set.xmd, "-o", "map.mrc", env=environment, status=1).stderr
        assert "one of 4 ranks" in refusal
        assert cause in refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("ranks", "words", "status", "mark"),
    [(1, [], 0, "SUCCESS"), (3, [], 0, "SUCCESS"), (2, ["--class", 9], 1, "FAILURE"), (2, [], 2, "ABORTED")],
)
def test_relions_name_takes_any_number_of_ranks(mpirun, run, noisy_set, tmp_path, ranks, words, status, mark):
    (tmp_path / "bin").mkdir()
    run("relion", "install", tmp_path, name="recfourier-drop-in")
    if mark == "ABORTED":
        (tmp_path / "RELION_JOB_ABORT_NOW").touch()
    line = ["--i", noisy_set.star, "--ctf", "--newbox", 20, "--random", 300, *words]
    mpirun.launch("-np", ranks, "bin/relion_reconstruct_mpi", *line, "--pipeline_control", "./", status=status)
    assert [path.name for path in tmp_path.glob("RELION_JOB_*")] == [f"RELION_JOB_EXIT_{mark}"]
    if status == 0:
        run("relion", *line, "--o", "alone.mrc")
        assert phantom.difference(*(phantom.read_map(tmp_path / name) for name in ("relion.mrc", "alone.mrc"))) < 1e-5


def test_the_writers_trial_stops_every_rank(mpirun, noisy_set, tmp_path):
    done = mpirun(2, "-i", noisy_set.star, "--sym", "c2", "-o", "map.mrc", status=1)
    assert done.stderr.count("do not have the symmetry") == 1
    assert not (tmp_path / "map.mrc").exists()


def test_every_rank_takes_the_sign_that_the_writer_chose(run, mpirun, assert_same_maps, tmp_path):
    experiment = microscope.simulate(tmp_path, [microscope.Group(beam_tilt_mrad=(2.0, -1.5))])
    experiment.optics["rlnBeamTiltX"], experiment.optics["rlnBeamTiltY"] = -2.0, 1.5
    mpirun(2, "-i", experiment.table(), "--odd_aberrations", "auto", "-o", "shared.mrc")
    run("-i", experiment.table(), "--odd_aberrations", "reversed", "-o", "alone.mrc")
    assert_same_maps("shared", "alone")
