"""Other people's files: each reconstructs, or is refused for its true reason."""

import numpy as np
import pytest

import phantom

NO_STACK = "cannot find the stack"
NO_POSES = "it has no poses"
NO_TABLE = "not a particle table"

# The pixel size of the map, or the reason for refusing.
OUTCOMES = {
    "aspire/rln_proj_64_shifted.star": 1.0,
    "aspire/rln_proj_65_centered.star": 1.0,
    "aspire/sample_data_model.star": NO_TABLE,
    "aspire/sample_incomplete_ctf_params.star": "no rlnVoltage",
    "aspire/sample_particles_relion30.star": 1.338,
    "aspire/sample_particles_relion31.star": 1.4,
    "aspire/sample_relion_one_image.star": NO_STACK,
    "cryodrgn/FinalRefinement-OriginalParticles-PfCRT.star": NO_STACK,
    "cryodrgn/cryosparc_J2_particles_exported.cs": "it has no 3-D poses",
    "cryodrgn/cryosparc_P12_J24_001_particles.cs": NO_STACK,
    "cryodrgn/empiar_10076_7.star": NO_POSES,
    "cryodrgn/relion31.6opticsgroups.star": NO_STACK,
    "cryodrgn/relion31.star": 2.806,
    "cryodrgn/relion31.v2.star": 2.806,
    "cryodrgn/relion5.star": NO_STACK,
    "cryodrgn/sta_testing_bin8.star": 1.96,
    "emtable/run_it016_data.star": NO_STACK,
    "starfile/empty_loop.star": NO_TABLE,
    "starfile/loop_double_quote.star": NO_TABLE,
    "starfile/one_loop.star": "subtomograms",
    "starfile/postprocess.star": NO_TABLE,
    "tomodrgn/warptools_test_4-tomos_10-ptcls_box-32_angpix-12.star": "tomography table",
    "xmipp/noXmipp.xmd": NO_TABLE,
    "xmipp/test.xmd": NO_POSES,
    "xmipp/testBlock.xmd": NO_POSES,
    "xmipp_metadata/input_particles.xmd": NO_STACK,
}


@pytest.fixture
def real(shared):
    return shared / "realdata"


@pytest.fixture
def map_of_images(reconstruct, tmp_path):
    def reconstruct_images(stack, count):
        names = [f"{number}@{stack}" for number in range(1, count + 1)]
        angles = phantom.random_angles(np.random.default_rng(1), count).T
        return reconstruct(phantom.write_xmd(tmp_path / "t.xmd", {"image": names, "rot": angles[0], "tilt": angles[1]}))

    return reconstruct_images


@pytest.mark.parametrize(("name", "outcome"), OUTCOMES.items())
def test_table(real, run, tmp_path, name, outcome):
    refused = isinstance(outcome, str)
    done = run("-i", real / name, "-o", "m.mrc", "--box", 32, status=1 if refused else 0)
    if refused:
        assert outcome in done.stderr
        assert not (tmp_path / "m.mrc").exists()
    else:
        box = len(phantom.read_map(stack_of(real / name))[0])
        assert phantom.read_voxel_size(tmp_path / "m.mrc") == pytest.approx(outcome * box / 32, rel=1e-4)
        assert phantom.read_map(tmp_path / "m.mrc").std() > 0


def stack_of(table):
    names = next(block["rlnImageName"] for block in phantom.read_star(table).values() if "rlnImageName" in block)
    return table.parent / names[0].split("@")[1]


@pytest.mark.parametrize(
    ("name", "count"),
    [("emtable/run_it016_data.star", 4748), ("cryodrgn/cryosparc_P12_J24_001_particles.cs", 2019)],
)
def test_tables_without_images_lack_nothing_else(real, run, name, count):
    done = run("inspect", "-i", real / name, "--ctf", status=1)
    (only_problem,) = done.stderr.partition("error: ")[2].splitlines()
    assert "stacks are missing" in only_problem
    assert NO_STACK in only_problem
    assert str(count) in done.stdout.replace(",", "")


def test_a_missing_voltage_is_refused_only_with_ctf(real, run):
    table = real / "aspire/sample_incomplete_ctf_params.star"
    assert "needs the voltage" in run("-i", table, "--ctf", status=1).stderr


def test_xmipps_stack_is_the_same_in_each_format(real, map_of_images):
    expected = map_of_images(real / "xmipp/smallStack.mrcs", 4)
    for name in ("smallStack.stk", "smallStack.img", "smallStack.hed"):
        assert np.array_equal(map_of_images(real / "xmipp" / name, 4), expected)


def test_a_float16_stack(real, map_of_images, tmp_path):
    stack = real / "tomodrgn/Unt_050_12.00A_000001.mrcs"
    as_float32 = phantom.write_mrc(tmp_path / "s.mrcs", phantom.read_map(stack))
    assert np.array_equal(map_of_images(stack, 37), map_of_images(as_float32, 37))


@pytest.mark.parametrize("name", ["singleImage.spi", "singleImage_swap.spi"])
def test_spider_images_too_small_to_use(real, run, tmp_path, name):
    table = phantom.write_xmd(tmp_path / "t.xmd", {"image": str(real / "xmipp" / name), "rot": 1, "tilt": 50})
    assert "images of 3 x 3 pixels" in run("-i", table, status=1).stderr


@pytest.mark.parametrize(
    "name", ["aspire/sample_particles_relion30.star", "cryodrgn/relion31.star", "cryodrgn/sta_testing_bin8.star"]
)
def test_sound_real_sets_get_no_warning(real, run, name):
    done = run("-i", real / name, "--ctf", "--box", 32, "--strict")
    assert ("Warp" in done.stderr) == ("sta_testing" in name)
