"""--select, --indices and --random. Each is held against a table that has only those rows."""

import pickle
import re

import numpy as np
import pytest

import phantom
from input_files import cs_fields, write_cs, write_csdat
from summary import fact

COUNT = 200
ROW = np.arange(COUNT)
SCORE = ROW * 37 % 100 / 100
CLASS = ROW % 3 + 1


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """With noise, every image shows in the map."""
    return phantom.make_set(tmp_path_factory.mktemp("choice"), box=16, count=COUNT, snr=1)


@pytest.fixture
def write(data, tmp_path):
    """write(kind, kept) gives a table of those rows, with a score, a class and a name beside the usual columns."""
    (tmp_path / data.stack.name).symlink_to(data.stack)
    names = np.array([f"mic_{row // 20}.mrc" for row in ROW])

    def write_table(kind, kept=slice(None)):
        path = tmp_path / f"table{len(list(tmp_path.glob('table*')))}.{kind[:2] if kind == 'csdat' else kind}"
        if kind == "xmd":
            columns = data.xmd_columns() | {"maxCC": SCORE, "ref": CLASS, "micrograph": names}
            return phantom.write_xmd(path, phantom.take_rows(columns, kept))
        if kind == "star":
            blocks = data.star_blocks()
            more = {"rlnMaxValueProbDistribution": SCORE, "rlnClassNumber": CLASS, "rlnMicrographName": names}
            return phantom.write_star(path, blocks | {"particles": phantom.take_rows(blocks["particles"] | more, kept)})
        fields = cs_fields(data) | {"pick_stats/ncc_score": SCORE.astype("<f4"), "alignments2D/class": CLASS}
        fields["location/micrograph_path"] = names.astype("S")
        return {"cs": write_cs, "csdat": write_csdat}[kind](path, {name: v[kept] for name, v in fields.items()})

    return write_table


COLUMNS = {
    "xmd": ("maxCC", "ref", "micrograph"),
    "star": ("rlnMaxValueProbDistribution", "rlnClassNumber", "rlnMicrographName"),
    "cs": ("pick_stats/ncc_score", "alignments2D/class", "location/micrograph_path"),
}
COLUMNS["csdat"] = COLUMNS["cs"]


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        (["{0}>0.2", "{1}=1,3"], (SCORE > 0.2) & (CLASS != 2)),
        (["{0}>=0.2", " {0} <= 0.7 "], (SCORE >= 0.2) & (SCORE <= 0.7)),
        (["{0}<0.3", "_{1}!=2.0"], (SCORE < 0.3) & (CLASS != 2)),
        (["{0}==0.1,0.37,0.9"], np.isin(SCORE, [0.1, 0.37, 0.9])),
        (["{2}=mic_1.mrc,*_7.m?c"], np.isin(ROW // 20, [1, 7])),
    ],
)
def test_select_gives_the_map_of_the_edited_table(write, reconstruct, kind, conditions, kept):
    selected = reconstruct(write(kind), "--select", *(text.format(*COLUMNS[kind]) for text in conditions))
    assert np.array_equal(selected, reconstruct(write(kind, kept)))


def test_a_uid_keeps_all_its_digits_and_a_vector_is_indexed(write, run, data):
    table = write("cs")
    assert fact(run("inspect", table, "--select", f"uid={2**63 + 3},{2**63 + 4}"), "Particles") == "2"
    done = run("inspect", table, "--select", "alignments3D/shift[1]>0")
    assert fact(done, "Particles") == str((data.shifts[:, 1] > 0).sum())
    assert "alignments3D/shift[0] to" in run(table, "--select", "alignments3D/shift>0", status=1).stderr


def test_a_passthrough_column_can_be_tested(data, run, tmp_path):
    fields = cs_fields(data)
    write_cs(tmp_path / "main.cs", fields)
    write_cs(tmp_path / "more.cs", {"uid": fields["uid"][::-1], "score": SCORE[::-1]})
    options = ["main.cs", "--passthrough", "more.cs", "--datadir", data.stack.parent]
    assert fact(run("inspect", *options, "--select", "score<0.25"), "Particles") == "50"


def test_a_column_of_the_optics_block_chooses_the_maps_box(data, small_set, reconstruct, tmp_path):
    first, second = data.star_blocks()["particles"], small_set.star_blocks()["particles"] | {"rlnOpticsGroup": 2}
    first["rlnImageName"] = [f"{row + 1}@missing.mrcs" for row in ROW]
    first, second = (phantom.take_rows(columns, ROW) for columns in (first, second))
    optics = phantom.optics_columns(np.array([16, 24]), 4.0, np.array([1, 2])) | {"rlnOpticsGroupName": ["a", "b"]}
    particles = {label: np.concatenate([first[label], second[label]]) for label in first}
    table = phantom.write_star(tmp_path / "two.star", {"optics": optics, "particles": particles})
    found = reconstruct(table, "--select", "rlnOpticsGroupName=b", "--datadir", small_set.stack.parent)
    assert np.array_equal(found, reconstruct(small_set.star))


@pytest.mark.parametrize(
    ("kind", "condition", "message"),
    [
        ("star", "rlnClasNumber=1", "has no column rlnClasNumber; did you mean rlnClassNumber"),
        ("star", "maxvalue>0", "did you mean rlnMaxValueProbDistribution?"),
        ("xmd", "quality>0", "its columns are image, enabled, angleRot"),
        ("cs", "ncc_score>0", "did you mean pick_stats/ncc_score?"),
        ("star", "rlnClassNumber=7", "is left by --select 'rlnClassNumber=7'"),
        ("cs", "alignments2D/class>3", "no enabled row"),
        ("star", "rlnMicrographName>1", "row 1, line 28: rlnMicrographName is 'mic_0.mrc', which is not a finite"),
        ("cs", "location/micrograph_path>1", "has no numbers"),
    ],
)
def test_a_selection_that_cannot_be_made_is_an_error(write, run, tmp_path, kind, condition, message):
    assert message in run(write(kind), "--select", condition, status=1).stderr
    assert not list(tmp_path.glob("*.h5"))


def test_a_bad_row_can_be_left_out_and_its_stack_is_still_protected(data, run, tmp_path):
    columns = data.xmd_columns() | {"maxCC": SCORE}
    columns["angleRot"] = ["nan", *data.angles[1:, 0]]
    columns["image"][0] = f"1@{phantom.write_mrc(tmp_path / 'other.mrc', data.images[:2])}"
    options = [phantom.write_xmd(tmp_path / "bad.xmd", columns), "--datadir", data.stack.parent]
    run(*options, status=1)
    assert "2 not selected" in fact(run(*options, "--select", "maxCC>0"), "Table")
    run(*options, "--select", "maxCC>0", "-o", "other.mrc", status=1)


KEPT = np.array([0, 3, 4, 50, 51, 52, 120, 199])
SAVERS = {
    "lines": lambda path: path.write_text("".join(f"{row}\n" for row in KEPT[::-1])),
    "savetxt": lambda path: np.savetxt(path, KEPT, header="rows"),
    "one line": lambda path: path.write_text(", ".join(map(str, KEPT))),
    "list": lambda path: path.write_text("[0, 3, 4, 50,\n 51, 52, 120, 199]"),
    "Notepad": lambda path: path.write_bytes("\r\n".join(map(str, KEPT)).encode("utf-16")),
    "Excel": lambda path: path.write_bytes("".join(f'"{row}"\r' for row in KEPT).encode("utf-8-sig")),
    "int64": lambda path: np.save(path, KEPT),
    "big-endian": lambda path: np.save(path, KEPT.astype(">u2")),
    "floats": lambda path: np.save(path, KEPT.astype(float)),
    "where": lambda path: np.save(path, np.where(np.isin(ROW, KEPT))),
    "mask": lambda path: np.save(path, np.isin(ROW, KEPT)),
}


@pytest.mark.parametrize("saver", SAVERS)
def test_indices_however_they_were_saved(write, reconstruct, tmp_path, saver):
    SAVERS[saver](tmp_path / "rows.npy")
    assert np.array_equal(reconstruct(write("star"), "--indices", "rows.npy"), reconstruct(write("star", KEPT)))


@pytest.mark.parametrize("kind", ["xmd", "cs"])
def test_indices_count_every_row_and_combine_with_conditions(write, reconstruct, tmp_path, kind):
    np.save(tmp_path / "rows.npy", ROW[50:])
    found = reconstruct(write(kind), "--indices", "rows.npy", "--select", f"{COLUMNS[kind][1]}=2")
    assert np.array_equal(found, reconstruct(write(kind, (ROW >= 50) & (CLASS == 2))))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1\n200\n", "lists the index 200, and table0.star has 200 rows, which count from 0"),
        (b"1\n-1\n", "line 2: '-1' is not a row's number"),
        (b"1\n2.5\n", "line 2: '2.5'"),
        (b"1\n#REF!\n", "line 2: '#REF!'"),
        (b"1\n#N/A\n", "line 2: '#N/A'"),
        (b"index\n1\n", "line 1: 'index'"),
        (b"0,5\n1,9\n", "line 1: it has several numbers"),
        (b"# none\n", "lists no row"),
        (pickle.dumps([1, 2]), "If it is a pickle"),
        (np.array([3, -2]), "element 1: -2"),
        (np.zeros((2, 2), int), "not a plain list"),
        (np.array(["a"]), "not a plain list"),
        (np.array([], int), "lists no row"),
        (np.ones(199, bool), "a mask of 199 values"),
    ],
)
def test_wrong_indices_are_named(write, run, tmp_path, content, message):
    path = tmp_path / "rows.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    assert message in run(write("star").name, "--indices", path.name, status=1).stderr


def test_repeated_indices_get_a_notice_and_their_file_is_no_output(write, run, tmp_path):
    (tmp_path / "rows.txt").write_text("1 2 2 3")
    done = run(write("star"), "--indices", "rows.txt")
    assert "repeats 1 of its indices" in done.stderr
    assert fact(done, "Particles") == "3"
    run(write("star"), "--indices", "rows.txt", "--timings", "rows.txt", status=1)


@pytest.mark.parametrize("kind", ["xmd", "star"])
def test_a_random_draw_is_balanced_and_follows_its_seed(write, run, reconstruct, kind):
    table = write(kind)
    assert fact(run("inspect", table, "--random", 41, "--half_maps"), "Halves").startswith("21 and 20")
    drawn = reconstruct(table, "--random", 40)
    assert phantom.difference(reconstruct(table, "--random", 40, 1, "--half_maps", "--thr", 1), drawn) < 1e-4
    assert phantom.difference(reconstruct(table, "--random", 40, 2), drawn) > 0.1


def test_a_draw_spreads_over_the_table_and_comes_after_the_other_selections(write, run):
    table = write("star")
    done = run("inspect", table, "--random", 90, "--class", "all")
    counts = [int(count) for count in re.findall(r"\((\d+)\)", fact(done, "Classes"))]
    assert sum(counts) == 90
    assert all(20 <= count <= 40 for count in counts)
    done = run("inspect", table, "--random", 30, "--class", 2, "--subset", 1)
    assert fact(done, "Particles") == "30 of class 2 in half 1, drawn at random from 33"
    assert "--random 70 has no effect" in run("inspect", table, "--random", 70, "--class", 2).stderr


def test_a_short_half_is_made_up_from_the_other(write, run):
    done = run("inspect", write("star", (ROW % 2 == 0) | (ROW < 10)), "--random", 30, "--half_maps")
    assert fact(done, "Halves").startswith("25 and 5")
    assert "half 2 has too few particles" in done.stderr


@pytest.mark.parametrize(("option", "sym"), [("--half_maps", "c3"), ("--regularize", "c1"), ("--validate", "c1")])
def test_a_class_too_small_to_halve_gets_its_full_map(write, run, reconstruct, tmp_path, option, sym):
    table = write("star", (CLASS != 3) | (ROW == 2))
    outputs = ["-o", "all.mrc", "--save_sums", "sums.h5", "--report", "report.html"]
    done = run(table, "--class", "all", "--sym", sym, option, *outputs)
    merged = run("merge", "sums.h5", "--class", "all", option, "-o", "merged.mrc")
    expected = reconstruct(table, "--class", 3, "--sym", sym)
    for stem, each in (("all", done), ("merged", merged)):
        assert "Warning: class 3 is too small to halve" in each.stderr
        assert [path.name for path in tmp_path.glob(f"{stem}_class003*")] == [f"{stem}_class003.mrc"]
        assert phantom.difference(phantom.read_map(tmp_path / f"{stem}_class003.mrc"), expected) < 1e-4
        assert (tmp_path / f"{stem}_class002_half2.mrc").exists()
    assert "half 2 of class 3" in run(table, "--class", 3, option, status=1).stderr
