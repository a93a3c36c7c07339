"""Tables, optics groups and saved sums that differ in contrast or grey scale."""

import numpy as np
import pytest

import phantom

SPECIMEN = phantom.Gaussians.random(np.random.default_rng(1), radius=5)


@pytest.fixture
def table(tmp_path):
    """table(name, factor, **keywords) makes a set of SPECIMEN, with its images multiplied by the factor."""

    def make(name, factor=1, **keywords):
        keywords = {"seed": ord(name), "with_ctf": True, "snr": 0.2, "gaussians": SPECIMEN} | keywords
        data = phantom.make_set(tmp_path, name, **keywords)
        phantom.write_mrc(data.stack, factor * data.images, data.pixel)
        return data.star.name

    return make


FAULTS = [(-1, "opposite contrast"), (10, "grey scale"), (0.2, "grey scale"), (-100, "opposite contrast")]


@pytest.mark.parametrize(("factor", "cause"), FAULTS)
@pytest.mark.parametrize("snr", [None, 0.05])
def test_tables_that_disagree_stop_the_run(table, run, tmp_path, snr, factor, cause):
    tables = [table("a", snr=snr), table("b", snr=snr, count=60), table("c", factor, snr=snr, count=100)]
    job = ["-i", *tables, "-o", "m.mrc", "--backend", "cpu"]
    refusal = run(*job, status=1).stderr.splitlines()[-1]
    assert all(words in refusal for words in (cause, "a.star", "c.star", "--allow images"))
    assert "b.star" not in refusal
    assert not (tmp_path / "m.mrc").exists()
    assert "overruled by --allow images" in run(*job, "--allow", "images").stderr


@pytest.mark.parametrize(
    "other",
    [
        {"snr": 0.05},
        {"preferred": 1.0},
        {"box": 36},
        {"count": 1},
        {"gaussians": phantom.Gaussians.random(np.random.default_rng(2), radius=5)},
        {"factor": 1.5},
    ],
    ids=["noisier", "top_views", "wider_box", "one_row", "another_specimen", "a_little_brighter"],
)
def test_sound_tables_pass(table, run, other):
    run("-i", table("a", snr=None), table("b", **{"snr": None} | other), "--backend", "cpu", "--allow", "fit")


def test_a_stray_image_does_not_speak_for_its_table(table, run):
    factors = np.where(np.arange(200) == 0, -1e4, 1)[:, None, None]
    assert "1 image is far brighter" in run("-i", table("a"), table("b", factors), "--backend", "cpu").stderr


def test_optics_groups_of_opposite_contrast_stop_the_run(table, run, tmp_path):
    second = np.arange(200) >= 120
    star = tmp_path / table("a", np.where(second, -1, 1)[:, None, None])
    blocks = phantom.read_star(star)
    blocks["optics"] = phantom.optics_columns(24, 4.0, group=np.array([1, 2])) | {"rlnOpticsGroupName": "g"}
    blocks["optics"]["rlnSphericalAberration"] = np.array([2.7, 2.69])
    blocks["particles"]["rlnOpticsGroup"] = 1 + second
    refusal = run("-i", phantom.write_star(star, blocks), "--backend", "cpu", status=1).stderr
    assert "optics group of image 121" in refusal
    assert "opposite contrast" in refusal


@pytest.mark.parametrize(("factor", "cause"), [(-1, "opposite contrast"), (10, "grey scale"), (2, None)])
def test_saved_sums_that_disagree_stop_a_merge(table, run, tmp_path, factor, cause):
    for name, own in [("a", 1), ("b", factor)]:
        run("-i", table(name, own), "--backend", "cpu", "--half_maps", "--save_sums", f"{name}.h5")
    merge = ["merge", "a.h5", "b.h5", "-o", "m.mrc", "--backend", "cpu"]
    if cause:
        refusal = run(*merge, status=1).stderr
        assert all(words in refusal for words in (cause, "a.h5", "b.h5", "--allow images"))
        assert not (tmp_path / "m.mrc").exists()
    run(*merge, *(["--allow", "images"] if cause else []))


@pytest.mark.shared
@pytest.mark.parametrize(("factor", "cause"), [(1, None), (-1, "opposite contrast"), (5, "grey scale")])
def test_real_particles(shared, run, tmp_path, factor, cause):
    folder = shared / "realdata/betagal"
    blocks = phantom.read_star(folder / "refined.star")
    del blocks["optics"]["rlnMtfFileName"]
    rows = blocks["particles"]
    stack = rows["rlnImageName"][0].split("@")[1]
    in_first_stack = np.char.endswith(rows["rlnImageName"], stack)
    phantom.write_mrc(tmp_path / "own.mrcs", factor * phantom.read_map(folder / stack), 3.54)
    own = phantom.take_rows(rows, in_first_stack)
    own["rlnImageName"] = [name.replace(stack, str(tmp_path / "own.mrcs")) for name in own["rlnImageName"]]
    phantom.write_star(tmp_path / "a.star", blocks | {"particles": phantom.take_rows(rows, ~in_first_stack)})
    phantom.write_star(tmp_path / "b.star", blocks | {"particles": own})
    job = ["-i", "a.star", "b.star", "--datadir", folder, "--box", 16, "--backend", "cpu"]
    assert (cause or "") in run(*job, status=1 if cause else 0).stderr
