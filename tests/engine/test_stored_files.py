"""Saved sums and checkpoints of earlier releases, and what new ones keep of their run."""

import lzma
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import phantom

DATA = Path(__file__).parent / "data"
COMMANDS = {"d3": ["--ctf", "--half_maps", "--sym", "d3"], "helix": ["--ctf", "--helix", 22, 5, 5]}
# Release 1.0.0 had this blob by default, and inserted every copy.
AS_IN_VERSION_1 = ["--blob", 1.5, 0, 9.4, "--backend", "reference"]


@pytest.fixture
def stored_set(tmp_path):
    for name in ("ctf_set.star", "ctf_set.mrcs"):
        shutil.copy(DATA / name, tmp_path)
    os.utime(tmp_path / "ctf_set.mrcs", (0, 0))
    return ["-i", "ctf_set.star", "--backend", "cpu"]


def recorded_options(path):
    with h5py.File(path) as file:
        return file["reconstruction"].attrs["options"]


@pytest.mark.parametrize(("name", "options", "maps"), [("d3", ["--half_maps"], 3), ("helix", [], 1)])
def test_sums_of_version_1_give_their_map(run, stored_set, assert_same_maps, tmp_path, name, options, maps):
    merge = ["merge", DATA / f"{name}_sums_version1.h5", *options, "--backend", "cpu"]
    run(*merge, "--refine", 0, "-o", "unrefined.mrc")
    expected = np.load(DATA / f"{name}_map_version1.npy")
    assert phantom.difference(phantom.read_map(tmp_path / "unrefined.mrc"), expected) < 1e-5
    run(*merge, "-o", "merged.mrc")
    run("-i", "ctf_set.star", *COMMANDS[name], *AS_IN_VERSION_1, "-o", "plain.mrc")
    assert_same_maps("merged", "plain", maps)


@pytest.mark.parametrize(("name", "maps"), [("d3", 3), ("helix", 1)])
def test_checkpoints_of_version_1_resume_with_any_refine(run, stored_set, assert_same_maps, tmp_path, name, maps):
    job = [*stored_set, *COMMANDS[name]]
    for stem, options in [("resumed", []), ("unrefined", ["--refine", 0])]:
        shutil.copy(DATA / f"{name}_checkpoint_version1.h5", tmp_path / "run.ckpt")
        assert "resuming" in run(*job, *options, "--checkpoint", "run.ckpt", "-o", f"{stem}.mrc").stderr
    run("-i", "ctf_set.star", *COMMANDS[name], *AS_IN_VERSION_1, "-o", "plain.mrc")
    assert_same_maps("resumed", "plain", maps)
    expected = np.load(DATA / f"{name}_map_version1.npy")
    assert phantom.difference(phantom.read_map(tmp_path / "unrefined.mrc"), expected) < 1e-5


def test_files_of_version_2_give_their_map(run, stored_set, assert_same_maps, tmp_path):
    unrefined = ["merge", DATA / "d3_sums_version2.h5", "--refine", 0, "--backend", "cpu", "-o", "unrefined.mrc"]
    assert "leave out --refine 0" in run(*unrefined, status=1).stderr
    run(*unrefined, "--allow", "symmetry")
    assert (
        phantom.difference(phantom.read_map(tmp_path / "unrefined.mrc"), np.load(DATA / "d3_map_version2.npy")) < 1e-5
    )
    run("merge", DATA / "d3_sums_version2.h5", "--half_maps", "--backend", "cpu", "-o", "merged.mrc")
    shutil.copy(DATA / "d3_checkpoint_version2.h5", tmp_path / "run.ckpt")
    assert "resuming" in run(*stored_set, *COMMANDS["d3"], "--checkpoint", "run.ckpt", "-o", "resumed.mrc").stderr
    assert_same_maps("resumed", "merged", 3)


def test_sums_of_version_1_add_to_new_ones(run, stored_set, assert_same_maps, tmp_path):
    old, new = (phantom.read_star(tmp_path / "ctf_set.star") for _ in range(2))
    rows = new["particles"]
    rows["rlnAnglePsi"] = np.array(rows["rlnAnglePsi"], float) + 7
    phantom.write_star(tmp_path / "new.star", new)
    old["particles"] = {key: [*column, *rows[key]] for key, column in old["particles"].items()}
    phantom.write_star(tmp_path / "both.star", old)

    def merge_and_plain_run(name, *options):
        halves = ["--half_maps"] if name == "d3" else []
        run("-i", "new.star", *COMMANDS[name], *options, "-o", "new.mrc", "--save_sums", "new.h5")
        run(
            "merge",
            DATA / f"{name}_sums_version1.h5",
            "new.h5",
            *halves,
            "--strict",
            "-o",
            "merged.mrc",
            "--save_sums",
            "total.h5",
        )
        run("-i", "both.star", *COMMANDS[name], *options, "-o", "both.mrc")
        return (phantom.read_map(tmp_path / f"{stem}.mrc") for stem in ("merged", "both", "new"))

    merge_and_plain_run("d3", *AS_IN_VERSION_1)
    assert_same_maps("merged", "both", 3)
    # With today's defaults the old sums are converted. Their blob leaves other aliasing, so the noise differs a little.
    for name in COMMANDS:
        merged, both, new_alone = merge_and_plain_run(name)
        assert phantom.difference(merged, both) < 0.005 < phantom.difference(new_alone, both)
        run("merge", "total.h5", "-o", "again.mrc")
        assert phantom.difference(phantom.read_map(tmp_path / "again.mrc"), merged) < 1e-5


def test_a_merged_map_records_its_symmetry(run, stored_set, tmp_path):
    (tmp_path / "axis.sym").write_text("rot_axis 2 1 1 0\n")
    run(*stored_set, "--sym", "axis.sym", "--save_sums", "new.h5")
    for sums, name in [("new.h5", "axis.sym"), (DATA / "d3_sums_version1.h5", "d3"), (DATA / "sums_version1.h5", "c2")]:
        run("merge", sums, "-o", "merged.h5")
        assert f"--sym {name} " in recorded_options(tmp_path / "merged.h5")


def test_merge_records_weights_and_warns_of_a_mixture(run, small_set, tmp_path):
    table = phantom.write_xmd(tmp_path / "t.xmd", small_set.xmd_columns() | {"weight": 0.5})
    job = ["-i", table, "--datadir", small_set.xmd.parent, "--backend", "cpu"]
    run(*job, "--subset", 1, "--weight", "--save_sums", "a.h5")
    run(*job, "--subset", 2, "--weight", "--save_sums", "b.h5")
    run(*job, "--subset", 2, "--save_sums", "plain.h5")
    run("merge", "a.h5", "b.h5", "-o", "merged.h5", "--strict")
    assert "--weight" in recorded_options(tmp_path / "merged.h5")

    mixed = run("merge", "a.h5", "plain.h5", "-o", "mixed.h5", "--save_sums", "total.h5").stderr
    assert "Warning: in the saved sums, --weight is on in a.h5 but off in plain.h5" in mixed
    assert "--weight is on in a.h5" in run("merge", "total.h5", "-o", "again.h5", "--strict", status=1).stderr


def test_a_checkpoint_with_pending_copies_needs_the_solver(run, stored_set, tmp_path):
    shutil.copy(DATA / "d3_checkpoint_version2.h5", tmp_path / "run.ckpt")
    refusal = run(*stored_set, *COMMANDS["d3"], "--refine", 0, "--checkpoint", "run.ckpt", status=1).stderr
    assert "the checkpoint run.ckpt" in refusal
    assert "leave out --refine 0" in refusal


def test_a_checkpoint_without_the_ctf_resumes_with_no_ctf(run, stored_set, assert_same_maps, tmp_path):
    shutil.copy(DATA / "no_ctf_checkpoint_version2.h5", tmp_path / "run.ckpt")
    job = [*stored_set, "--box", 8]
    assert "Give --no_ctf to resume" in run(*job, "--checkpoint", "run.ckpt", status=1).stderr
    assert "resuming" in run(*job, "--no_ctf", "--checkpoint", "run.ckpt", "-o", "resumed.mrc").stderr
    run(*job, "--no_ctf", "-o", "plain.mrc")
    assert_same_maps("resumed", "plain")


def test_the_warnings_of_an_earlier_release_stop_a_merge(run, stored_set, assert_same_maps, tmp_path):
    merge = ["merge", DATA / "no_ctf_sums_version2.h5", "--backend", "cpu"]
    refusal = run(*merge, "-o", "merged.mrc", status=1).stderr
    assert "give --no_ctf" in refusal
    assert "--allow images" in refusal
    assert not (tmp_path / "merged.mrc").exists()
    run(*stored_set, "--box", 8, "--no_ctf", "-o", "plain.mrc")
    for stem, option in [("accepted", ["--no_ctf"]), ("overruled", ["--allow", "images"])]:
        run(*merge, *option, "-o", f"{stem}.mrc", "--save_sums", "total.h5")
        assert_same_maps(stem, "plain")
    run("merge", "total.h5", "-o", "again.mrc")
    assert "made with the CTF" in run("merge", DATA / "d3_sums_version2.h5", "--no_ctf", status=2).stderr


def test_earlier_sums_with_symmetry_and_little_padding_are_refused(run):
    merge = ["merge", DATA / "d3_padding_sums_version2.h5", "-o", "merged.mrc"]
    assert "--padding" in run(*merge, status=1).stderr
    run(*merge, "--allow", "symmetry")


def test_sums_of_every_sample_add_to_those_of_the_checkerboard(run, tmp_path):
    """Only a box above 26 has frequencies at which every second sample is left out."""
    (tmp_path / "old.h5").write_bytes(lzma.decompress((DATA / "box32_sums_version2.h5.xz").read_bytes()))
    data = phantom.make_set(tmp_path, box=32, count=8, sym="d15", snr=2)
    for name, rows in (("first", slice(4)), ("second", slice(4, 8))):
        table = phantom.write_xmd(tmp_path / f"{name}.xmd", phantom.take_rows(data.xmd_columns(), rows))
        run("-i", table, "--sym", "d15", "--backend", "cpu", "--save_sums", f"{name}.h5")
    maps = {}
    for name, parts in {"mixed": ["old.h5", "second.h5"], "new": ["first.h5", "second.h5"], "half": ["old.h5"]}.items():
        run("merge", *parts, "--backend", "cpu", "-o", f"{name}.mrc")
        maps[name] = phantom.read_map(tmp_path / f"{name}.mrc")
    # The two rules keep slightly different noise. Either part's weight being off by a tenth would show.
    assert phantom.error(maps["mixed"], maps["new"]) < 0.05 * phantom.error(maps["half"], maps["new"])
