"""Views, CTF, symmetry and noise, crossed: the default map is never worse than RELION's or than an unrefined one."""

import h5py
import numpy as np
import pytest

import phantom

COUNT = 400
# A tie counts as no worse.
SLACK = 1.01


def side_views(rng):
    angles = phantom.random_angles(rng, COUNT)
    angles[:, 1] = 90
    return angles


def wedge(rng):
    """A tilt series about y, from -60 to 60 degrees."""
    return np.column_stack([np.zeros(COUNT), rng.uniform(-60, 60, COUNT), rng.uniform(-180, 180, COUNT)])


VIEWS = {
    "even": lambda rng: phantom.random_angles(rng, COUNT),
    "top80": lambda rng: phantom.random_angles(rng, COUNT, 0.8),
    "top97": lambda rng: phantom.random_angles(rng, COUNT, 0.97),
    "side": side_views,
    "wedge": wedge,
}


def make(folder, views, **keywords):
    return phantom.make_set(folder, box=32, count=COUNT, angles=VIEWS[views](np.random.default_rng(2)), **keywords)


@pytest.mark.parametrize("snr", [None, 0.3])
@pytest.mark.parametrize("sym", ["c1", "c5"])
@pytest.mark.parametrize("ctf", [[], ["--ctf"]], ids=["no_ctf", "ctf"])
@pytest.mark.parametrize("views", VIEWS)
def test_never_worse(views, ctf, sym, snr, relion, reconstruct, measured, tmp_path):
    data = make(tmp_path, views, with_ctf=bool(ctf), sym=sym, snr=snr)
    job = [data.star, *ctf, "--sym", sym]
    ours = measured("default", phantom.error(reconstruct(*job), data.truth))
    assert ours < SLACK * measured("unrefined", phantom.error(reconstruct(*job, "--refine", 0), data.truth))
    assert ours < SLACK * measured("RELION", phantom.error(relion(*job), data.truth, fit=True))


@pytest.mark.parametrize("snr", [0.05, 1])
@pytest.mark.parametrize("views", VIEWS)
def test_regularize_is_no_worse_than_scaling_the_shells(views, snr, fast_backend, run, measured, tmp_path):
    data = make(tmp_path, views, with_ctf=True, snr=snr)
    job = ["-i", data.star, "--ctf", "--backend", fast_backend]
    run(*job, "--half_maps", "-o", "plain.mrc")
    run(*job, "--regularize", "-o", "ridge.mrc")
    plain, ridge, *halves = (
        phantom.read_map(tmp_path / f"{name}.mrc") for name in ("plain", "ridge", "plain_half1", "plain_half2")
    )
    fsc = phantom.fsc(*halves).clip(0)
    gain = np.interp(np.fft.ifftshift(phantom.radii(32)), np.arange(len(fsc)), 2 * fsc / (1 + fsc), right=0)
    scaled = measured("scaled", phantom.error(np.fft.ifftn(np.fft.fftn(plain) * gain).real, data.truth))
    assert measured("regularized", phantom.error(ridge, data.truth)) < SLACK * scaled


def test_more_steps_do_not_fit_noise(fast_backend, reconstruct, tmp_path):
    data = phantom.make_set(tmp_path, box=32, count=100, snr=1)
    errors = [
        phantom.error(reconstruct(data.star, "--refine", steps, "--backend", fast_backend), data.truth)
        for steps in (0, 2, 100)
    ]
    assert max(errors) < SLACK * errors[0]


def test_the_steps_are_recorded_and_limited(run, tmp_path):
    data = make(tmp_path, "top97", with_ctf=True)
    residuals = []
    for most, steps in ((1, "1 step"), (3, "3 steps"), (12, "12 steps")):
        done = run("-i", data.star, "--ctf", "--refine", most, "--backend", "cpu", "-v", 2, "-o", "out.h5")
        assert f"Solver: {steps}," in done.stderr
        assert "Notice" not in done.stderr
        with h5py.File(tmp_path / "out.h5") as file:
            assert file["reconstruction"].attrs["solver_steps"] == most
            residuals.append(file["reconstruction"].attrs["solver_residual"])
    assert 0 < residuals[2] < residuals[1] < residuals[0]
