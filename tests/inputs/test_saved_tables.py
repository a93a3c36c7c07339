"""--save_table: which rows it writes, what each format comes back as, and RELION as the reader."""

import shutil
import subprocess

import numpy as np
import pytest

import input_files
import phantom
from summary import fact

COUNT = 100


@pytest.fixture
def data(tmp_path):
    data = phantom.make_set(tmp_path, count=COUNT, with_ctf=True, snr=20)
    blocks = data.star_blocks()
    blocks["particles"] |= {"rlnClassNumber": np.arange(COUNT) // 2 % 3 + 1, "mine": [f"00{n}" for n in range(COUNT)]}
    phantom.write_star(data.star, blocks)
    return data


def table_of(data, kind):
    if kind == "cs":  # cryoSPARC's stacks end in .mrc, which RELION takes for volumes.
        shutil.copy(data.stack, data.stack.with_name("stack.mrc"))
        fields = input_files.cs_fields(data) | {"blob/path": np.full(COUNT, b"stack.mrc")}
        return input_files.write_cs(data.star.with_suffix(".cs"), fields)
    return getattr(data, kind)


def rows_of(path):
    return [int(number) for number in phantom.read_star(path)["particles"]["mine"]]


def test_the_rows_are_those_of_the_map_with_every_cell_as_it_was(data, run, reconstruct, tmp_path):
    choice = ["--select", "rlnAngleTilt>40", "--class", 2, "--subset", 1]
    expected = reconstruct(data.star, *choice, "--save_table", "new/kept.star")
    kept = [n for n in range(COUNT) if data.angles[n, 1] > 40 and n % 6 == 2]
    given, saved = phantom.read_star(data.star), phantom.read_star(tmp_path / "new/kept.star")
    assert saved["optics"] == given["optics"]
    assert saved["particles"] == {label: [cells[n] for n in kept] for label, cells in given["particles"].items()}
    assert np.array_equal(reconstruct("new/kept.star"), expected)
    assert "Wrote same.star" in run("inspect", "-i", data.star, *choice, "--save_table", "same.star").stdout
    assert (tmp_path / "same.star").read_bytes() == (tmp_path / "new/kept.star").read_bytes()


def test_images_that_the_run_leaves_out_are_not_saved(data, run, tmp_path):
    images = data.images.copy()
    images[7] *= 1000
    images[11] = 0
    phantom.write_mrc(data.stack, images, data.pixel)
    run("-i", data.star, "--save_table", "kept.star")
    assert rows_of(tmp_path / "kept.star") == sorted(set(range(COUNT)) - {7, 11})


@pytest.mark.parametrize("kind", ["star", "xmd", "cs"])
def test_inspect_selects_without_the_stacks(data, run, reconstruct, tmp_path, kind):
    table = table_of(data, kind)
    (tmp_path / "rows.txt").write_text(" ".join(map(str, range(0, COUNT, 3))))
    expected = reconstruct(table, "--indices", "rows.txt")
    (tmp_path / "away").mkdir()
    for stack in [*tmp_path.glob("stack.mrc"), data.stack]:
        stack.rename(tmp_path / "away" / stack.name)
    name = "kept.xmd" if kind == "xmd" else "kept.star"
    done = run("inspect", "-i", table, "--indices", "rows.txt", "--save_table", name)
    assert "Warning" in done.stderr
    assert "cannot find the stack" in done.stderr
    assert phantom.difference(reconstruct(name, "--datadir", "away"), expected) < 1e-4


@pytest.mark.parametrize("kind", ["star", "xmd", "cs"])
def test_relion_reconstructs_and_refines_from_the_file(data, run, relion, tmp_path, kind):
    run("inspect", "-i", table_of(data, kind), "--random", 90, "--save_table", "kept.star")
    assert phantom.fsc(relion(tmp_path / "kept.star", "--ctf"), data.truth)[1:6].min() > 0.97
    line = "relion_refine --i kept.star --o ./run --ref set_truth.mrc --iter 1 --ctf --particle_diameter 80"
    search = "--healpix_order 2 --sigma_ang 5 --oversampling 0 --offset_range 1 --dont_check_norm --random_seed 1"
    subprocess.run(f"{line} {search}".split(), cwd=tmp_path, capture_output=True, check=True)
    assert len(phantom.read_star(tmp_path / "run_it001_data.star")["particles"]["rlnImageName"]) == 90
    assert phantom.fsc(phantom.read_map(tmp_path / "run_it001_class001.mrc"), data.truth)[1:4].min() > 0.9


def test_cryosparcs_particles_keep_their_uid_halves_and_axes(data, run, tmp_path):
    run("inspect", "-i", table_of(data, "cs"), "--subset", 2, "--save_table", "kept.star")
    saved = phantom.read_star(tmp_path / "kept.star")["particles"]
    assert saved["uid"] == [str(2**63 + n) for n in range(1, COUNT, 2)]
    assert set(saved["rlnRandomSubset"]) == {"2"}
    assert "two-fold on y" in fact(run("inspect", "-i", "kept.star", "--sym", "d3"), "Symmetry")


@pytest.mark.parametrize("command", [[], ["inspect"]])
@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("set.star", 1, "would overwrite the input"),
        ("link.star", 1, "would overwrite the input"),
        ("kept.xmd", 2, "must end in .star"),
        ("kept.csv", 2, "ends in .star or .xmd"),
    ],
)
def test_a_wrong_name_changes_nothing(data, run, tmp_path, command, name, status, reason):
    (tmp_path / "link.star").symlink_to(data.star)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert reason in run(*command, "-i", data.star, "--save_table", name, status=status).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["emtable/run_it016_data.star", "cryodrgn/cryosparc_P12_J24_001_particles.cs"])
def test_real_tables_without_their_images(shared, run, tmp_path, name):
    done = run("inspect", "-i", shared / "realdata" / name, "--random", 500, "--save_table", "kept.star")
    assert done.stderr.count("cannot find the stack") == 1
    assert len(set(phantom.read_star(tmp_path / "kept.star")["particles"]["rlnImageName"])) == 500
