"""With no option the map is right, or there is none."""

import numpy as np
import pytest

import input_files
import phantom


@pytest.fixture
def changed(small_ctf_set, tmp_path):
    """changed(optics={...}, label=column) is the arguments for the set with CTFs, with those columns replaced."""

    def write(rows=slice(None), optics=None, **columns):
        blocks = small_ctf_set.star_blocks()
        blocks["particles"] = phantom.take_rows(blocks["particles"] | columns, rows)
        blocks["optics"] |= optics or {}
        return [phantom.write_star(tmp_path / "t.star", blocks), "--datadir", small_ctf_set.star.parent]

    return write


@pytest.mark.parametrize("kind", ["star", "xmd", "cs"])
def test_a_tables_ctf_is_corrected(small_ctf_set, reconstruct, tmp_path, kind):
    data = small_ctf_set
    table = getattr(data, kind, None) or input_files.write_cs(tmp_path / "t.cs", input_files.cs_fields(data))
    job = [table, "--datadir", data.star.parent, "--backend", "cpu", "--strict"]
    found = reconstruct(*job)
    assert np.array_equal(found, reconstruct(*job, "--ctf"))
    assert phantom.error(found, data.truth) < 0.1
    assert phantom.error(reconstruct(*job, "--no_ctf"), data.truth) > 0.5


def test_only_the_option_requires_a_ctf(small_set, run):
    assert "not corrected" in run(small_set.star, "--strict").stderr
    assert "--ctf needs CTF values" in run(small_set.star, "--ctf", status=1).stderr


def test_other_programs_names_correct_nothing_unasked(small_ctf_set, run, reconstruct, tmp_path):
    plain = reconstruct(small_ctf_set.star, "--no_ctf", "--backend", "cpu")
    ours = ["--backend", "cpu", "--strict"]
    run("relion", "--i", small_ctf_set.star, "--o", "r.mrc", *ours)
    xmipp = ["-i", small_ctf_set.star, "-o", "x.mrc", "--method", "least_squares", *ours]
    assert "Notice: the table has CTF values" in run(*xmipp, name="xmipp_reconstruct_fourier").stderr
    for name in "r.mrc", "x.mrc":
        assert np.array_equal(phantom.read_map(tmp_path / name), plain)


def test_tables_with_and_without_a_ctf_are_not_joined(small_set, small_ctf_set, run):
    assert "has none" in run("-i", small_set.star, small_ctf_set.star, status=1).stderr


def test_a_forgotten_passthrough_file_is_named(small_ctf_set, run, reconstruct, tmp_path):
    fields = input_files.cs_fields(small_ctf_set)
    ctf = {name: fields.pop(name) for name in list(fields) if name.startswith("ctf/")}
    job = [input_files.write_cs(tmp_path / "J1_particles.cs", fields), "--datadir", small_ctf_set.star.parent]
    second = input_files.write_cs(tmp_path / "J1_passthrough_particles.cs", ctf | {"uid": fields["uid"]})
    assert second.name in run(*job, status=1).stderr
    assert phantom.error(reconstruct(*job, "--passthrough", second), small_ctf_set.truth) < 0.1


def test_a_table_that_says_its_phases_are_flipped_is_believed(changed, reconstruct):
    expected = reconstruct(*changed(), "--phaseFlipped", "--allow", "fit", "--backend", "cpu")
    found = reconstruct(*changed(optics={"rlnCtfDataArePhaseFlipped": 1}), "--allow", "fit", "--backend", "cpu")
    assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("label", "usual", "odd"),
    [("rlnCtfScalefactor", 1, 300), ("rlnParticleFigureOfMerit", 1, 1e4), ("rlnCtfBfactor", 10, -3000)],
)
def test_the_map_is_that_of_the_other_rows(changed, run, reconstruct, tmp_path, label, usual, odd):
    column = {label: np.where(np.isin(np.arange(200), [6, 90]), odd, usual)}
    options = ["--weight", "--backend", "cpu"]
    expected = reconstruct(*changed(np.delete(np.arange(200), [6, 90]), **column), *options)
    assert "2 rows (7, 91)" in run(*changed(**column), *options, "-o", "m.mrc").stderr
    assert np.array_equal(phantom.read_map(tmp_path / "m.mrc"), expected)


def test_a_stop_changes_no_file_and_can_be_overruled(changed, run, tmp_path):
    job = [*changed(rlnCtfScalefactor=np.where(np.arange(200) < 5, 300, 1)), "-o", "m.mrc"]
    (tmp_path / "m.mrc").write_text("earlier")
    assert "--allow ctf" in run(*job, status=1).stderr
    run(*job, "--allow", "angles", status=1)
    assert (tmp_path / "m.mrc").read_text() == "earlier"
    assert "Notice: overruled by --allow ctf" in run(*job, "--allow", "ctf", "fit", "--strict").stderr
    run(*job, env={"RECFOURIER_ALLOW": "fit, ctf"})
    assert "RECFOURIER_ALLOW" in run(*job, env={"RECFOURIER_ALLOW": "ctg"}, status=2).stderr


@pytest.mark.parametrize("options", [["--ctf"], ["--validate", "--no_ctf"], ["--helix", 30, 4, 3, "--no_ctf"]])
def test_a_pixel_size_that_is_only_a_placeholder_stops_the_run(small_ctf_set, run, tmp_path, options):
    phantom.write_mrc(tmp_path / small_ctf_set.stack.name, small_ctf_set.images, 1.0)
    table = phantom.write_xmd(tmp_path / "t.xmd", small_ctf_set.xmd_columns())
    assert "--allow pixel_size" in run(table, *options, status=1).stderr
    run("inspect", table, *options, "--sampling", 4)
    run("inspect", table, "--no_ctf")


def used(done):
    return int(next(line for line in done.stdout.splitlines() if line.startswith("Particles")).split()[1])


@pytest.mark.parametrize("form", ["lines", "brackets", "int", "float"])
def test_a_zero_or_one_for_every_row_is_a_mask(small_set, reconstruct, tmp_path, form):
    mask = (np.arange(200) % 3 == 0).astype(int)
    np.savetxt(tmp_path / "rows.txt", np.flatnonzero(mask), "%d")
    path = tmp_path / ("mask.npy" if form in ("int", "float") else "mask.txt")
    if path.suffix == ".npy":
        np.save(path, mask.astype(form))
    else:
        path.write_text("\n".join(map(str, mask)) if form == "lines" else str(mask.tolist()))
    maps = (reconstruct(small_set.star, "--indices", name, "--backend", "cpu") for name in (path, "rows.txt"))
    assert np.array_equal(*maps)


@pytest.mark.parametrize(("values", "reason"), [(np.arange(200) % 5, "a label"), (np.arange(150) % 2, "mask of 150")])
def test_labels_and_masks_of_another_table_are_refused(small_set, run, tmp_path, values, reason):
    np.save(tmp_path / "i.npy", values)
    assert reason in run(small_set.star, "--indices", "i.npy", status=1).stderr


@pytest.fixture
def named(changed):
    names = [f"MotionCorr/job002/mic_{row // 10:03d}.mrc" for row in range(200)]
    return ["inspect", *changed(rlnMicrographName=names, rlnClassNumber=np.arange(200) % 4 + 1), "--select"]


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("rlnClassNumber=[1,2,3]", "holds numbers"),
        ("rlnClassNumber!=1-3", "holds numbers"),
        ("rlnClassNumber=1*", "holds numbers"),
        ("rlnVoltage=high", "holds numbers"),
        ("rlnClassNumber!=9", "excludes nothing"),
        ("rlnMicrographName!=mic_4.mrc", "excludes nothing"),
    ],
)
def test_a_condition_that_cannot_have_been_meant_is_wrong_usage(named, run, condition, reason):
    assert reason in run(*named, condition, status=2).stderr


@pytest.mark.parametrize(
    ("conditions", "count"),
    [
        (["rlnMicrographName!=mic_004.mrc"], 190),
        (["rlnMicrographName=mic_004.mrc,MotionCorr/job002/mic_005.mrc,mic_999.mrc"], 20),
        (["rlnMicrographName=mic_00?.mrc"], 100),
        (["rlnMicrographName=*1[0-2].mrc,*/mic_003*,*9*"], 60),
        (["rlnMicrographName=*"], 200),
        (["rlnImageName=set.mrcs"], 200),
        (["rlnClassNumber=1", "rlnClassNumber!=2"], 50),
    ],
)
def test_a_files_name_matches_without_its_folder(named, run, conditions, count):
    assert used(run(*named, *conditions)) == count
