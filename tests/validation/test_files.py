"""Which files a validation leaves, keeps and removes, and what their headers carry."""

import resource

import h5py
import mrcfile
import numpy as np
import pytest

import phantom
from validation import halves

VALIDATED = {"", "_half1", "_half2", "_mask", "_sharp"}
TEXTS = {"m_fsc.star", "m_fsc.xml", "m_postprocess.star", "m_validation.json"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("files"), box=24, count=260, snr=1)


def names(folder):
    return {file.name for file in folder.iterdir() if file.name.startswith(("m.", "m_", "."))}


def with_classes(data, folder, classes):
    blocks = data.star_blocks()
    blocks["particles"]["rlnClassNumber"] = classes
    return [phantom.write_star(folder / "classes.star", blocks), "--datadir", data.stack.parent, "--class", "all"]


@pytest.mark.parametrize("end", ["mrc", "h5", "vol"])
def test_validate_keeps_the_users_map_and_replaces_its_own_mean(run, data, given, end, tmp_path):
    run(data.star, "-o", f"m.{end}", "--regularize")
    before = (tmp_path / f"m.{end}").read_bytes()
    done = run("validate", f"m_half1.{end}", f"m_half2.{end}", "-o", f"m.{end}", "--strict")
    assert f"m.{end} is there already" in done.stderr
    assert names(tmp_path) == TEXTS | {f"m{part}.{end}" for part in VALIDATED}
    assert halves.summary(tmp_path, "m")["files"]["map"] == f"m.{end}"
    run("validate", *given.files, "-o", f"m.{end}")
    assert (tmp_path / f"m.{end}").read_bytes() == before
    assert halves.summary(tmp_path, "m")["files"]["map"] is None  # It is not these halves' map.
    assert {f"m_half1.{end}", f"m_half2.{end}"} <= names(tmp_path)  # It keeps its own.

    run("validate", f"m_half1.{end}", f"m_half2.{end}", "-o", f"mean.{end}")
    run("validate", *given.files, "-o", f"mean.{end}")
    assert phantom.read_map(tmp_path / f"mean.{end}") == pytest.approx(np.mean(given.read(), axis=0), abs=1e-6)


def test_validate_keeps_another_programs_map_but_not_an_empty_file(run, given, tmp_path):
    phantom.write_mrc(tmp_path / "m.mrc", given.truth, 2, is_volume=True)
    (tmp_path / "n.mrc").touch()
    for name, expected in (("m.mrc", given.truth), ("n.mrc", np.mean(given.read(), axis=0))):
        run("validate", *given.files, "-o", name)
        assert phantom.read_map(tmp_path / name) == pytest.approx(expected, abs=1e-6)


def placed_halves(given, folder, axes=(1, 2, 3)):
    """With the origin (10, -20, 30.5) and the start (-24, 5, 7), in files with these axes."""
    for half, volume in enumerate(given.read(), 1):
        with mrcfile.new(folder / f"placed{half}.mrc", np.ascontiguousarray(volume, np.float32)) as file:
            file.voxel_size = 2
            file.header.origin = (10, -20, 30.5)
            file.header.mapc, file.header.mapr, file.header.maps = axes
            file.nstart = tuple((-24, 5, 7)[axis - 1] for axis in axes)
    return folder / "placed1.mrc", folder / "placed2.mrc"


def placement(path):
    assert mrcfile.validate(path)
    with mrcfile.open(path) as file:
        return file.header.origin.tolist(), file.nstart.tolist()


@pytest.mark.parametrize("axes", [(1, 2, 3), (3, 1, 2)])
def test_every_output_lies_on_the_half_maps(run, given, axes, tmp_path):
    files = placed_halves(given, tmp_path, axes)
    run("validate", *files, "-o", "m.mrc", "--local_resolution", "--strict")
    for part in ("", "_mask", "_sharp", "_locres", "_locfilt"):
        assert placement(tmp_path / f"m{part}.mrc") == ((10, -20, 30.5), (-24, 5, 7))
    run("validate", *files, "-o", "m.h5", "--sampling", 3)
    with h5py.File(tmp_path / "m_sharp.h5") as file:
        attributes = file["MDF/images/0"].attrs
        assert [attributes[f"EMAN.origin_{axis}"][0] for axis in "xyz"] == [15, -30, 45.75]
        assert [attributes[f"EMAN.MRC.n{axis}start"][0] for axis in "xyz"] == [-24, 5, 7]
    assert "Warning: SPIDER files have no origin" in run("validate", *files, "-o", "m.vol").stderr


@pytest.mark.parametrize("end", ["mrc", "h5", "vol"])
def test_no_earlier_file_stays_beside_new_ones(run, data, end, tmp_path):
    noise = phantom.make_set(tmp_path, "noise", snr=1e-8)
    output = ["-o", f"m.{end}"]
    run(data.star, *output, "--local_resolution")
    run(data.star, *output, "--validate")
    assert names(tmp_path) == TEXTS | {f"m{part}.{end}" for part in VALIDATED}
    run(noise.star, *output, "--validate", "--strict", status=1)
    assert names(tmp_path) == TEXTS | {f"m{part}.{end}" for part in VALIDATED}
    assert f"Removed m_sharp.{end}" in run(noise.star, *output, "--validate").stderr
    assert names(tmp_path) == {f"m.{end}", f"m_half1.{end}", f"m_half2.{end}", "m_fsc.star", "m_validation.json"}
    run(data.star, *output)
    assert names(tmp_path) == {f"m.{end}"}


def test_other_files_and_inputs_stay(run, data, tmp_path):
    run(data.star, "-o", "m.h5", "--validate")
    run(data.star, "-o", "m_half1.mrc", "--subset", 1)
    phantom.write_mrc(tmp_path / "m_sharp.mrc", data.truth, data.pixel, is_volume=True)
    before = names(tmp_path)
    run(data.star, "-o", "m.mrc", "--strict")
    assert names(tmp_path) == before | {"m.mrc"}

    (tmp_path / "m_postprocess.star").write_text("# RELION postprocess; version 5.0\n")
    done = run(phantom.make_set(tmp_path, "noise", snr=1e-8).star, "-o", "m.mrc", "--validate")
    for name in ("m_sharp.mrc", "m_postprocess.star"):
        assert f"Warning: {name} is not from this run" in done.stderr
        assert (tmp_path / name).exists()

    run(data.star, "-o", "n.mrc", "--validate")
    run(data.star, "-o", "n.mrc", "--fsc", "n_fsc.star")
    assert {file.name for file in tmp_path.glob("n[._]*")} == {"n.mrc", "n_fsc.star"}


def test_a_class_loses_the_files_that_it_no_longer_has(run, data, tmp_path):
    run(*with_classes(data, tmp_path, np.arange(260) % 3 + 1), "-o", "m.mrc", "--validate")
    run(data.star, "-o", "m_class004.mrc")
    run(*with_classes(data, tmp_path, [2] + [1] * 259), "-o", "m.mrc", "--validate")
    others = {name for name in names(tmp_path) if not name.startswith("m_class001")}
    assert others == {"m_class002.mrc", "m_class004.mrc"}


def test_the_files_of_many_classes_are_not_all_open(run, data, tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    words = with_classes(data, tmp_path, np.arange(260) // 26 + 1)
    run(*words, "-o", "m.mrc", "--validate", "--box", 12, "--backend", "cpu", preexec_fn=few_files)
    run(*words, "-o", "free.mrc", "--validate", "--box", 12, "--backend", "cpu")
    assert len(names(tmp_path)) == len(list(tmp_path.glob("free*"))) > 50
    for file in tmp_path.glob("m_*.mrc"):
        assert np.array_equal(phantom.read_map(file), phantom.read_map(tmp_path / f"free{file.name[1:]}"))


def test_postprocess_star_keeps_a_format_that_the_name_does_not_tell(run, data, tmp_path):
    run(data.star, "-o", "m.vol:mrc", "--validate")
    table = halves.postprocess(tmp_path / "m_postprocess.star")
    found = [table[key] for key in ("UnfilteredMapHalf1", "UnfilteredMapHalf2", "MaskName")]
    assert found == ["m_half1.vol:mrc", "m_half2.vol:mrc", "m_mask.vol:mrc"]
    assert halves.summary(tmp_path, "m")["files"]["mask"] == "m_mask.vol"


def test_a_maps_size_is_checked_before_its_voxels_are_read(run, given, tmp_path):
    """The file is sparse, and reading it would take 32 GB."""
    header = bytearray(given.files[0].read_bytes()[:1024])
    header[:12] = header[28:40] = np.full(3, 2000, np.int32).tobytes()
    with (tmp_path / "huge.mrc").open("wb") as file:
        file.write(header)
        file.truncate(1024 + 4 * 2000**3)

    def little_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))

    for words, message in (
        (["huge.mrc", given.files[1]], "differ in size"),
        ([given.files[0], "huge.mrc"], "differ in size"),
        ([*given.files, "--mask", "huge.mrc"], "has a box of 2000"),
        (["huge.mrc", "huge.mrc", "--max_memory", "1G"], "not enough host memory"),
    ):
        assert message in run("validate", *words, status=1, preexec_fn=little_memory).stderr


def test_half_maps_without_a_voxel_size_need_one(run, given, tmp_path):
    for half, volume in enumerate(given.read(), 1):
        mrcfile.new(tmp_path / f"bare{half}.mrc", volume.astype(np.float32)).close()
    line = ["validate", "bare1.mrc", "bare2.mrc", "-o", "m.mrc"]
    assert "--sampling" in run(*line, status=1).stderr
    assert not names(tmp_path)
    run(*line, "--allow", "pixel_size")
    run(*line, "--sampling", 2)
    run("validate", *given.files, "-o", "stated.mrc")
    assert np.array_equal(*(phantom.read_map(tmp_path / f"{stem}_sharp.mrc") for stem in ("m", "stated")))


def test_windows_closer_than_a_voxel_are_refused(run, given, data):
    assert "at least 8 Å" in run("validate", *given.files, "--sampling", 8, "--local_resolution", 5, status=2).stderr
    assert "at least 8 Å" in run(data.star, "--box", 12, "--local_resolution", 7, status=2).stderr
