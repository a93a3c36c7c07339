"""recfourier.subtract."""

import pytest

import phantom
from subtraction import specimen

recfourier = pytest.importorskip("recfourier")


def test_it_does_what_the_command_does(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = specimen.make_set(tmp_path, snr=1)
    mask = phantom.write_mrc(tmp_path / "mask.mrc", specimen.ball(), 4.0, is_volume=True)
    run("-i", data.star, "--half_maps", "-o", "map.mrc")
    halves = ["map_half1.mrc", "map_half2.mrc"]
    options = ["--halves", *halves, "--recenter", "mask", "--crop", 20, "--output_stacks", 2, "--float16"]
    run("subtract", "-i", data.star, "--keep", mask, *options, "-o", "command")
    steps = []
    keywords = {"keep": mask, "halves": halves, "crop": 20, "output_stacks": 2, "float16": True}
    for recenter in ("mask", 4 * specimen.CENTRE):
        names = recfourier.subtract(
            data.star, "ours", recenter=recenter, progress=lambda *step: steps.append(step), **keywords
        )
        assert [name.name for name in names] == ["ours_001.mrcs", "ours_002.mrcs", "ours.star", "ours_mask.mrc"]
        assert names[1].read_bytes() == (tmp_path / "command_002.mrcs").read_bytes()
    assert steps[-1] == (400, 400)
    (table,) = recfourier.subtract("ours.star", "back", revert=True)
    specimen.assert_same_table(table, data.star)


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({}, "one mask"),
        ({"keep": "a", "halves": "ab"}, "two half maps"),
        ({"keep": "a", "flip_hand": True}, "flip_hand"),
    ],
)
def test_wrong_usage(keywords, said):
    with pytest.raises(recfourier.UsageError, match=said):
        recfourier.subtract("set.star", "out", **keywords)


def test_the_keywords_are_those_of_the_command(run):
    heads = [line.split() for line in run("subtract", "--help").stdout.split("This program:")[0].splitlines()]
    names = {words[1 if words[0].endswith(",") else 0].lstrip("-") for words in heads if words and words[0][0] == "-"}
    typed = recfourier._subtract.SubtractOptions.__annotations__.keys() | recfourier.subtract.__annotations__.keys()
    assert {name.rstrip("_") for name in typed} - {"progress", "options", "return"} == names
