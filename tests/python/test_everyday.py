"""Tables in memory, selections, matrices, pickles and notebooks."""

import copy
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest

import phantom
from tomography.project import BOX, Maker

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    data = phantom.make_set(tmp_path_factory.mktemp("my noisy set"), box=32, count=400, with_ctf=True, snr=0.5)
    blocks = data.star_blocks()
    blocks["particles"]["rlnClassNumber"] = np.arange(400) // 2 % 2 + 1
    phantom.write_star(data.star, blocks)
    return data


def test_the_keywords_are_the_command_lines(noisy, reconstruct, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(100, 700))
    line = "--select rlnClassNumber=1 rlnAngleTilt>20 --indices rows.npy --random 99 7 --recenter 4 0 -2.5 --crop 20"
    expected = reconstruct(noisy.star, noisy.star, *line.split(), "--flip_hand", "--ctf")
    keywords = {"select": ["rlnClassNumber=1", "rlnAngleTilt>20"], "random": (99, 7), "recenter": np.r_[4, 0, -2.5]}
    for indices in (tmp_path / "rows.npy", range(100, 700), np.isin(np.arange(800), range(100, 700))):
        found = recfourier.reconstruct(
            [noisy.star, noisy.star], indices=indices, crop=20, flip_hand=True, ctf=True, voxel_size=4.1, **keywords
        )
        assert np.array_equal(found.map, expected)
        assert found.voxel_size == 4.1
    with pytest.raises(recfourier.Error, match="<indices> lists the index 400"):
        recfourier.reconstruct(noisy.star, indices=[1, 400])
    with pytest.raises(recfourier.UsageError, match="maxres, which is RELION's"):
        recfourier.reconstruct(noisy.star, maxres=20)


def test_what_starfile_reads_is_a_table(noisy, reconstruct, monkeypatch):
    blocks = pytest.importorskip("starfile").read(noisy.star)
    found = recfourier.reconstruct(blocks, ctf=True, datadir=noisy.stack.parent)
    assert np.array_equal(found.map, reconstruct(noisy.star, "--ctf"))

    particles = blocks["particles"].query("rlnClassNumber == 2").copy()
    particles["rlnImageName"] = particles["rlnImageName"].str.replace("@", f"@{noisy.stack.parent}/")
    particles["note"] = ["", "two words", None, "# no comment"] * 50
    expected = reconstruct(noisy.star, "--ctf", "--class", 2)
    assert np.array_equal(recfourier.reconstruct(blocks | {"particles": particles}, ctf=True).map, expected)
    monkeypatch.chdir(noisy.stack.parent)
    flat = particles.merge(blocks["optics"])
    assert phantom.difference(recfourier.reconstruct([flat[:90], flat[90:]], ctf=True).map, expected) < 1e-4
    flat.loc[4, "rlnAngleRot"] = np.nan
    with pytest.raises(recfourier.Error, match=r"<table>, row 5, .*rlnAngleRot"):
        recfourier.reconstruct(flat, ctf=True)
    with pytest.raises(TypeError, match="a path, a DataFrame or a dict"):
        recfourier.reconstruct(np.zeros(3))


def test_so_are_a_projects_particles_and_its_optimisation_set(tmp_path, monkeypatch):
    starfile = pytest.importorskip("starfile")
    project = Maker("angles").make(tmp_path)
    monkeypatch.chdir(tmp_path)
    expected = recfourier.reconstruct(project.table, particle_box=BOX).map
    found = recfourier.reconstruct(starfile.read("particles.star"), tomograms="tomograms.star", particle_box=BOX)
    assert phantom.difference(found.map, expected) < 1e-5
    names = {"rlnTomoParticlesFile": "particles.star", "rlnTomoTomogramsFile": "tomograms.star"}
    assert np.array_equal(recfourier.reconstruct(names, particle_box=BOX).map, expected)


def test_insert_takes_rotation_matrices(tmp_path):
    angles = phantom.random_angles(np.random.default_rng(1), 200)
    angles[:40, 1] = [0, 180, 1e-4, 179.9999] * 10
    data = phantom.make_set(tmp_path, angles=angles, snr=1)
    matrices = phantom.euler_matrix(angles)
    results = []
    for poses in (angles, matrices):
        reconstructor = recfourier.Reconstructor(24, strict=True, backend="cpu")
        reconstructor.insert(data.images, poses, data.shifts)
        results.append(reconstructor.finish().map)
    assert phantom.difference(*results) < 1e-3
    for wrong, message in ((-matrices, "a reflection"), (1.1 * matrices, "not a rotation"), (matrices[:, :2], "shape")):
        with pytest.raises(recfourier.UsageError, match=message):
            reconstructor.insert(data.images, wrong)


def test_a_reconstructor_has_the_frame_too(small_set):
    frame = {"recenter": (4, -6, 2), "crop": 16, "flip_hand": True, "voxel_size": 4.2}
    reconstructor = recfourier.Reconstructor(24, sampling=small_set.pixel, **frame)
    reconstructor.insert(small_set.images, small_set.angles, small_set.shifts)
    result = reconstructor.finish()
    assert phantom.difference(result.map, recfourier.reconstruct(small_set.star, **frame).map) < 1e-4
    assert result.voxel_size == 4.2


@pytest.mark.allow("symmetry")
def test_a_pickled_result_saves_the_same_files(noisy, tmp_path):
    results = [recfourier.reconstruct(noisy.star, ctf=True, class_="all", local_resolution=True, reslog=True)]
    results.append(recfourier.reconstruct(noisy.xmd, sym="c2"))
    results[-1].map[0, 0, 0] = 7
    names = recfourier.reconstruct(noisy.star, ctf=True, half_maps=True).save(tmp_path / "given.mrc")
    results.append(recfourier.validate(*names[:2]))
    for result in results:
        expected = {name: (tmp_path / name).read_bytes() for name in result.save(tmp_path / "map.h5")}
        for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
            assert (repr(twin), twin.notices) == (repr(result), result.notices)
            assert {name: (tmp_path / name).read_bytes() for name in twin.save(tmp_path / "map.h5")} == expected
    with pytest.raises(recfourier.Error, match="given_half1"):
        twin.save(tmp_path / "given_half1.mrc")


def test_a_result_comes_back_from_another_process(small_set, python):
    code = """
        import sys, concurrent.futures, multiprocessing, recfourier
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            result = pool.submit(recfourier.reconstruct, sys.argv[1], half_maps=True).result()
        print(result.map.shape, result.images, len(result.fsc))
    """
    assert python(code, small_set.star).stdout == "(24, 24, 24) 200 13\n"


def test_a_notebook_shows_the_fsc_and_the_warnings_as_text(noisy, tmp_path):
    def page(result):
        return ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")

    result = recfourier.reconstruct(noisy.star, ctf=True, validate=True)
    curves = [
        np.array([p.split(",") for p in line.get("points").split()], float) for line in page(result).iter("polyline")
    ]
    for points, curve in zip(curves, (result.validation.corrected_fsc, result.validation.unmasked_fsc), strict=True):
        assert np.corrcoef(points[:, 1], curve[1:])[0, 1] < -0.999
    assert f"corrected: {result.resolution:.2f} Å" in "".join(page(result).itertext())
    assert len(page(recfourier.reconstruct(noisy.star, class_="all", half_maps=True)).findall(".//polyline")) == 2

    table = phantom.write_xmd(
        tmp_path / "<b>&.xmd", noisy.xmd_columns() | {"weight": [1e5] + [1] * (len(noisy.images) - 1)}
    )
    doubtful = page(recfourier.reconstruct(table, datadir=noisy.stack.parent, weight=True))
    assert "<b>&.xmd" in doubtful.find("pre").text
    assert doubtful.find("svg") is None


def test_the_notice_of_a_missing_gpu_comes_once(small_set, python):
    code = """
        import sys, warnings, recfourier
        warnings.simplefilter("always")
        recfourier.reconstruct(sys.argv[1])
        recfourier.Reconstructor(24)
        assert "using the CPU" in recfourier.reconstruct(sys.argv[1]).notices[0]
    """
    assert python(code, small_set.star, env={"CUDA_VISIBLE_DEVICES": ""}).stderr.count("using the CPU") == 1
