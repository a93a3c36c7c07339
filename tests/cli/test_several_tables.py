"""-i A B C, held against one table of all the rows."""

import re
from dataclasses import replace

import numpy as np
import pytest

import phantom
from input_files import cs_fields, write_cs
from microscope import Group, simulate, top_and_side
from summary import fact

PARTS = [slice(0, 70), slice(70, 140), slice(140, 200)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("several"), box=16, with_ctf=True, snr=1)


@pytest.fixture
def write(data, tmp_path):
    (tmp_path / data.stack.name).symlink_to(data.stack)

    def write_table(name, kept=slice(None), **changes):
        if name.endswith(".xmd"):
            phantom.write_xmd(tmp_path / name, phantom.take_rows(data.xmd_columns() | changes, kept))
        elif name.endswith(".star"):
            blocks = data.star_blocks()
            blocks["particles"] = phantom.take_rows(blocks["particles"] | changes, kept)
            phantom.write_star(tmp_path / name, blocks)
        else:
            write_cs(tmp_path / name, {field: values[kept] for field, values in cs_fields(data).items()})
        return name

    return write_table


def maps(tmp_path, stem):
    return np.array([phantom.read_map(tmp_path / f"{stem}{end}.mrc") for end in ("", "_half1", "_half2")])


def test_three_formats_give_the_map_of_one_table(data, write, reconstruct, fast_backend):
    tables = [write(name, part) for name, part in zip(["a.star", "b.xmd", "c.cs"], PARTS, strict=True)]
    options = ["--ctf", "--backend", fast_backend, "--strict"]
    assert phantom.difference(reconstruct(*tables, *options), reconstruct(data.star, *options)) < 1e-4


def test_each_table_keeps_its_halves_and_its_optics(data, write, run, tmp_path):
    done = run(
        "-i", write("a.star", slice(0, 71)), write("b.cs", slice(71, 200)), "--ctf", "--half_maps", "-o", "j.mrc"
    )
    run("-i", data.star, "--ctf", "--half_maps", "-o", "one.mrc")
    assert phantom.difference(maps(tmp_path, "j"), maps(tmp_path, "one")) < 1e-4
    assert fact(done, "Images").startswith("1 file")
    assert fact(done, "Images").endswith("2 optics groups")
    assert re.findall(r"^Table +(.*)", done.stderr, re.MULTILINE) == [
        "a.star (RELION, 71 rows)",
        "b.cs (cryoSPARC, 129 rows)",
    ]


def test_only_a_table_without_a_split_is_split_here(write, run):
    tables = [write("a.star", slice(0, 100), rlnRandomSubset=1), write("b.xmd", slice(100, 200))]
    done = run("inspect", "-i", *tables, "--ctf", "--half_maps")
    assert fact(done, "Halves").startswith("150 and 50")
    assert "at least one table has no half split" in done.stderr


def test_an_image_in_two_tables_gets_a_notice(data, write, run):
    names = [f"{row + 1}@{data.stack}" for row in range(200)]  # The same file by another name.
    tables = [write("a.star", slice(0, 100)), write("b.xmd", slice(97, 200), image=names)]
    done = run("inspect", "-i", *tables, "--ctf")
    assert "Notice: 3 images are in more than one table" in done.stderr
    assert re.search(r"\(a.star, row 98, line \d+\) is also row 1 of b.xmd", done.stderr)
    assert "more than one table" not in run("inspect", "-i", write("c.star", slice(100, 200)), tables[0]).stderr


def test_a_fault_is_told_with_its_own_table_and_row(data, write, run, tmp_path):
    images = data.images.copy()
    images[75, 3, 3] = np.nan
    phantom.write_mrc(tmp_path / "bad.mrcs", images, data.pixel)
    second = write("b.xmd", PARTS[1], image=[f"{row + 1}@bad.mrcs" for row in range(200)])
    assert "(b.xmd, row 6, line" in run("-i", write("a.star", PARTS[0]), second, "--ctf", status=1).stderr
    done = run("-i", "absent.star", write("c.xmd", angleRot="x"), "--ctf", status=1)
    assert "absent.star" in done.stderr
    assert "c.xmd, row 1," in done.stderr


def test_indices_run_through_the_tables_and_may_skip_one(data, write, run, reconstruct, tmp_path):
    tables = [write(name, part) for name, part in zip(["a.star", "b.xmd", "c.cs"], PARTS, strict=True)]
    np.save(tmp_path / "rows.npy", np.r_[75:120, 150:200])
    options = ["--ctf", "--indices", "rows.npy"]
    assert phantom.difference(reconstruct(*tables, *options), reconstruct(data.star, *options)) < 1e-4
    assert "no row of a.star is selected" in run("inspect", "-i", *tables, *options).stderr


def test_each_cs_table_has_its_passthrough(data, write, run, reconstruct, tmp_path):
    for name, part in (("a", slice(0, 100)), ("b", slice(100, 200))):
        fields = {field: values[part] for field, values in cs_fields(data).items()}
        write_cs(tmp_path / f"{name}.cs", {f: v for f, v in fields.items() if not f.startswith("ctf/")})
        write_cs(tmp_path / f"{name}_more.cs", {f: v for f, v in fields.items() if f == "uid" or f.startswith("ctf/")})
    found = reconstruct("a.cs", "b.cs", "--passthrough", "a_more.cs", "b_more.cs", "--ctf")
    assert phantom.difference(found, reconstruct(data.star, "--ctf")) < 1e-4
    assert "is not in a_more.cs" in run("-i", "a.cs", "b.cs", "--passthrough", "a_more.cs", status=1).stderr
    assert "--passthrough" in run("-i", write("a.star"), data.star, "--passthrough", "a_more.cs", status=2).stderr


def test_tables_of_different_microscopes_make_one_map(reconstruct, run, tmp_path):
    fine = Group(mtf=lambda k: 1 - 2 * k)
    experiment = simulate(tmp_path, top_and_side(fine, replace(fine, box=40, pixel=1.7, mtf=lambda k: 1 - 0.5 * k)))
    for number in (1, 2):
        blocks = {"optics": experiment.optics, "particles": experiment.particles}
        blocks = {name: phantom.take_rows(c, np.equal(c["rlnOpticsGroup"], number)) for name, c in blocks.items()}
        phantom.write_star(tmp_path / f"{number}.star", {n: c | {"rlnOpticsGroup": 1} for n, c in blocks.items()})
    assert phantom.difference(reconstruct("1.star", "2.star", "--ctf"), reconstruct(experiment.table(), "--ctf")) < 1e-5
    assert "would make them equal" in run("-i", "1.star", "2.star", "--ctf", "--sampling", 2, status=1).stderr


def test_a_table_of_unknown_pixel_size_is_not_guessed(small_set, run, reconstruct, tmp_path):
    phantom.write_mrc(tmp_path / "bare.mrcs", small_set.images, 1.0)
    columns = small_set.xmd_columns() | {"image": [f"{row + 1}@bare.mrcs" for row in range(200)]}
    tables = [small_set.star, phantom.write_xmd(tmp_path / "bare.xmd", columns)]
    assert "give --sampling 4" in run("-i", *tables, status=1).stderr
    assert phantom.difference(reconstruct(*tables, "--sampling", 4), reconstruct(small_set.star)) < 1e-4


def test_dihedral_axes_that_differ_stop_a_run_if_the_images_cannot_tell(write, run):
    tables = ["-i", write("a.star", slice(10)), write("b.cs", slice(10, 20))]
    assert "cryoSPARC puts the two-fold axis of d3 on y" in run(*tables, "--sym", "d3", status=1).stderr
    run(*tables, "--sym", "d2")
