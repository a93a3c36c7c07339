"""What cryoSPARC's fields mean, against images and maps that NumPy made from the formulas."""

import numpy as np
import pytest

import input_files
import phantom

COUNT = 150


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("cryosparc"), count=COUNT, seed=5)


@pytest.fixture
def from_cs(data, run, tmp_path):
    """Returns the map and stderr."""

    def reconstruct_fields(fields, *options, folder=data.stack.parent):
        table = input_files.write_cs(tmp_path / "p.cs", fields)
        done = run("-i", table, "-o", "map.mrc", "--datadir", folder, *options)
        return phantom.read_map(tmp_path / "map.mrc"), done.stderr

    return reconstruct_fields


def pick(fields, rows):
    return {name: values[rows] for name, values in fields.items()}


def test_rows_that_were_never_aligned_are_left_out(data, from_cs):
    fields = input_files.cs_fields(data)
    aligned = np.arange(COUNT) % 5 != 0
    fields["alignments3D/pose"][~aligned] = fields["alignments3D/shift"][~aligned] = 0
    fields["alignments3D/pose"][1] = 0  # A top view, which its shift tells apart.
    found, said = from_cs(fields)
    assert "30 of 150 rows have a pose and a shift of exactly 0" in said
    assert np.array_equal(found, from_cs(pick(fields, aligned))[0])


@pytest.mark.parametrize("layout", ["class3D", "multi"])
def test_3d_classification_gives_the_classes(data, from_cs, layout):
    fields = input_files.cs_fields(data) | {"alignments3D/class": np.zeros(COUNT, "<u4")}
    best = np.arange(COUNT) % 3
    posteriors = np.where(best[:, None] == np.arange(3), 0.6, 0.2)
    if layout == "multi":
        classes = {"alignments3D_multi/class_posterior": posteriors}
    else:
        classes = {f"alignments_class3D_{k}/class_posterior": posteriors[:, k] for k in range(3)}
    assert np.array_equal(from_cs(fields | classes, "--class", 1)[0], from_cs(pick(fields, best == 0))[0])


@pytest.mark.parametrize(("dark", "mode"), [(slice(None), 2), (slice(None, None, 3), 2), (slice(40), 1)])
def test_the_sign_gives_each_image_its_contrast(data, from_cs, tmp_path, dark, mode):
    fields = input_files.cs_fields(data)
    fields["blob/sign"][dark] = 1
    images = -1000 * fields["blob/sign"][:, None, None] * data.images / data.images.max()
    input_files.write_mrc(tmp_path / data.stack.name, np.rint(images), mode=mode)
    found, said = from_cs(fields, folder=tmp_path)
    assert "negated" in said
    assert phantom.error(found * data.images.max() / 1000, data.truth) < 0.03


def test_a_stack_with_as_many_images_as_pixels(data, from_cs, tmp_path):
    fields = pick(input_files.cs_fields(data), slice(24))
    expected = from_cs(fields)[0]
    input_files.write_mrc(tmp_path / "cube.mrc", data.images[:24], space_group=1)
    input_files.write_mrc(tmp_path / "rest.mrc", data.images[:30], space_group=1)
    fields["blob/path"] = np.array([b"cube.mrc"] + 23 * [b"rest.mrc"])
    assert phantom.difference(from_cs(fields, folder=tmp_path)[0], expected) < 1e-5


def test_a_filament_stays_in_one_half(data, from_cs, tmp_path):
    fields = input_files.cs_fields(data)
    del fields["alignments3D/split"]
    fields["location/micrograph_uid"] = np.uint64(2**63) + np.arange(COUNT, dtype="<u8") % 2
    fields["filament/filament_uid"] = np.ones(COUNT, "<u4")
    half = from_cs(fields, "--subset", 1)[0]
    wanted = [from_cs(pick(fields, slice(first, None, 2)))[0] for first in (0, 1)]
    assert min(phantom.difference(half, one) for one in wanted) < 1e-5


# Each is about a radian where the phantom's signal ends.
TERMS = {
    "ctf/shift_A": [1.5, -1.0],
    "ctf/tilt_A": [9e5, 5e5],
    "ctf/trefoil_A": [-2e6, 3e6],
    "ctf/tetra_A": [4e8, -3e8, -1e9, 2e9],
}


def aberrated_images(data, sign):
    """The images with their CTF and all four terms, made in a wider frame."""
    box = data.images.shape[-1]
    x, y = np.fft.rfftfreq(2 * box, data.pixel), np.fft.fftfreq(2 * box, data.pixel)[:, None]
    k, theta, wavelength = np.hypot(x, y), np.arctan2(y, x), 0.0196875
    shift, tilt, trefoil, tetra = TERMS.values()

    def wave(pair, fold):
        return pair[0] * np.cos(fold * theta) + pair[1] * np.sin(fold * theta)

    odd = 2 * np.pi * (k * wave(shift, 1) - wavelength**2 * k**3 * (wave(tilt, 1) + wave(trefoil, 3) / 3))
    even = np.pi * wavelength**3 * k**4 * (2 * wave(tetra[:2], 2) + wave(tetra[2:], 4) / 2)
    transfer = np.sin(phantom.ctf_phase(x, y, data.defocus) - even) * np.exp(1j * sign * odd)
    frame = (2 * box, 2 * box)
    return np.fft.irfft2(np.fft.rfft2(data.images, frame) * transfer, frame)[:, :box, :box]


@pytest.fixture
def aberrated(tmp_path):
    def make(sign):
        data = phantom.make_set(tmp_path, count=300, seed=2)
        data.defocus = phantom.random_defocus(np.random.default_rng(1), 300)
        phantom.write_mrc(data.stack, aberrated_images(data, sign), data.pixel)
        return data.truth, input_files.cs_fields(data) | {name: np.tile(v, (300, 1)) for name, v in TERMS.items()}

    return make


def test_every_higher_order_term_is_applied(aberrated, from_cs, tmp_path):
    truth, fields = aberrated(+1)
    found, said = from_cs(fields, "--ctf", folder=tmp_path)
    best = phantom.error(found, truth)
    assert best < 0.03
    assert "--odd_aberrations" in said
    for name in TERMS:
        without = fields | {name: 0 * fields[name]}
        assert phantom.error(from_cs(without, "--ctf", folder=tmp_path)[0], truth) > 2 * best, name


def test_beam_tilt_needs_no_spherical_aberration(aberrated, from_cs, tmp_path):
    _, fields = aberrated(+1)
    maps = [from_cs(fields | {"ctf/cs_mm": np.full(300, cs)}, "--ctf", folder=tmp_path)[0] for cs in (0, 0.1)]
    assert phantom.difference(*maps) < 1e-3


@pytest.mark.parametrize(("sign", "right"), [(-1, "reversed"), (0, "off")])
def test_odd_aberrations_can_be_reversed_or_dropped(aberrated, from_cs, tmp_path, sign, right):
    truth, fields = aberrated(sign)
    for mode in ("on", "off", "reversed"):
        error = phantom.error(from_cs(fields, "--ctf", "--odd_aberrations", mode, folder=tmp_path)[0], truth)
        assert (error < 0.03) == (mode == right), (mode, error)


def test_images_that_are_negated_twice_get_a_notice(data, run, tmp_path):
    table = input_files.write_cs(tmp_path / "p.cs", input_files.cs_fields(data) | {"blob/sign": np.ones(COUNT)})
    assert "already negated" in run("inspect", table, "--datadir", data.stack.parent, "--invert_contrast").stderr
