"""--helix and --box."""

import numpy as np
import pytest

import phantom

BOX = 40
PIXEL = 2.0
TWIST_DEG = 72.0
RISE_PX = 1.7


def helix(twist_deg=TWIST_DEG, count=5):
    return ["--helix", twist_deg, RISE_PX * PIXEL, count]


@pytest.fixture(scope="module")
def filament(tmp_path_factory):
    """A right-handed helix with C3 symmetry, seen from the side over only 12 of the 60 degrees that C3 needs.

    Each step along the helix turns it by 72 degrees, which is 12 beyond 60, so five steps supply the rest.
    """
    rng = np.random.default_rng(3)
    unit = phantom.Gaussians(np.array([[7, 0, 0.3], [3, 3.5, -1.0]]), np.array([1.2, 1.4]), np.array([1.0, 0.7]))
    steps = np.arange(-6, 7)
    turns = [phantom.turn_about_z(TWIST_DEG * step) for step in steps]
    gaussians = unit.copies(phantom.point_group("c3")).copies(turns, np.outer(steps, [0, 0, RISE_PX]))
    data = phantom.make_set(tmp_path_factory.mktemp("filament"), box=BOX, count=30, pixel=PIXEL, gaussians=gaussians)
    data.angles[:, 0], data.angles[:, 1] = np.linspace(0, 12, 30, endpoint=False), 90
    data.angles[:, 2] = rng.uniform(-180, 180, 30)
    phantom.write_mrc(data.stack, gaussians.project(data.angles, data.shifts, BOX), PIXEL)
    phantom.write_star(data.star, data.star_blocks())
    return data


def central_error(found, truth, fit=False):
    """In the planes that the filament's ends do not reach, in any of the five copies."""
    inside = (abs(phantom.coordinates(BOX)) <= 3)[:, None, None] & (phantom.radii(BOX) < BOX / 2 - 1)
    found, truth = found[inside], truth[inside]
    return phantom.difference(np.polyval(np.polyfit(found, truth, 1), found) if fit else found, truth)


def test_helix_supplies_the_missing_views(filament, backend, reconstruct, measured):
    def error(*options):
        return central_error(reconstruct(filament.star, "--backend", backend, *options), filament.truth)

    assert measured("helix and C3", error("--sym", "c3", *helix())) < 0.01
    assert measured("C3 alone", error("--sym", "c3")) > 0.3
    assert measured("helix alone", error(*helix())) > 0.1
    assert measured("other hand", error("--sym", "c3", *helix(-TWIST_DEG))) > 0.3


def test_helix_has_relions_hand(filament, relion, measured):
    options = [
        "--helical_twist",
        TWIST_DEG,
        "--helical_rise",
        RISE_PX * PIXEL,
        "--nr_helical_asu",
        5,
        "--angpix",
        PIXEL,
    ]
    found = relion(filament.star, "--sym", "c3", *options)
    assert measured("RELION", central_error(found, filament.truth, fit=True)) < 0.1


@pytest.mark.parametrize(("count", "sym"), [(3, "c1"), (4, "c2"), (3, "d2")])
@pytest.mark.allow("symmetry")
def test_helix_equals_a_table_with_a_row_for_each_unit(small_ctf_set, backend, count, sym, reconstruct, tmp_path):
    """The images need not show a helix for that."""
    data, rise_px, twist_deg = small_ctf_set, 0.8, -37.0
    axis_in_image = phantom.euler_matrix(data.angles)[:, :2, 2]
    units = []
    for step in np.arange(count) - count // 2:
        columns = data.xmd_columns()
        columns["angleRot"] = columns["angleRot"] + step * twist_deg
        columns["shiftX"], columns["shiftY"] = (data.shifts + step * rise_px * axis_in_image).T
        units.append(columns)
    expanded = {
        key: np.concatenate([np.broadcast_to(unit[key], len(data.images)) for unit in units]) for key in units[0]
    }
    table = phantom.write_xmd(tmp_path / "expanded.xmd", expanded)

    options = ["--ctf", "--sym", sym, "--backend", backend, "--datadir", data.stack.parent]
    found = reconstruct(data.xmd, "--helix", twist_deg, rise_px * data.pixel, count, *options)
    # The reference inserts every unit. The others regrid their sums, which has an aliasing of its own.
    assert phantom.difference(found, reconstruct(table, *options)) < (2e-4 if backend == "reference" else 0.003)


@pytest.fixture(scope="module")
def smooth(tmp_path_factory):
    """Wide Gaussians, which a smaller box still resolves."""
    gaussians = phantom.Gaussians.random(np.random.default_rng(4), radius=8, sigmas=(2.4, 2.8))
    folder = tmp_path_factory.mktemp("smooth")
    return gaussians, phantom.make_set(folder, box=48, count=300, pixel=3.0, with_ctf=True, gaussians=gaussians)


@pytest.mark.parametrize("box", [24, 29])
def test_smaller_box_samples_the_same_density(smooth, backend, box, reconstruct, measured):
    gaussians, data = smooth
    found = reconstruct(data.star, "--ctf", "--box", box, "--backend", backend)
    assert measured("error", phantom.error(found, gaussians.volume(box, step=48 / box))) < 0.005


def test_smaller_box_crops_and_does_not_alias(small_set, backend, reconstruct, measured):
    box = 14
    window = slice(12 - box // 2, 12 + box // 2)
    spectrum = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(small_set.truth)))[window, window, window]
    cropped = np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(spectrum))).real * (box / 24) ** 3
    found = reconstruct(small_set.xmd, "--box", box, "--backend", backend)

    def shell_errors(volume):
        """Without the last two shells, where the cube that was cropped and the sphere that is kept differ."""
        wrong = volume - cropped
        return np.sqrt(phantom.shell_products(wrong, wrong) / phantom.shell_products(cropped, cropped))[:-2]

    assert measured("worst shell", shell_errors(found).max()) < 0.03


@pytest.mark.parametrize("suffix", ["mrc", "h5", "vol"])
def test_smaller_box_has_its_voxel_size_in_every_output(small_set, suffix, run, tmp_path):
    run("-i", small_set.star, "-o", f"out.{suffix}", "--box", 15, "--half_maps", "--report", "report.html")
    for ending in ("", "_half1", "_half2"):
        assert phantom.read_map(tmp_path / f"out{ending}.{suffix}").shape == (15, 15, 15)
        assert phantom.read_voxel_size(tmp_path / f"out{ending}.{suffix}") == pytest.approx(6.4)
    frequencies = np.array(phantom.read_star(tmp_path / "out_fsc.star")["fsc"]["rlnResolution"], float)
    assert frequencies == pytest.approx(np.arange(8) / 96, abs=1e-6)
    assert "6.4 Å" in (tmp_path / "report.html").read_text("utf-8")
