"""--save_sums and merge."""

import resource
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import phantom

DATA = Path(__file__).parent / "data"


@pytest.fixture
def save(run, noisy_set, tmp_path):
    """save(name, rows, *options) saves the sums of some rows of the noisy set, and returns the file's name."""

    def save_sums(name, rows, *options):
        blocks = phantom.read_star(noisy_set.star)
        blocks["particles"] = {label: column[rows] for label, column in blocks["particles"].items()}
        table = phantom.write_star(tmp_path / f"{name}.star", blocks)
        backend = [] if "--backend" in options else ["--backend", "cpu"]
        job = ["-i", table, "--datadir", noisy_set.star.parent, *backend, *options]
        run(*job, "-o", f"{name}.mrc", "--save_sums", f"{name}.h5")
        return f"{name}.h5"

    return save_sums


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--ctf", "--sym", "o", "--invert_contrast", "--box", 20],
        ["--method", "xmipp", "--fast", "--useCTF", "--padding", 1.5, 1.5, "--sym", "c3"],
        ["--helix", 30, 5, 3, "--sym", "c2", "--ewald", "positive", "--max_resolution", 0.3],
    ],
    ids=["plain", "ctf", "xmipp", "helix"],
)
@pytest.mark.allow("symmetry")
def test_merged_parts_equal_one_run(run, save, fast_backend, assert_same_maps, tmp_path, options):
    options = ["--backend", fast_backend, *options]
    save("whole", slice(300), *options)
    parts = [save("a", slice(1), *options), save("b", slice(1, 100), *options), save("c", slice(100, 300), *options)]
    run("merge", *parts, "-o", "merged.mrc", "--backend", fast_backend)
    assert_same_maps("merged", "whole")
    assert phantom.read_voxel_size(tmp_path / "merged.mrc") == phantom.read_voxel_size(tmp_path / "whole.mrc")


@pytest.mark.parametrize(
    ("options", "maps"),
    [
        (["--refine", 0], 1),
        (["--regularize"], 3),
        (["--class", "all", "--half_maps"], 9),
        (["--class", 2, "--subset", 1], 1),
    ],
    ids=["everything", "regularized", "classes", "one_half_of_one_class"],
)
def test_halves_and_classes_are_kept_for_the_merge(run, save, noisy_set, assert_same_maps, options, maps):
    kept = ["--ctf", "--half_maps", "--class", "all"]
    parts = [save("a", slice(250), *kept), save("b", slice(250, 600), *kept)]
    run("-i", noisy_set.star, "--ctf", *options, "--backend", "cpu", "-o", "whole.mrc")
    run("merge", *parts, *options, "--backend", "cpu", "-o", "merged.mrc")
    assert_same_maps("merged", "whole", maps)


def test_a_running_total_takes_each_new_part_once(run, save, assert_same_maps):
    save("whole", slice(600))
    hours = [save(f"hour{i}", slice(200 * i, 200 * i + 200)) for i in range(3)]
    run("merge", *hours[:2], "-o", "early.mrc", "--save_sums", "total.h5")
    run("merge", "total.h5", hours[2], "-o", "late.mrc", "--backend", "cpu")
    assert_same_maps("late", "whole")
    for twice in ([hours[0], hours[0]], ["total.h5", hours[1]], ["whole.h5", hours[2]]):
        assert "counted twice" in run("merge", *twice, "-o", "wrong.mrc", status=1).stderr


def test_more_files_than_can_be_open_at_once(run, save, assert_same_maps):
    options = ["--box", 8]
    save("whole", slice(600), *options)
    parts = [save(f"part{i}", slice(i, 600, 20), *options) for i in range(20)]
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))  # noqa: E731
    run("merge", *parts, "-o", "merged.mrc", "--backend", "cpu", preexec_fn=limit)
    assert_same_maps("merged", "whole")


def test_the_file_holds_the_methods_own_sums_whatever_the_backend(save, fast_backend, tmp_path):
    sums = []
    for backend in ("reference", fast_backend):
        with h5py.File(tmp_path / save(backend, slice(20), "--backend", backend)) as file:
            assert file.attrs["format_version"] == 2
            assert list(file["particles"]) == [20]
            sums.append(file["sums"][()])
    assert sums[0].shape == (48, 48, 25, 3)
    assert phantom.difference(sums[1], sums[0]) < 2e-4


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--sym", "c2"], "--sym"),
        (["--padding", 1.5, 1.5], "--padding is 2 2 in a.h5 but 1.5 1.5 in b.h5"),
        (["--method", "xmipp"], "--method"),
        (["--blob", 1.9, 0, 15], "--blob"),
        (["--max_resolution", 0.4], "--max_resolution"),
        (["--box", 20], "--box"),
        (["--sampling", 4.01], "pixel size"),
        (["--no_ctf"], "--ctf in a.h5 but off (--no_ctf) in b.h5"),
        (["--ctf", "--only_flip_phases"], "--only_flip_phases"),
        (["--ctf", "--ctf_intact_first_peak"], "--ctf_intact_first_peak"),
        (["--fast"], "--fast"),
        (["--invert_contrast"], "--invert_contrast"),
        (["--helix", 30, 5, 3], "--helix"),
    ],
)
def test_different_parameters_are_refused_by_name(run, save, tmp_path, options, named):
    parts = [save("a", slice(10)), save("b", slice(10, 20), *options)]
    assert named in run("merge", *parts, "-o", "merged.mrc", status=1).stderr
    assert not (tmp_path / "merged.mrc").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--half_maps"], "halves"), (["--subset", 2], "halves"), (["--class", "all"], "classes")],
)
def test_what_was_not_kept_apart_cannot_be_selected(run, save, options, cause):
    refusal = run("merge", save("a", slice(10)), "-o", "merged.mrc", *options, status=1).stderr
    assert f"a.h5 does not keep the {cause} apart" in refusal


def test_damaged_and_foreign_files_are_refused(run, save, noisy_set, tmp_path):
    good = tmp_path / save("good", slice(20))

    def refusal(name):
        message = run("merge", name, "-o", "merged.mrc", "--backend", "cpu", status=1).stderr
        assert name in message
        assert not (tmp_path / "merged.mrc").exists()
        return message

    def edited(name):
        return h5py.File(shutil.copy(good, tmp_path / name), "r+")

    with edited("newer.h5") as file:
        file.attrs["format_version"] = 3
    assert "newer release" in refusal("newer.h5")
    with edited("changed.h5") as file:
        file["sums"][24, 24, 3, 0] *= -1
    assert "checksum" in refusal("changed.h5")
    with edited("resized.h5") as file:
        file["parameters"].attrs["box"] = "20"
    assert "damaged" in refusal("resized.h5")
    (tmp_path / "short.h5").write_bytes(good.read_bytes()[:200_000])
    refusal("short.h5")
    run("-i", noisy_set.star, "-o", "map.h5", "--backend", "cpu")
    assert "not a file from --save_sums" in refusal("map.h5")
    refusal("good.star")
    refusal("absent.h5")


def test_sums_of_format_version_1_still_open(run, tmp_path):
    run("merge", DATA / "sums_version1.h5", "--refine", 0, "-o", "merged.mrc")
    expected = np.load(DATA / "c2_map_version1.npy")
    assert phantom.difference(phantom.read_map(tmp_path / "merged.mrc"), expected) < 1e-4


def test_a_class_that_lacks_the_half_gets_no_map(run, noisy_set, assert_same_maps, tmp_path):
    blocks = phantom.read_star(noisy_set.star)
    rows = blocks["particles"]
    rows["rlnRandomSubset"] = np.where(np.array(rows["rlnClassNumber"]) == "2", "2", rows["rlnRandomSubset"])
    job = ["-i", phantom.write_star(tmp_path / "t.star", blocks), "--datadir", noisy_set.star.parent, "--box", 12]
    both = ["--class", "all", "--backend", "cpu"]
    run(*job, *both, "--half_maps", "--save_sums", "a.h5")
    run(*job, *both, "--subset", 1, "-o", "direct.mrc")
    assert "no particles of class 2" in run("merge", "a.h5", *both, "--subset", 1, "-o", "merged.mrc").stderr
    assert_same_maps("merged", "direct", 2)
    assert "of class 2 in half 1" in run("merge", "a.h5", "--class", 2, "--subset", 1, status=1).stderr


@pytest.mark.parametrize(
    "options",
    [["--padding", 2, 1.5], ["--padding", 2, 1.9], ["--refine", 0], ["--blob", 1.9, 0, 6]],
    ids=["padding_1.5", "padding_1.9", "unrefined", "unrefined_for_its_blob"],
)
@pytest.mark.parametrize("symmetry", [["--sym", "c5"], ["--helix", 72, 0, 5]], ids=["c5", "helix"])
def test_symmetry_is_as_good_as_an_expanded_table(run, reconstruct, tmp_path, symmetry, options):
    data = phantom.make_set(tmp_path, box=20, count=60, sym="c5")
    columns = phantom.take_rows(data.xmd_columns(), np.tile(np.arange(60), 5))
    columns["angleRot"] = columns["angleRot"] + np.repeat(72 * np.arange(5), 60)
    job = ["--sampling", data.pixel, "--backend", "cpu", *options]
    expected = reconstruct(phantom.write_xmd(tmp_path / "expanded.xmd", columns), *job)
    assert phantom.difference(reconstruct(data.xmd, *symmetry, *job, "--save_sums", "s.h5"), expected) < 1e-4
    run("merge", "s.h5", *(options if "--refine" in options else []), "--backend", "cpu", "-o", "merged.mrc")
    assert phantom.difference(phantom.read_map(tmp_path / "merged.mrc"), expected) < 1e-4


def test_too_many_copies_are_refused_before_the_table_is_read(run):
    refusal = run("-i", "absent.star", "--helix", 22, 0.001, 1000, "--sym", "c2000", status=2).stderr
    assert "2000000 copies of each image, and the limit is 5000" in refusal
