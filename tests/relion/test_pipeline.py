"""RELION's pipeline: its marks, its request to abort, External jobs, and the real relion_pipeliner."""

import os
import shlex
import shutil
import signal
import subprocess

import numpy as np
import pytest

import phantom


def marks(folder):
    return sorted(path.name.split("RELION_JOB_")[1] for path in folder.glob("*RELION_JOB_*"))


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("noisy"), box=32, count=500, with_ctf=True, snr=0.5)


@pytest.mark.parametrize(
    ("words", "status", "mark"),
    [([], 0, "EXIT_SUCCESS"), (["--class", 9], 1, "EXIT_FAILURE"), (["--pad", "x"], 1, "EXIT_FAILURE")],
)
def test_the_end_is_marked(data, run, tmp_path, words, status, mark):
    run("relion", "--i", data.star, *words, "--pipeline_control", "job_", status=status)
    assert (tmp_path / f"job_RELION_JOB_{mark}").read_bytes() == b""
    assert marks(tmp_path) == [mark]
    assert (tmp_path / "relion.mrc").exists() == (status == 0)


def test_a_mark_that_cannot_be_made_has_status_13(data, run):
    assert "absent/RELION_JOB" in run("relion", "--i", data.star, "--pipeline_control", "absent/", status=13).stderr


@pytest.mark.parametrize(("how", "status", "mark"), [("file", 2, "EXIT_ABORTED"), ("signal", -15, "EXIT_FAILURE")])
def test_a_running_job_stops(data, program, tmp_path, how, status, mark):
    blocks = data.star_blocks()
    blocks["particles"] = phantom.take_rows(blocks["particles"], np.tile(np.arange(300), 100))
    phantom.write_star(tmp_path / "long.star", blocks)
    line = f"relion --i long.star --img {data.stack.parent} --ewald --backend reference --pipeline_control ./"
    with subprocess.Popen([program, *line.split()], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
        assert any(told.startswith("Backend") for told in job.stderr)
        (tmp_path / "RELION_JOB_ABORT_NOW").touch() if how == "file" else job.send_signal(signal.SIGTERM)
        assert job.wait(120) == status
    assert {path.name for path in tmp_path.iterdir()} == {"long.star", f"RELION_JOB_{mark}"}


def nodes(folder):
    columns = phantom.read_star(folder / "RELION_OUTPUT_NODES.star")["output_nodes"]
    return {name: rest for name, *rest in zip(*columns.values(), strict=True)}


@pytest.mark.parametrize("command", [["relion"], []])
def test_an_external_job_validates_with_its_mask(noisy, run, tmp_path, command):
    phantom.write_mrc(tmp_path / "mask.mrc", np.clip((15 - phantom.radii(32)) / 5, 0, 1), noisy.pixel, is_volume=True)
    inputs = ["--in_parts", noisy.star, "--in_3dref", "unused.mrc", "--in_mask", "mask.mrc"]
    done = run(*command, "--o", "External/job7/", *inputs, "--b_factor", -50, "--local_resolution", "--j", 2)
    run(noisy.star, "-o", "own.mrc", "--ctf", "--mask", "mask.mrc", "--b_factor", -50)
    folder = tmp_path / "External/job7"
    assert marks(folder) == ["EXIT_SUCCESS"]
    assert "Notice: --in_3dref has no effect" in done.stderr
    for end in ("", "_half2", "_sharp"):
        assert np.array_equal(*(phantom.read_map(f"{stem}{end}.mrc") for stem in (folder / "map", tmp_path / "own")))
    assert nodes(folder) == {
        "External/job7/map.mrc": ["6", "DensityMap.mrc"],
        "External/job7/map_half1.mrc": ["10", "DensityMap.mrc.halfmap"],
        "External/job7/map_mask.mrc": ["7", "Mask3D.mrc"],
        "External/job7/map_sharp.mrc": ["6", "DensityMap.mrc"],
        "External/job7/map_locres.mrc": ["12", "Image3D.mrc.relion.localresmap"],
        "External/job7/map_locfilt.mrc": ["6", "DensityMap.mrc"],
        "External/job7/postprocess.star": ["14", "ProcessData.star.relion.postprocess"],
    }
    assert [file.name for file in folder.glob("*postprocess*")] == ["postprocess.star"]


@pytest.mark.parametrize("folder", ["my job/", "#job/", "_job/", "'it's/", '"a" b/'])
def test_the_nodes_paths_stay_whole(noisy, run, tmp_path, folder):
    run("relion", "--o", folder, "--in_parts", noisy.star)
    rows = (tmp_path / folder / "RELION_OUTPUT_NODES.star").read_text().splitlines()[6:]
    names = [shlex.split(row, comments=True)[0] for row in rows]
    assert len(names) == 5
    assert all(row[0] in "'\"" for row in rows)
    assert all((tmp_path / name).is_file() for name in names)


def test_an_earlier_runs_mark_is_cleared(noisy, run, tmp_path):
    for words, status, mark in (([], 0, "SUCCESS"), (["--class", 9], 1, "FAILURE"), (["--no_ctf"], 0, "SUCCESS")):
        run("relion", "--o", "job/", "--in_parts", noisy.star, *words, status=status)
        assert marks(tmp_path / "job") == [f"EXIT_{mark}"]


def test_j_is_the_number_of_threads(data, run):
    told = run("relion", "--i", data.star, "--j", 3, "--backend", "cpu").stderr
    assert "cpu, 3 threads" in told
    assert "--j" not in told


@pytest.mark.gpu
def test_an_external_job_takes_the_gpu_unasked(noisy, run, tmp_path):
    assert "gpu 0" in run("relion", "--o", "job/", "--in_parts", noisy.star, "--j", 2).stderr
    run(noisy.star, "-o", "cpu.mrc", "--ctf", "--validate", "--backend", "cpu")
    assert marks(tmp_path / "job") == ["EXIT_SUCCESS"]
    assert phantom.difference(*(phantom.read_map(tmp_path / name) for name in ("job/map.mrc", "cpu.mrc"))) < 1e-3


def test_an_external_job_without_particles_fails_with_a_mark(run, tmp_path):
    assert "no input particles" in run("relion", "--o", "job/", "--j", 1, status=1).stderr
    assert marks(tmp_path / "job") == ["EXIT_FAILURE"]


FINISHED, FAILED, ABORTED = "2", "3", "4"


@pytest.mark.parametrize(
    ("executable", "option", "state"),
    [
        ("reconstruct-fourier relion", ("sym", "c1"), FINISHED),
        ("relion_reconstruct", ("newbox", "28"), FINISHED),
        ("reconstruct-fourier relion", ("subtract", "x.mrc"), FAILED),
        ("touch External/job001/RELION_JOB_ABORT_NOW; reconstruct-fourier relion", ("sym", "c1"), ABORTED),
    ],
)
def test_the_real_pipeliner_runs_the_job(noisy, run, bin_dir, tmp_path, executable, option, state):
    if not shutil.which("relion_pipeliner"):
        pytest.skip("relion_pipeliner is not installed (Debian package relion)")
    (tmp_path / "names/bin").mkdir(parents=True)
    run("relion", "install", "names", name="recfourier-drop-in")
    for path in (noisy.star, noisy.stack):
        shutil.copy(path, tmp_path)
    (tmp_path / "default_pipeline.star").write_text("data_pipeline_general\n_rlnPipeLineJobCounter 1\n")
    form = {"fn_exe": executable, "in_part": noisy.star.name, "param1_label": option[0], "param1_value": option[1]}
    (tmp_path / "job.star").write_text(
        "data_job\n_rlnJobType 99\n_rlnJobIsContinue 0\n\n"
        "data_joboptions_values\nloop_\n_rlnJobOptionVariable\n_rlnJobOptionValue\nnr_threads 2\n"
        + "".join(f'{name} "{value}"\n' for name, value in form.items())
    )
    env = os.environ | {"PATH": os.pathsep.join([str(tmp_path / "names/bin"), str(bin_dir), os.environ["PATH"]])}
    for words in ("--addJobFromStar job.star", "--RunJobs External/job001/ --schedule now --sec_wait_after 1"):
        subprocess.run(["relion_pipeliner", *words.split()], cwd=tmp_path, env=env, timeout=120, check=False)
    pipeline = phantom.read_star(tmp_path / "default_pipeline.star")
    assert pipeline["pipeline_processes"]["rlnPipeLineProcessStatus"] == [state]
    if state == FINISHED:
        made = pipeline["pipeline_output_edges"]["rlnPipeLineEdgeToNode"]
        assert set(made) == set(nodes(tmp_path / "External/job001"))
        assert len(made) == 5
        assert all((tmp_path / name).exists() for name in made)
