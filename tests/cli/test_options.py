"""Each option reaches the map, or is known to leave it alone."""

import shlex

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import phantom


@pytest.mark.parametrize(
    ("base", "option"),
    [
        ("", "--method xmipp"),
        ("", "--refine 0"),
        ("", "--padding 1.5 2"),
        ("", "--padding 2 1.5"),
        ("", "--max_resolution 0.2"),
        ("", "--blob 1.9 2 10.4"),
        ("", "--fast"),
        ("", "--sym c2"),
        ("", "--helix -30 4.5 3"),
        ("", "--no_ctf"),
        ("", "--useCTF"),
        ("--ctf", "--phaseFlipped"),
        ("--ctf", "--only_flip_phases"),
        ("--ctf", "--ctf_intact_first_peak"),
        ("--useCTF", "--phaseFlipped"),
        ("--useCTF", "--minCTF 0.3"),
        ("--ctf", "--sampling 3"),
        ("--ctf", "--ewald positive"),
        ("--ewald negative --sampling 1", "--mask_diameter 2000"),
    ],
)
@pytest.mark.allow("symmetry", "fit")
def test_option_changes_the_map(reconstruct, small_ctf_set, base, option):
    plain = reconstruct(small_ctf_set.star, *base.split())
    assert phantom.difference(reconstruct(small_ctf_set.star, *base.split(), *option.split()), plain) > 1e-4


def test_options_without_effect_leave_every_bit(reconstruct, small_set):
    plain = reconstruct(small_set.xmd)
    for words in ["--thr 1", "--thr 3 5", "--thr all", "--fftOnGPU --iter 1 --mpi_job_size -1", "--max_resolution 0.7"]:
        assert np.array_equal(reconstruct(small_set.xmd, *words.split()), plain), words


def test_buffer_size_changes_only_rounding(reconstruct, small_set):
    assert phantom.difference(reconstruct(small_set.xmd, "--bufferSize", 7), reconstruct(small_set.xmd)) < 1e-5


@pytest.mark.parametrize(
    "words",
    [
        "--phaseFlipped",
        "--only_flip_phases",
        "--ctf_intact_first_peak",
        "--minCTF 0.2",
        "--mask_diameter 50",
        "--refine 3 --method xmipp",
        "--refine 3 --fast",
        "--device 0 --backend cpu",
    ],
)
def test_an_idle_option_gets_a_notice(run, small_set, words):
    assert f"Notice: {words.split()[0]} has no effect" in run("-i", small_set.xmd, *words.split()).stderr


def test_invert_contrast_negates_the_map(reconstruct, small_set):
    assert phantom.difference(-reconstruct(small_set.xmd, "--invert_contrast"), reconstruct(small_set.xmd)) < 1e-6


@pytest.mark.parametrize("name", ["map.h5", "map.hdf", "map.mrc", "map.MAP", "map.vol", "map.spi"])
def test_each_format_holds_the_map_and_its_voxel_size(run, small_set, tmp_path, name):
    run("-i", small_set.star, "-o", name)
    assert phantom.error(phantom.read_map(tmp_path / name), small_set.truth) < 0.02
    assert phantom.read_voxel_size(tmp_path / name) == pytest.approx(small_set.pixel)


def test_box_and_sampling_set_the_voxel_size_of_every_map(run, small_set, tmp_path):
    run("-i", small_set.xmd, "-o", "m.mrc", "--sampling", 1.5, "--box", 16, "--half_maps")
    for name in ["m.mrc", "m_half1.mrc", "m_half2.mrc"]:
        assert phantom.read_map(tmp_path / name).shape == (16, 16, 16)
        assert phantom.read_voxel_size(tmp_path / name) == pytest.approx(1.5 * 24 / 16)


@pytest.mark.allow("symmetry")
def test_a_symmetry_file_equals_its_group_and_wins_over_a_name(reconstruct, small_set, tmp_path):
    d3 = reconstruct(small_set.xmd, "--sym", "D3")
    (tmp_path / "c1").write_text("rot_axis 3 0 0 1\nrot_axis 2 1 0 0\n")
    assert phantom.difference(reconstruct(small_set.xmd, "--sym", "c1"), d3) < 1e-5


def test_datadir_finds_the_stack(run, reconstruct, small_set, tmp_path):
    table = phantom.write_xmd(tmp_path / "elsewhere.xmd", small_set.xmd_columns())
    assert small_set.stack.name in run("-i", table, status=1).stderr
    assert np.array_equal(reconstruct(table, "--datadir", small_set.stack.parent), reconstruct(small_set.xmd))


@pytest.mark.allow("symmetry")
def test_the_recorded_options_make_the_same_file_again(run, small_ctf_set, tmp_path):
    table = phantom.write_star(tmp_path / "it's a table.star", small_ctf_set.star_blocks())
    words = ["--datadir", small_ctf_set.stack.parent, "--ctf", "--sym", "c2", "--padding", 1.7, "--box", 20]
    run("-i", table, "-o", "first.h5", "--thr", 3, *words)
    with h5py.File(tmp_path / "first.h5") as file:
        recorded = np.ravel(file["reconstruction"].attrs["options"])[0]
    words = shlex.split(recorded.decode() if isinstance(recorded, bytes) else recorded)
    assert {"--blob", "--refine", "--backend"} <= set(words)
    assert "no effect" not in run(*words, "-o", "second.h5", "--thr", 1).stderr
    assert (tmp_path / "second.h5").read_bytes() == (tmp_path / "first.h5").read_bytes()


@pytest.mark.allow("symmetry")
def test_a_cryosparc_table_has_its_two_fold_axis_on_y(reconstruct, tmp_path):
    turn = phantom.turn_about_z(90)
    group = [turn @ operator @ turn.T for operator in phantom.point_group("d3")]
    gaussians = phantom.Gaussians.random(np.random.default_rng(1), radius=6, count=3).copies(group)
    data = phantom.make_set(tmp_path, count=60, shift=0, gaussians=gaussians)

    def save(name, order, fields):
        records = np.zeros(60, [("uid", "<u8"), *((label, *kind) for label, (kind, _) in fields.items())])
        records["uid"] = np.arange(60)
        for label, (_, values) in fields.items():
            records[label] = values
        with open(tmp_path / name, "wb") as file:
            np.save(file, records[::order])

    poses = Rotation.from_matrix(phantom.euler_matrix(data.angles)).inv().as_rotvec()
    save("poses.cs", 1, {"alignments3D/pose": (("<f4", 3), poses), "alignments3D/shift": (("<f4", 2), 0)})
    save("images.cs", -1, {"blob/path": (("S20",), data.stack.name), "blob/idx": (("<u4",), np.arange(60))})
    assert phantom.error(reconstruct("poses.cs", "--passthrough", "images.cs", "--sym", "d3"), data.truth) < 0.02
    assert phantom.error(reconstruct(data.star, "--sym", "d3"), data.truth) > 0.1


def test_values_in_the_wrong_unit_do_not_pass_in_silence(run, small_set):
    assert "angstroms" in run("-i", small_set.star, "--sampling", "1.06e-10", status=2).stderr
    for command in ([], ["inspect"]):
        assert "out of the box" in run(*command, "-i", small_set.star, "--helix", 30, 475, 3, status=2).stderr
    assert "not angstroms" in run("-i", small_set.star, "--max_resolution", 16, name="xmipp_reconstruct_fourier").stderr


def test_max_resolution_above_1_is_in_angstroms(run, reconstruct, small_set, tmp_path):
    assert np.array_equal(
        reconstruct(small_set.star, "--max_resolution", 4 * small_set.pixel),
        reconstruct(small_set.star, "--max_resolution", 0.25),
    )
    assert "up to 20 Å" in run("inspect", "-i", small_set.star, "--box", 16, "--max_resolution", 20).stdout
    assert "the sampling limit is 8 Å" in run("inspect", "-i", small_set.star, "--max_resolution", 3.5).stderr
    assert "96 Å wide" in run("-i", small_set.star, "--max_resolution", 100, status=2).stderr
    phantom.write_mrc(tmp_path / small_set.stack.name, small_set.images, pixel=0)
    table = phantom.write_xmd(tmp_path / "t.xmd", small_set.xmd_columns())
    assert "add --sampling" in run("-i", table, "--max_resolution", 16, status=1).stderr


def test_a_missing_last_folder_is_made_only_for_a_run_that_succeeds(run, small_set, tmp_path):
    words = ["-i", small_set.star, "-o", "new/map.mrc", "--save_sums", "new/sums.h5", "--report", "pages/map.html"]
    run("inspect", *words)
    assert "same file" in run(*words, "--timings", "./new/map.mrc", status=1).stderr
    assert "would be the folder" in run(*words, "--timings", "new", status=1).stderr
    assert not list(tmp_path.iterdir())
    run(*words, "--checkpoint", "work/state.h5", "--checkpoint_interval", 0)
    names = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file())
    assert names == ["new/map.mrc", "new/sums.h5", "pages/map.html"]
    assert phantom.error(phantom.read_map(tmp_path / "new/map.mrc"), small_set.truth) < 0.006
