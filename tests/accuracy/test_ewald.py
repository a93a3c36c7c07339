"""--ewald, on images in which every Gaussian has the defocus of its own depth."""

from dataclasses import replace

import numpy as np
import pytest

import phantom
from microscope import Group, simulate

# A scale model. Curvature is measured by wavelength × radius / pixel², which at 4.8 here is that of a particle
# 490 Å across at 300 kV in pixels of 1 Å.
GROUP = Group(box=56, pixel=0.25, count=700, voltage_kv=20, cs_mm=0, defocus=(5, 20), depth_sign=-1)
pytestmark = pytest.mark.allow("ctf")  # No microscope has this voltage, or these defoci.
RADIUS_PX = 14
DIAMETER = ["--mask_diameter", 2 * (RADIUS_PX + 1) * GROUP.pixel]
# From here to 0.45 cycles a pixel. The Gaussians have little signal beyond.
SIGNAL = slice(1, int(0.45 * GROUP.box) + 1)
HIGH = slice(int(0.35 * GROUP.box), SIGNAL.stop)


def large_particle(folder, group):
    gaussians = phantom.Gaussians.random(np.random.default_rng(5), RADIUS_PX, count=40, sigmas=(0.9, 0.9))
    return simulate(folder, [group], gaussians)


@pytest.fixture(scope="module")
def curved(tmp_path_factory):
    return large_particle(tmp_path_factory.mktemp("curved"), GROUP)


def high_fsc(found, truth):
    return phantom.fsc(found, truth)[HIGH].mean()


def amplitudes(found, truth):
    return np.sqrt(phantom.shell_products(found, found) / phantom.shell_products(truth, truth))[SIGNAL]


def test_right_sign_gains_and_wrong_sign_loses(curved, fast_backend, reconstruct, measured):
    options = [curved.table(), "--ctf", "--backend", fast_backend]
    right = reconstruct(*options, "--ewald", "positive", *DIAMETER)
    wrong = reconstruct(*options, "--ewald", "negative", *DIAMETER)
    flat = reconstruct(*options)
    for name, found in (("right", right), ("flat", flat), ("wrong", wrong)):
        measured(f"{name}: FSC", high_fsc(found, curved.truth))
        measured(f"{name}: error", phantom.error(found, curved.truth))
    assert 1 - high_fsc(right, curved.truth) < (1 - high_fsc(flat, curved.truth)) / 3
    assert high_fsc(wrong, curved.truth) < high_fsc(flat, curved.truth) - 0.1
    assert phantom.error(right, curved.truth) < phantom.error(flat, curved.truth)
    assert measured("lowest amplitude", amplitudes(right, curved.truth).min()) > 0.9
    assert measured("highest amplitude", amplitudes(right, curved.truth).max()) < 1.1


def test_the_box_serves_as_the_diameter(curved, fast_backend, reconstruct, measured):
    found = reconstruct(curved.table(), "--ewald", "positive", "--backend", fast_backend)
    assert measured("FSC", high_fsc(found, curved.truth)) > 0.97
    measured("error", phantom.error(found, curved.truth))
    assert measured("worst amplitude", abs(amplitudes(found, curved.truth) - 1).max()) < 0.1


def test_refinement_gains(curved, reconstruct, measured):
    options = [curved.table(), "--ewald", "positive", *DIAMETER, "--backend", "cpu"]
    unrefined = measured("--refine 0", phantom.error(reconstruct(*options, "--refine", 0), curved.truth))
    assert phantom.error(reconstruct(*options), curved.truth) < unrefined


def test_negative_curvature_with_magnification_and_beam_tilt(tmp_path, fast_backend, reconstruct):
    aberrations = {"magnification": ((1.05, 0.03), (0.0, 0.96)), "odd_zernike": (0, 0, 0.3, 0.1, -0.1, 0.2)}
    experiment = large_particle(tmp_path, replace(GROUP, depth_sign=1, **aberrations))
    options = [experiment.table(), "--ctf", "--backend", fast_backend]
    right = reconstruct(*options, "--ewald", "negative", *DIAMETER)
    assert 1 - high_fsc(right, experiment.truth) < (1 - high_fsc(reconstruct(*options), experiment.truth)) / 3
    assert amplitudes(right, experiment.truth) == pytest.approx(1, abs=0.1)


def test_positive_is_relions_default_curvature(curved, relion, reconstruct, measured):
    options = [curved.table(), "--ctf", "--ewald", "--skip_mask", *DIAMETER]
    theirs = relion(*options)
    assert measured("RELION: FSC", high_fsc(theirs, curved.truth)) > 0.1 + high_fsc(
        relion(*options, "--reverse_curvature"), curved.truth
    )
    measured("RELION: lowest amplitude", amplitudes(theirs, curved.truth).min())
    measured("RELION: highest amplitude", amplitudes(theirs, curved.truth).max())
    ours = reconstruct(curved.table(), "--ctf", "--ewald", "positive", *DIAMETER, "--backend", "cpu")
    assert phantom.error(ours, curved.truth) < measured("RELION: error", phantom.error(theirs, curved.truth, fit=True))
