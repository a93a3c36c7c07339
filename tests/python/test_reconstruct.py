"""reconstruct() against the command line, whose maps and messages it must repeat."""

import gc
import json
import os
import pickle
import re
import shutil

import numpy as np
import pytest

import phantom

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")


@pytest.mark.allow("symmetry")
def test_maps_halves_and_files_are_the_command_lines(run, small_ctf_set, fast_backend, tmp_path):
    result = recfourier.reconstruct(small_ctf_set.star, sym="d2", ctf=True, half_maps=True, backend=fast_backend)
    assert os.listdir(tmp_path) == []
    (tmp_path / "cli").mkdir()
    done = run(small_ctf_set.star, "-o", "cli/m.h5", "--sym", "d2", "--ctf", "--half_maps", "--backend", fast_backend)

    assert result.map.dtype == np.float32
    for found, name in zip([result.map, *result.halves], ["m.h5", "m_half1.h5", "m_half2.h5"], strict=True):
        assert np.array_equal(found, phantom.read_map(tmp_path / "cli" / name))
    assert np.allclose(result.fsc, phantom.fsc(*result.halves), atol=1e-3)
    assert result.frequencies[-1] == pytest.approx(0.5 / small_ctf_set.pixel)
    assert f"{result.resolution:.2f} Å" in done.stdout
    assert (result.voxel_size, result.images) == (small_ctf_set.pixel, 200)

    names = result.save(tmp_path / "m.h5")
    assert sorted(map(os.path.basename, names)) == sorted(os.listdir(tmp_path / "cli"))
    for name in map(os.path.basename, names):
        assert (tmp_path / name).read_bytes() == (tmp_path / "cli" / name).read_bytes()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"padding": (1.5, 3), "method": "xmipp"}, "--padding 1.5 3 --method xmipp"),
        ({"blob": np.array([1.9, 2, 10]), "refine": np.int64(0)}, "--blob 1.9 2 10 --refine 0"),
        ({"box": 16, "fast": np.True_, "invert_contrast": False, "sym": None}, "--box 16 --fast"),
        ({"helix": [30, 4.5, 3], "max_resolution": np.float32(0.25)}, "--helix 30 4.5 3 --max_resolution 0.25"),
        ({"useCTF": True, "minCTF": 1e-1, "subset": 2}, "--useCTF --minCTF 0.1 --subset 2"),
    ],
)
def test_keywords_mean_what_options_do(reconstruct, small_ctf_set, keywords, words):
    found = recfourier.reconstruct(small_ctf_set.star, backend="cpu", **keywords).map
    assert np.array_equal(found, reconstruct(small_ctf_set.star, "--backend", "cpu", *words.split()))


def test_editors_are_told_of_every_option():
    typed = {"input", *recfourier._options.TableOptions.__annotations__}
    assert {keyword.rstrip("_") for keyword in typed} == set(recfourier._native.VALUE_COUNTS)


@pytest.mark.parametrize(
    ("table", "keywords", "words", "status"),
    [
        ("set.star", {"sym": "q7"}, "--sym q7", 2),
        ("set.star", {"refine": 1.5}, "--refine 1.5", 2),
        ("set.star", {"ctf": True, "useCTF": True}, "--ctf --useCTF", 2),
        ("set.star", {"padding": (2, 2, 2)}, "--padding 2 2 2", 2),
        ("set.star", {"ctf": True}, "--ctf", 1),
        ("absent.star", {}, "", 1),
    ],
)
def test_errors_have_the_command_lines_messages(run, small_set, table, keywords, words, status):
    table = small_set.star.with_name(table)
    with pytest.raises(recfourier.Error) as caught:
        recfourier.reconstruct(table, **keywords)
    assert isinstance(caught.value, recfourier.UsageError) == (status == 2)
    assert f"error: {caught.value}\n" in run("-i", table, *words.split(), status=status).stderr


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"half_map": True}, recfourier.UsageError, "did you mean half_maps"),
        ({"unheard_of": None}, recfourier.UsageError, "unknown option unheard_of"),
        ({"--ctf": False}, recfourier.UsageError, "no dashes"),
        ({"ctf": "no"}, TypeError, "ctf must be True or False"),
        ({"refine": True}, TypeError, "refine takes numbers"),
        ({"sym": {"c2"}}, TypeError, "sym takes .* not set"),
        ({"sampling": float("nan")}, recfourier.UsageError, "--sampling needs a number"),
        ({"progress": 1}, TypeError, "progress must be a function"),
        ({"report": "r.html"}, recfourier.UsageError, "needs output"),
    ],
)
def test_wrong_keywords_are_named(small_set, keywords, kind, message):
    with pytest.raises(kind, match=message):
        recfourier.reconstruct(small_set.star, **keywords)


def test_output_writes_every_file_and_the_result_stays(small_set, tmp_path):
    files = {"output": tmp_path / "m.mrc", "report": tmp_path / "r.html", "timings": tmp_path / "t.json"}
    result = recfourier.reconstruct(small_set.star, **files)
    assert np.array_equal(result.map, phantom.read_map(files["output"]))
    assert "<svg" in files["report"].read_text("utf-8")
    assert json.loads(files["timings"].read_text("utf-8"))
    with pytest.raises(recfourier.Error, match=re.escape(small_set.stack.name)):
        result.save(f"{small_set.stack}:mrc")


@pytest.mark.parametrize("output", [None, "m.mrc"])
def test_every_class_has_its_maps(reconstruct, small_set, tmp_path, output):
    blocks = small_set.star_blocks()
    blocks["particles"]["rlnClassNumber"] = np.array([1, 2, 5, 5] * 50)
    table = phantom.write_star(tmp_path / "classes.star", blocks)
    common = {"datadir": small_set.stack.parent, "backend": "cpu"}
    result = recfourier.reconstruct(table, class_="all", output=output and tmp_path / output, **common)
    assert {number: maps.images for number, maps in result.classes.items()} == {1: 50, 2: 50, 5: 100}
    for number, maps in pickle.loads(pickle.dumps(result.classes)).items():
        alone = recfourier.reconstruct(table, class_=number, **common).map
        assert phantom.difference(maps.map, alone) < 1e-5  # Rounding, from batches of other sizes.
    with pytest.raises(recfourier.UsageError, match=r"classes \[1, 2, 5\]"):
        _ = result.map


def test_arrays_are_the_librarys_memory_and_outlive_their_result(small_set, tmp_path):
    result = recfourier.reconstruct(small_set.star, half_maps=True)
    full, half = result.map, result.halves[0]
    full *= 2
    result.save(tmp_path / "doubled.mrc")
    del result
    gc.collect()
    assert phantom.error(full, 2 * small_set.truth) < 0.02
    assert np.array_equal(full, phantom.read_map(tmp_path / "doubled.mrc"))
    assert np.array_equal(half, phantom.read_map(tmp_path / "doubled_half1.mrc"))


def test_notices_are_warnings_at_the_callers_line(small_ctf_set, capfd):
    with pytest.warns(recfourier.Notice, match="--minCTF has no effect") as caught:
        result = recfourier.reconstruct(small_ctf_set.star, minCTF=0.1, backend="cpu")
    assert [(str(each.message), each.filename) for each in caught] == [(line, __file__) for line in result.notices]
    assert capfd.readouterr() == ("", "")
    recfourier.reconstruct(small_ctf_set.star, ctf=True, backend="cpu", verbose=True)
    assert "Backend" in capfd.readouterr().err


def test_file_names_need_not_be_utf8(small_set, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9 1")
    shutil.copytree(small_set.star.parent, folder)
    result = recfourier.reconstruct(folder / "set.star")
    assert result.save(os.fsencode(folder / "m.mrc")) == [str(folder / "m.mrc")]
    with pytest.raises(recfourier.Error, match=r"caf\\xe9 1/absent"):
        recfourier.reconstruct(folder / "absent.star")
