"""The project command: its files, its options and what it refuses."""

import resource
import shutil
import subprocess

import numpy as np
import pytest

import phantom


@pytest.fixture
def project(run, tmp_path, small_ctf_set):
    """project(*options) returns the stack, by default for the set with CTFs."""

    def stack(*options, table=small_ctf_set.star, volume=small_ctf_set.truth_file):
        run("project", volume, "-i", table, "-o", "out", *options)
        return phantom.read_map(tmp_path / "out.mrcs")

    return stack


@pytest.fixture
def refusal(run, tmp_path, small_ctf_set):
    """refusal(*options) returns the message, and asserts that no file has changed."""

    def message(*options, table=small_ctf_set.star, volume=small_ctf_set.truth_file, status=1, **keywords):
        def files():
            return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

        (tmp_path / "out.star").write_text("earlier")
        before = files()
        output = [] if "-o" in options else ["-o", "out"]
        done = run("project", volume, "-i", table, *output, *options, status=status, **keywords)
        assert files() == before
        return done.stderr

    return message


def test_the_table_needs_no_images_or_names_or_sizes(project, small_ctf_set, tmp_path):
    expected = project()
    assert np.array_equal(project(table=shutil.copy(small_ctf_set.star, tmp_path / "away.star")), expected)
    blocks = small_ctf_set.star_blocks()
    del blocks["particles"]["rlnImageName"], blocks["optics"]["rlnImageSize"], blocks["optics"]["rlnImagePixelSize"]
    assert phantom.difference(project(table=phantom.write_star(tmp_path / "poses.star", blocks)), expected) < 1e-5
    columns = small_ctf_set.xmd_columns()
    del columns["image"]
    assert phantom.difference(project(table=phantom.write_xmd(tmp_path / "poses.xmd", columns)), expected) < 1e-5
    assert phantom.read_voxel_size(tmp_path / "out.mrcs") == small_ctf_set.pixel


def test_one_view_is_the_sum_along_z(project, small_ctf_set, tmp_path):
    poses = {"rlnAngleRot": 0.0, "rlnAngleTilt": 0.0, "rlnAnglePsi": 0.0}
    (image,) = project(table=phantom.write_star(tmp_path / "top.star", {"particles": poses}))
    assert phantom.difference(image, small_ctf_set.truth.sum(axis=0)) < 0.005


@pytest.mark.parametrize("options", [[], ["--no_ctf"], ["--float16"]])
def test_the_files_give_the_map_back(project, reconstruct, small_ctf_set, tmp_path, options):
    project(*options)
    rows = phantom.read_star(tmp_path / "out.star")["particles"]
    assert ("rlnDefocusU" in rows) != ("--no_ctf" in options)
    assert rows["rlnRandomSubset"] == phantom.read_star(small_ctf_set.star)["particles"]["rlnRandomSubset"]
    assert np.fromfile(tmp_path / "out.mrcs", "<i4", 4)[3] == (12 if "--float16" in options else 2)
    assert phantom.error(reconstruct(tmp_path / "out.star"), small_ctf_set.truth) < 0.01


def test_relion_reads_the_files_and_projects_alike(project, relion, small_ctf_set, tmp_path):
    ours = project()
    assert phantom.error(relion(tmp_path / "out.star", "--ctf"), small_ctf_set.truth, fit=True) < 0.05
    command = ["relion_project", "--i", small_ctf_set.truth_file, "--ang", "out.star", "--o", "theirs", "--ctf"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    theirs = phantom.read_map(tmp_path / "theirs.mrcs")
    assert phantom.difference(ours, small_ctf_set.images) < phantom.difference(theirs, small_ctf_set.images) / 5
    assert phantom.difference(theirs, ours) < 0.1


def test_noise_is_white_and_follows_only_its_seed(project):
    clean = project()
    noise = project("--noise", 3, "--thr", 1) - clean
    assert noise.std() == pytest.approx(3, rel=0.01)
    assert abs(noise.mean()) < 0.05
    for axis in range(3):
        assert abs(np.mean(noise * np.roll(noise, 1, axis))) < 0.02 * noise.var()
    assert np.array_equal(project("--noise", 3, "--thr", 3) - clean, noise)
    assert abs(np.mean((project("--noise", 3, "--seed", 2) - clean) * noise)) < 0.02 * noise.var()


def test_options_that_change_the_images(project, small_ctf_set):
    plain = project()
    assert np.array_equal(project("--invert_contrast"), -plain)
    assert np.array_equal(project("--select", "rlnRandomSubset=2"), plain[1::2])
    assert 1e-4 < phantom.difference(project("--padding", 1, 2), plain) < 0.1
    assert 0.05 < phantom.difference(project("--max_resolution", 0.15), plain) < 0.9


def test_the_cross_check(run, small_ctf_set, fast_backend):
    job = ["project", small_ctf_set.truth_file, "-i", small_ctf_set.star, "-o", "out", "--backend", fast_backend]
    said = run(*job, "--cross_check").stdout
    assert 0 < float(said.split(f"Cross-check passed: {fast_backend} and reference differ by ")[1].split()[0]) < 1e-5


def test_a_map_of_another_box_or_voxel_is_refused_by_name(refusal, project, small_ctf_set, tmp_path):
    phantom.write_mrc(tmp_path / "small.mrc", small_ctf_set.truth[2:-2, 2:-2, 2:-2], 4.0, is_volume=True)
    phantom.write_mrc(tmp_path / "fine.mrc", small_ctf_set.truth, 3.9, is_volume=True)
    for table in (small_ctf_set.star, small_ctf_set.xmd):  # The second has its sizes from its stack.
        assert "small.mrc has a box of 20" in refusal(volume="small.mrc", table=table)
        assert "fine.mrc has voxels of 3.9 Å" in refusal(volume="fine.mrc", table=table)
    assert np.array_equal(project("--voxel_size", 4, volume="fine.mrc"), project())


def test_no_input_is_replaced(refusal, small_ctf_set, tmp_path):
    shutil.copy(small_ctf_set.stack, tmp_path)
    shutil.copy(small_ctf_set.star, tmp_path / "table.star")
    shutil.copy(small_ctf_set.truth_file, tmp_path / "map.mrcs")
    assert "table.star" in refusal("-o", "table", table="table.star")
    assert small_ctf_set.stack.name in refusal("-o", small_ctf_set.stack.stem, table="table.star")
    assert "map.mrcs" in refusal("-o", "map", volume="map.mrcs")


def test_values_that_no_file_can_hold(refusal, run, small_ctf_set, tmp_path):
    for name, factor in (("loud", 1e5), ("faint", 1e-7), ("broken", np.nan)):
        phantom.write_mrc(tmp_path / f"{name}.mrc", factor * small_ctf_set.truth, 4.0, is_volume=True)
    assert "float16 cannot hold" in refusal("--float16", volume="loud.mrc")
    assert "float16 loses its digits" in refusal("--float16", "--strict", volume="faint.mrc")
    assert "broken.mrc holds NaN" in refusal(volume="broken.mrc")


def test_too_little_memory_or_disk(refusal, backend):
    assert "a map of box 24 takes" in refusal("--max_memory", "100K", "--backend", backend)
    assert "out.mrcs" in refusal(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))


@pytest.mark.gpu
def test_a_map_that_does_not_fit_the_gpu_takes_the_cpu(run, project, small_ctf_set, tmp_path):
    job = ["project", small_ctf_set.truth_file, "-i", small_ctf_set.star, "-o", "moved", "--thr", 2]
    assert "so the CPU is used" in run(*job, "--max_memory", "5M").stderr
    assert np.array_equal(phantom.read_map(tmp_path / "moved.mrcs"), project("--backend", "cpu"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--sym", "c2"], "--sym"),
        (["--useCTF"], "--useCTF"),
        (["--noise", "-1"], "--noise must be"),
        (["--noise"], "--noise"),
        (["--noise", "1", "--noise", "2"], "twice"),
        (["--seed", "3"], "--seed needs --noise"),
        (["--device", "0", "1"], "one GPU"),
        (["--ewald", "auto"], "auto"),
        (["-o", "folder/"], "-o PREFIX"),
    ],
)
def test_wrong_usage(refusal, options, said):
    assert said in refusal(*options, status=2)
