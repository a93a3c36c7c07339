"""--odd_aberrations auto and --ewald auto, on images that NumPy made with either sign."""

import re
from dataclasses import replace

import numpy as np
import pytest

import input_files
import phantom
from microscope import Group, simulate
from trial_faults import remarks

COUNT = 600
TILT_A = (2.5e6, 1.5e6)  # About a radian at 12 Å.


def lead(said):
    """In errors."""
    value, error = re.search(r"by (-?[\d.]+) ± ([\d.]+) %", said).groups()
    return float(value) / float(error)


def tilted_beam(folder, sign, snr=0.5):
    """A .cs table whose images have its beam tilt times `sign`, and the true volume."""
    data = phantom.make_set(folder, box=32, count=COUNT, with_ctf=True)
    x, y = np.fft.rfftfreq(64, data.pixel), np.fft.fftfreq(64, data.pixel)[:, None]
    odd = -2 * np.pi * phantom.wavelength_angstrom(300) ** 2 * (x**2 + y**2) * (TILT_A[0] * x + TILT_A[1] * y)
    images = np.fft.irfft2(np.fft.rfft2(data.images, (64, 64)) * np.exp(1j * sign * odd))[:, :32, :32]
    noise = np.random.default_rng(1).normal(0, images.std() / np.sqrt(snr), images.shape)
    phantom.write_mrc(data.stack, images + noise, data.pixel)
    fields = input_files.cs_fields(data) | {"ctf/tilt_A": np.tile(TILT_A, (COUNT, 1))}
    return input_files.write_cs(folder / "p.cs", fields), data.truth


@pytest.mark.parametrize(("sign", "right", "wrong"), [(1, "on", "reversed"), (-1, "reversed", "on")])
def test_a_cs_table_gets_the_sign_of_its_images(sign, right, wrong, run, reconstruct, tmp_path):
    table, truth = tilted_beam(tmp_path, sign)
    said = run("-i", table, "-o", "auto.mrc", "--save_sums", "auto.h5").stderr
    assert f"--odd_aberrations {right}, which leads {wrong}" in said
    assert lead(said) > 3
    assert remarks(said, "Notice") == []
    found = phantom.read_map(tmp_path / "auto.mrc")
    assert np.array_equal(found, reconstruct(table, "--odd_aberrations", right))
    worse = reconstruct(table, "--odd_aberrations", wrong, "--save_sums", "wrong.h5")
    assert phantom.fsc(found, truth)[8:12].mean() > phantom.fsc(worse, truth)[8:12].mean() + 0.1
    refusal = run("merge", "auto.h5", "wrong.h5", "-o", "merged.mrc", status=1).stderr
    assert f"--odd_aberrations is {right} in auto.h5 but {wrong} in wrong.h5" in refusal


def test_reversed_is_taken_if_the_images_cannot_tell(run, tmp_path):
    table, _ = tilted_beam(tmp_path, 1, snr=1e-4)
    assert "--odd_aberrations reversed, since the images cannot tell" in run("-i", table, "-o", "map.mrc").stderr


def test_a_star_table_keeps_its_sign_unless_it_is_asked(run, tmp_path):
    experiment = simulate(tmp_path, [Group(beam_tilt_mrad=(2.0, -1.5))])
    experiment.optics["rlnBeamTiltX"], experiment.optics["rlnBeamTiltY"] = -2.0, 1.5
    options = ["-i", experiment.table(), "-o", "map.mrc"]
    assert "--odd_aberrations" not in run(*options).stderr
    assert "--odd_aberrations reversed, which leads on" in run(*options, "--odd_aberrations", "auto").stderr
    assert phantom.error(phantom.read_map(tmp_path / "map.mrc"), experiment.truth) < 0.02


# A scale model, as in test_ewald.py.
CURVED = Group(box=40, pixel=0.25, count=400, voltage_kv=40, cs_mm=0, defocus=(20, 40))


@pytest.mark.parametrize(("depth_sign", "right"), [(-1, "positive"), (1, "negative")])
def test_ewald_auto_takes_the_sign_of_the_images(depth_sign, right, run, reconstruct, tmp_path):
    gaussians = phantom.Gaussians.random(np.random.default_rng(5), 11, count=20, sigmas=(0.9, 0.9))
    table = simulate(tmp_path, [replace(CURVED, depth_sign=depth_sign)], gaussians).table()
    options = ["--recenter", 0.5, 0, 0.5, "--allow", "ctf", "--refine", 2, "--ewald"]
    said = run("-i", table, "-o", "auto.mrc", *options, "auto").stderr
    assert f"--ewald {right}, which leads" in said
    assert f"{right} Ewald curvature" in said
    assert lead(said) > 3
    assert phantom.difference(phantom.read_map(tmp_path / "auto.mrc"), reconstruct(table, *options, right)) < 1e-4


def test_ewald_auto_says_if_the_sphere_is_too_flat_to_tell(simulated, verdict):
    assert "cannot tell the sign" in remarks(verdict(simulated(), "--ewald", "auto"), "Notice")[0]
