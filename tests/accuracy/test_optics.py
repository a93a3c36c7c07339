"""Each term of the optics must give the true volume when the table states it, and a wrong one when it does not."""

import numpy as np
import pytest

import phantom
from microscope import Group, simulate, top_and_side

# Exact images with no aberration give 0.002 to 0.003: 300 views, and the blob's interpolation.
TOLERANCE = 0.006

# Far stronger than in a real microscope, because these maps are only 32 voxels wide. The first Zernike
# coefficients nearly cancel the low powers in the later polynomials.
TILT = {"beam_tilt_mrad": (12.0, -8.0)}
ODD = {"odd_zernike": (3.0, -2.0, 250.0, 0.0, 0.0, -300.0, 4000.0, 0.0, 0.0, 0.0, 0.0, -6000.0)}
# RELION overwrites these two third-order terms in a table with beam tilt columns, which stand for them.
COMA = {"odd_zernike": (400.0, -300.0, 0.0, 200.0, -150.0, 0.0)}
EVEN = {"even_zernike": (-10.3, 45.0, -8.0, -50.0, 1200.0, 3.0, 2.0, -4.0, -900.0)}
MAGNIFICATION = {"magnification": ((1.09, 0.06), (-0.02, 0.93))}
EVERYTHING = TILT | ODD | EVEN | MAGNIFICATION
PER_PARTICLE = {"phase_shift_deg": (10, 70), "bfactor": (20, 120), "ctf_scale": (0.4, 1.1)}


def sharp_mtf(frequency):
    return np.exp(-8 * frequency**2)


def soft_mtf(frequency):
    return 0.3 + 0.7 * np.exp(-90 * frequency**2)


# Each case's groups, and the columns that it cannot do without.
CASES = {
    "plain": ([Group()], []),
    "beam_tilt": ([Group(**TILT)], ["rlnBeamTilt"]),
    "odd_zernike": ([Group(**ODD)], ["rlnOddZernike"]),
    "coma": ([Group(**COMA)], ["rlnOddZernike"]),
    "even_zernike": ([Group(**EVEN)], ["rlnEvenZernike"]),
    "magnification": ([Group(**MAGNIFICATION)], ["rlnMagMat"]),
    # Together they spread the signal further, which takes a wider box.
    "together": ([Group(box=48, **EVERYTHING)], ["rlnBeamTilt", "rlnOddZernike", "rlnEvenZernike", "rlnMagMat"]),
    "per_particle": ([Group(**PER_PARTICLE)], ["rlnPhaseShift", "rlnCtfBfactor", "rlnCtfScalefactor"]),
    "premultiplied": (top_and_side(Group(premultiplied=True, **PER_PARTICLE), Group()), ["rlnCtfDataAre"]),
    "mtf": (top_and_side(Group(mtf=sharp_mtf), Group(mtf=soft_mtf)), ["rlnMtf"]),
    "two_microscopes": (
        top_and_side(Group(**TILT), Group(voltage_kv=200, cs_mm=1.4, amplitude_contrast=0.2, **MAGNIFICATION)),
        ["rlnBeamTilt", "rlnMagMat"],
    ),
    # One field of view, since RELION's grey scale for a group depends on it.
    "two_sizes": (top_and_side(Group(), Group(box=40, pixel=1.6, **TILT, **MAGNIFICATION)), ["rlnMagMat"]),
}


def filtered(volume, voxel, function):
    size = 2 * len(volume)
    frequency = np.fft.ifftshift(phantom.radii(size)) / (size * voxel)
    wide = np.fft.ifftn(np.fft.fftn(volume, [size] * 3, (0, 1, 2)) * function(frequency)).real
    return wide[: len(volume), : len(volume), : len(volume)]


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    groups, columns = CASES[request.param]
    experiment = simulate(tmp_path_factory.mktemp(request.param), groups)
    if groups[0].mtf:
        # The groups are brought to their mean MTF, which stays in the map as it does in RELION's.
        experiment.truth = filtered(experiment.truth, groups[0].pixel, lambda k: (sharp_mtf(k) + soft_mtf(k)) / 2)
    return experiment, columns


def test_stated_optics_give_the_true_volume(case, backend, reconstruct, measured):
    experiment, _ = case
    found = reconstruct(experiment.table(), "--ctf", "--backend", backend)
    assert measured("error", phantom.error(found, experiment.truth)) < TOLERANCE


def test_each_column_is_needed(case, reconstruct, measured):
    experiment, columns = case
    for column in columns or ["--ctf"]:
        options = ["--ctf", "--allow", "all"] if columns else ["--no_ctf"]
        found = reconstruct(experiment.table(without=[column]), *options, "--backend", "cpu")
        assert measured(f"without {column}", phantom.error(found, experiment.truth)) > 5 * TOLERANCE


def test_relion_reads_the_optics_the_same_way(case, relion, reconstruct, measured):
    experiment, _ = case
    theirs = measured("RELION", phantom.error(relion(experiment.table(), "--ctf"), experiment.truth, fit=True))
    ours = phantom.error(reconstruct(experiment.table(), "--ctf", "--backend", "cpu"), experiment.truth)
    assert ours < theirs < 5 * TOLERANCE


def test_magnification_applies_without_ctf(tmp_path, backend, reconstruct):
    experiment = simulate(tmp_path, [Group(with_ctf=False, **MAGNIFICATION)])
    assert phantom.error(reconstruct(experiment.table(), "--backend", backend), experiment.truth) < TOLERANCE


def test_images_of_every_size_count_the_same(tmp_path, backend, reconstruct):
    """One group shows the volume three times as strong, so the map is twice as strong if they have equal say."""
    groups = [Group(with_ctf=False), Group(with_ctf=False, box=45, pixel=1.2, gain=3)]
    experiment = simulate(tmp_path, groups)
    found = reconstruct(experiment.table(), "--backend", backend)
    assert np.vdot(found, experiment.truth) / np.vdot(experiment.truth, experiment.truth) == pytest.approx(2, rel=0.02)


def test_a_wider_group_with_aberrations(tmp_path, backend, reconstruct):
    experiment = simulate(tmp_path, top_and_side(Group(), Group(box=48, pixel=1.5, **EVERYTHING)))
    assert phantom.error(reconstruct(experiment.table(), "--ctf", "--backend", backend), experiment.truth) < TOLERANCE


def test_a_map_made_of_a_coarser_group_is_refined(tmp_path, fast_backend, reconstruct, measured):
    gaussians = phantom.Gaussians.random(np.random.default_rng(2), radius=6, count=12, sigmas=(1.7, 1.9))
    experiment = simulate(tmp_path, [Group(), Group(box=24, pixel=2.8)], gaussians)
    blocks = phantom.read_star(experiment.table())
    blocks["particles"]["rlnClassNumber"] = blocks["particles"]["rlnOpticsGroup"]
    job = [phantom.write_star(tmp_path / "classes.star", blocks), "--ctf", "--class", 2, "--backend", fast_backend]
    unrefined = measured("unrefined", phantom.error(reconstruct(*job, "--refine", 0), experiment.truth))
    assert measured("error", phantom.error(reconstruct(*job), experiment.truth)) < unrefined / 2


def test_a_coarser_group_adds_what_it_resolves(tmp_path, backend, reconstruct):
    gaussians = phantom.Gaussians.random(np.random.default_rng(2), radius=6, count=12, sigmas=(1.7, 1.9))
    experiment = simulate(tmp_path, top_and_side(Group(), Group(box=27, pixel=2.6)), gaussians)
    assert phantom.error(reconstruct(experiment.table(), "--ctf", "--backend", backend), experiment.truth) < TOLERANCE


@pytest.mark.allow("ctf")
def test_phase_flipped_images(tmp_path, backend, reconstruct, measured):
    experiment = simulate(tmp_path, [Group(phase_flipped=True, defocus=(2000, 4500), **TILT)])
    options = [experiment.table(), "--ctf", "--backend", backend]
    # The kinks of |CTF| spread a little signal beyond any box.
    assert measured("error", phantom.error(reconstruct(*options, "--phaseFlipped"), experiment.truth)) < 2 * TOLERANCE
    assert measured("unflagged", phantom.error(reconstruct(*options), experiment.truth)) > 10 * TOLERANCE
