"""-i with a job's folder or optimiser file, which relion_refine writes here."""

import shutil
import subprocess

import numpy as np
import pytest

import phantom
from summary import fact

JOB = "Class3D/job002"


def refine(folder, job, options):
    if not shutil.which("relion_refine"):
        pytest.skip("relion_refine is not installed (Debian package relion)")
    (folder / job).mkdir(parents=True)
    line = f"relion_refine --i set.star --o {job}/run --ctf --particle_diameter 80 --dont_check_norm --iter 2 {options}"
    subprocess.run(line.split(), cwd=folder, capture_output=True, check=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    data = phantom.make_set(tmp_path_factory.mktemp("project"), count=60, sym="c3", with_ctf=True, snr=20)
    refine(data.star.parent, JOB, "--ref set_truth.mrc --skip_align --sym C3")
    return data.star.parent


@pytest.fixture
def job(project, tmp_path):
    """A copy under another name, in a copy of the project."""
    shutil.copytree(project, tmp_path / "project")
    return (tmp_path / "project" / JOB).rename(tmp_path / "project/Class3D/my job")


def edit(path, old, new):
    text = " ".join(word for word in path.read_text().split(" ") if word)
    assert old in text
    path.write_text(text.replace(old, new))


def test_a_job_gives_its_particles_and_its_symmetry(job, run, reconstruct):
    table = job / "run_it002_data.star"
    expected = reconstruct(table, "--sym", "c3")
    assert np.array_equal(reconstruct(job), expected)
    assert np.array_equal(reconstruct(job / "run_it002_optimiser.star"), expected)
    assert np.array_equal(reconstruct(job, "--sym", "c1"), reconstruct(table))
    done = run("inspect", "-i", job / "run_it001_optimiser.star")
    assert "run_it001_data.star" in fact(done, "Table")
    assert fact(done, "Symmetry").startswith("c3")
    assert "--sym c3 is taken from" in done.stderr
    for name in ("run_it002_optimiser.star", "run_it002_sampling.star", "run_it002_data.star"):
        assert "would overwrite the input" in run("-i", job, "--save_table", job / name, status=1).stderr


def test_the_latest_particles_are_taken(job, run):
    assert "has not ended" not in run("inspect", "-i", job).stderr
    edit(job / "run_it002_optimiser.star", "_rlnDoAutoRefine 0", "_rlnDoAutoRefine 1")
    for name in ("run_it999_data.star", "run_ct2_it1000_data.star", "run_data.star", "run_ct7_data.star"):
        shutil.copy(job / "run_it002_data.star", job / name)
        done = run("inspect", "-i", job)
        assert name in fact(done, "Table")
        assert fact(done, "Symmetry").startswith("c3")
        assert ("has not ended" in done.stderr) == ("_it" in name)
    shutil.copy(job / "run_data.star", job / "other_data.star")
    assert "several runs of RELION (other, run)" in run("-i", job, status=1).stderr


def test_other_jobs_have_particles_and_no_symmetry(job, run):
    other = job.with_name("job003")
    other.mkdir()
    assert "not that of a RELION job with particles" in run("-i", other, status=1).stderr
    shutil.copy(job / "run_it002_data.star", other / "shiny.star")
    assert fact(run("inspect", "-i", other), "Symmetry").startswith("c1")


def test_a_symmetry_in_doubt_is_asked_for(job, project, run):
    edit(job / "run_it002_sampling.star", "C3", "D2")
    assert "has c3: give --sym" in run("-i", job, project / JOB, status=1).stderr
    (job / "run_it002_sampling.star").unlink()
    assert "is missing or states no symmetry: give --sym" in run("-i", job, status=1).stderr
    run("inspect", "-i", job, "--sym", "c3")
    (job / "run_it002_data.star").unlink()
    assert "which " + str(job) in run("-i", job / "run_it002_optimiser.star", status=1).stderr


def test_flipped_phases_are_taken_from_the_job(job, run):
    edit(job / "run_it002_optimiser.star", "PhaseFlipped 0", "PhaseFlipped 1")
    assert "phases already flipped" in fact(run("inspect", "-i", job), "CTF")


def test_a_2d_classification_is_refused(run, tmp_path):
    phantom.make_set(tmp_path, box=24, count=20, with_ctf=True, snr=1)
    refine(tmp_path, "Class2D/job001", "--skip_align")
    assert "2-D classification" in run("-i", "Class2D/job001", status=1).stderr


def test_a_helix_is_taken_if_the_job_has_only_one(run, tmp_path):
    data = phantom.make_set(tmp_path, count=20, with_ctf=True, snr=1)
    blocks = data.star_blocks()
    blocks["particles"] |= {"rlnHelicalTubeID": 1, "rlnHelicalTrackLengthAngst": 12.0 * np.arange(20)}
    blocks["particles"] |= {"rlnMicrographName": "a.mrc", "rlnAnglePsiFlipRatio": 0.5}
    blocks["particles"] |= {"rlnAngleTiltPrior": data.angles[:, 1], "rlnAnglePsiPrior": data.angles[:, 2]}
    phantom.write_star(data.star, blocks)
    helix = "--ref set_truth.mrc --skip_align --helix --helical_outer_diameter 60 --helical_nr_asu 3"
    for classes in (1, 2):
        refine(tmp_path, f"job{classes}", f"{helix} --helical_twist_initial -30 --helical_rise_initial 5 --K {classes}")
    assert "helix of -30° and 5 Å over 3 units" in fact(run("inspect", "-i", "job1"), "Symmetry")
    assert "helix" not in fact(run("inspect", "-i", "job1", "--sym", "c1"), "Symmetry")
    assert "helix of 20°" in fact(run("inspect", "-i", "job1", "--helix", 20, 5, 3), "Symmetry")
    assert "none is applied: give --helix" in run("inspect", "-i", "job2").stderr
    for name in ("data.star", "model.star"):  # The last files of RELION 3.1's auto-refinement have no optimiser.
        shutil.copy(tmp_path / f"job1/run_it002_{name}", tmp_path / f"job1/run_{name}")
    edit(tmp_path / "job1/run_model.star", "-30.0000", "-31.0000")
    assert "helix of -31°" in fact(run("inspect", "-i", "job1"), "Symmetry")
