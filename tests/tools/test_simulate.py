"""The `simulate` subcommand, judged by numpy."""

import resource

import numpy as np
import pytest

import phantom

SMALL = ["--box", 32, "--count", 40, "--gaussians", 24]


@pytest.fixture
def simulate(run, tmp_path):
    def images(name, *options):
        run("simulate", "-o", name, *SMALL, *options)
        return phantom.read_map(tmp_path / f"{name}.mrcs")

    return images


def numbers(columns, *labels):
    return np.array([columns[label] for label in labels], float).T


@pytest.mark.parametrize("with_ctf", [False, True])
def test_images_are_central_slices_of_the_true_volume(simulate, with_ctf, tmp_path):
    images = simulate("set", "--sampling", 6, *["--ctf"] * with_ctf)
    truth = phantom.read_map(tmp_path / "set_truth.mrc")
    rows = phantom.read_star(tmp_path / "set.star")["particles"]
    poses = phantom.euler_matrix(numbers(rows, "rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"))
    shifts = numbers(rows, "rlnOriginXAngst", "rlnOriginYAngst") / 6

    k = np.random.default_rng(1).uniform(-0.25, 0.25, (2, 50))  # cycles a pixel

    def waves(frequencies):
        return np.exp(-2j * np.pi * frequencies[..., None] * phantom.coordinates(32))

    for index in (0, 17, 39):
        expected = np.einsum("kx,ky,kz,zyx->k", *waves(poses[index, :2].T @ k), truth, optimize=True)
        expected *= np.exp(2j * np.pi * shifts[index] @ k)
        if with_ctf:
            defocus = numbers(rows, "rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle")[index]
            expected *= np.sin(phantom.ctf_phase(*k / 6, defocus)).ravel()
        assert phantom.difference(np.einsum("kx,ky,yx->k", *waves(k), images[index]), expected) < 1e-3
    assert phantom.read_voxel_size(tmp_path / "set_truth.mrc") == pytest.approx(6)


@pytest.mark.parametrize("table", ["set.star", "set.xmd"])
def test_both_tables_reconstruct_to_the_true_volume(run, table):
    run("simulate", "-o", "set", "--box", 33, "--count", 150, "--sym", "t", "--ctf", "--sampling", 5)
    run("-i", table, "-o", "map.h5", "--sym", "t", "--ctf")
    run("compare", "map.h5", "set_truth.mrc", "--max_error", 0.003)


def test_noise_has_the_stated_ratio_and_is_white(simulate):
    clean = simulate("clean", "--ctf")
    noise = simulate("noisy", "--ctf", "--snr", 0.25) - clean
    assert clean.var() / noise.var() == pytest.approx(0.25, rel=0.05)
    for axis in range(3):
        assert abs(np.mean(noise * np.roll(noise, 1, axis))) < 0.03 * noise.var()


def test_only_the_seed_decides_the_bytes(simulate):
    options = ["--ctf", "--snr", 1, "--sampling", 2]
    first = simulate("first", *options, "--thr", 1)
    assert np.array_equal(simulate("again", *options, "--thr", 3), first)
    assert phantom.difference(simulate("other", *options, "--seed", 2), first) > 0.5


def test_float16_is_the_nearest_value(simulate, tmp_path):
    full, half = simulate("full"), simulate("half", "--float16")
    assert (tmp_path / "half.mrcs").stat().st_size == 1024 + 2 * full.size
    assert np.all(abs(half - full) <= abs(full.astype(np.float16) - full))


def test_preferred_views_and_shifts(run, tmp_path):
    run("simulate", "-o", "set", "--box", 8, "--count", 2000, "--gaussians", 1, "--preferred", 0.6, "--shift", 0.5)
    (rows,) = phantom.read_star(tmp_path / "set.xmd").values()
    assert np.mean(numbers(rows, "angleTilt") < 15) == pytest.approx(0.607, abs=0.04)
    assert 0.49 < abs(numbers(rows, "shiftX", "shiftY")).max() <= 0.5


def test_many_stacks_with_shuffled_rows_hold_the_same_set(run, reconstruct, tmp_path):
    options = ["--box", 16, "--count", 310, "--snr", 1]
    run("simulate", "-o", "one", *options)
    few_files = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))  # noqa: E731
    run("simulate", "-o", "many", *options, "--stacks", 150, "--shuffle", preexec_fn=few_files)
    stacks = [phantom.read_map(tmp_path / f"many_{number:04}.mrcs") for number in range(1, 151)]
    assert np.array_equal(np.concatenate(stacks), phantom.read_map(tmp_path / "one.mrcs"))
    names = [name.split("@")[1] for name in phantom.read_star(tmp_path / "many.star")["particles"]["rlnImageName"]]
    assert names != sorted(names)
    assert phantom.difference(reconstruct("many.star"), reconstruct("one.star")) < 2e-5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "-o PREFIX"),
        ("-o folder/", "-o PREFIX"),
        ("-o set --box 2", "--box must be from 4"),
        ("-o set --count -1", "--count must be from 1"),
        ("-o set --count 1.5", "--count"),
        ("-o set --snr nan", "--snr"),
        ("-o set --sym c0x", "c0x"),
        ("-o set --count 3 --stacks 4", "--stacks"),
        ("-o set --cou 3", "--cou"),
        ("-o set 64", "'64'"),
        ("-o set --stain", "--realistic"),
        ("-o set --helix 22", "TWIST,RISE"),
        ("-o set --helix 22,0", "rise"),
        ("-o set --helix 22,5 --sym t", "cN or dN"),
        ("-o set --tilts 3 --classes 2", "--tilts"),
    ],
)
def test_wrong_usage_is_named(run, arguments, message, tmp_path):
    assert message in run("simulate", *arguments.split(), status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_failure_leaves_no_file(run, tmp_path):
    (tmp_path / "set_0002.mrcs").mkdir()
    assert "set_0002.mrcs" in run("simulate", "-o", "set", *SMALL, "--stacks", 2, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["set_0002.mrcs"]


def test_realistic_particles_give_the_true_volume_and_misbehave(run, reconstruct, tmp_path):
    options = ["--realistic", "--box", 40, "--count", 800, "--gaussians", 60, "--snr", 0.3]
    run("simulate", "-o", "set", *options, "--thr", 1)
    run("simulate", "-o", "again", *options, "--thr", 3, "--shuffle")
    images, truth = (phantom.read_map(tmp_path / name) for name in ("set.mrcs", "set_truth.mrc"))
    assert np.array_equal(images, phantom.read_map(tmp_path / "again.mrcs"))
    assert phantom.fsc(reconstruct("set.star"), truth)[2:10].min() > 0.8
    assert phantom.difference(reconstruct("again.xmd"), reconstruct("set.star")) < 1e-4

    rows = phantom.read_star(tmp_path / "set.star")["particles"]
    assert len(set(rows["rlnMicrographName"])) == len(set(rows["rlnDefocusU"])) == 10
    assert len(set(zip(rows["rlnMicrographName"], rows["rlnCoordinateX"], rows["rlnCoordinateY"], strict=True))) == 800
    corners = images[:, :4, :4]
    assert np.mean(corners[:, 1:] * corners[:, :-1]) > 0.1 * corners.var()  # The noise is not white.

    # Junk is what does not correlate with the volume's slice at its pose.
    k = np.random.default_rng(1).uniform(-0.15, 0.15, (2, 150))
    poses = phantom.euler_matrix(numbers(rows, "rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"))[:200]
    shifts = numbers(rows, "rlnOriginXAngst", "rlnOriginYAngst")[:200] / 3
    ctfs = np.sin(phantom.ctf_phase(*k / 3, numbers(rows, "rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle")[:200]))[:, 0]
    spectrum = np.fft.fftn(np.fft.ifftshift(np.pad(truth, 40)))
    x, y, z = np.rint(120 * np.einsum("nij,ik->jnk", poses[:, :2], k)).astype(int)
    expected = spectrum[z, y, x] * ctfs * np.exp(2j * np.pi * shifts @ k)
    waves = np.exp(-2j * np.pi * k[..., None] * phantom.coordinates(40))
    found = np.einsum("kx,ky,nyx->nk", *waves, images[:200], optimize=True)
    scales = (found * expected.conj()).real.sum(1) / (abs(expected) ** 2).sum(1)
    assert 0.07 < np.mean(scales < 0.45 * np.median(scales)) < 0.25


def test_each_class_has_its_own_volume(run, reconstruct, tmp_path):
    run("simulate", "-o", "set", "--box", 24, "--count", 300, "--classes", 2, "--shift", 0)
    truths = [phantom.read_map(tmp_path / f"set_truth{ending}.mrc") for ending in ("", "_class002")]
    assert phantom.difference(*truths) > 0.1
    for number, truth in enumerate(truths, 1):
        assert phantom.error(reconstruct("set.star", "--class", number), truth) < 0.02


def test_a_helix_has_its_twist_and_its_tubes(run, tmp_path):
    run("simulate", "-o", "set", *SMALL, "--helix", "90,12")
    truth = phantom.read_map(tmp_path / "set_truth.mrc")[:, 1:, 1:]
    assert phantom.difference(truth[4:], np.rot90(truth, -1, (1, 2))[:-4]) < 1e-4
    assert phantom.difference(truth[4:], truth[:-4]) > 0.5
    rows = phantom.read_star(tmp_path / "set.star")["particles"]
    assert len(set(zip(rows["rlnHelicalTubeID"], rows["rlnRandomSubset"], strict=True))) == 4


@pytest.mark.parametrize("kind", ["--stain", "--phase_plate"])
def test_both_tables_describe_stain_and_phase_plates(kind, run, reconstruct, tmp_path):
    run("simulate", "-o", "set", "--realistic", kind, "--box", 32, "--count", 400, "--gaussians", 24, "--snr", 1)
    found = reconstruct("set.star")
    assert phantom.fsc(found, phantom.read_map(tmp_path / "set_truth.mrc"))[2:6].min() > 0.8
    assert phantom.difference(reconstruct("set.xmd"), found) < 1e-3
