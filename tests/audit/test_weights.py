"""--reweight, and the audit of realistic and real particles."""

from pathlib import Path

import numpy as np
import pytest

import phantom
from audit.sets import Dirty, area_under_curve, column, gain, verdicts
from trial_faults import Table


def test_weights_gain_nearly_what_the_true_ones_do(reconstruct, dirty, fast_backend, tmp_path):
    blocks = dirty.blocks()
    blocks["particles"]["rlnParticleFigureOfMerit"] = dirty.scales / dirty.noises**2
    ideal = reconstruct(phantom.write_star(tmp_path / "ideal.star", blocks), "--weight")
    plain, weighted = reconstruct(dirty.table), reconstruct(dirty.table, "--reweight", "--backend", fast_backend)
    assert gain(weighted, plain, dirty.truth) > 0.97 * gain(ideal, plain, dirty.truth) > 1.2


@pytest.mark.parametrize(("snr", "preferred"), [(0.3, 0), (0.02, 0), (0.3, 0.8), (0.02, 0.8)])
def test_sound_particles_lose_nothing(reconstruct, tmp_path, snr, preferred):
    data = Dirty(tmp_path, snr=snr, is_sound=True, preferred=preferred)
    assert gain(reconstruct(data.table, "--reweight"), reconstruct(data.table), data.truth) > 0.99
    assert column(tmp_path / "map1_particles.star", "rfScaleError").max() < 2
    assert verdicts(tmp_path / "map1_micrographs.star") == {}


def test_weak_realistic_particles_gain(reconstruct, weak, measured):
    weighted, plain = reconstruct(weak.table, "--reweight"), reconstruct(weak.table)
    assert measured("gain", gain(weighted, plain, weak.truth, weak.mask)) > 1.15


def test_realistic_junk_and_bad_micrographs_are_found(run, usual, tmp_path, measured):
    run("-i", usual.table, "-o", "map.mrc", "--audit", "--strict")
    scales = column(tmp_path / "map_particles.star", "rfScale")
    assert measured("area under the ROC curve", area_under_curve(scales, usual.is_junk)) > 0.98
    named = {Path(name).stem for name in verdicts(tmp_path / "map_micrographs.star")}
    assert measured("named", len(named)) <= 10
    assert measured("rightly named", len(named & usual.bad_micrographs)) >= 6


def test_real_halves_agree_no_worse(run, shared, tmp_path, measured):
    curves = []
    for option in ("--half_maps", "--reweight"):
        run("-i", shared / "realdata/betagal/refined.star", "--sym", "d2", "-o", "map.mrc", "--strict", option)
        curves.append(column(tmp_path / "map_fsc.star", "rlnFourierShellCorrelation", "fsc")[1:])
    assert measured("mean FSC with weights", curves[1].mean()) >= measured("without", curves[0].mean())
    assert np.all(curves[1] > curves[0] - 0.01)
    assert verdicts(tmp_path / "map_micrographs.star") == {}


def test_real_halves_agree_nowhere_that_they_have_no_signal(run, shared, tmp_path):
    table = Table(shared / "realdata/betagal/refined.star")
    spectra = np.fft.rfft2(table.images())
    is_fine = 64 * np.hypot(np.fft.rfftfreq(64), np.fft.fftfreq(64)[:, None]) > 14
    spectra[:, is_fine] *= np.exp(2j * np.pi * np.random.default_rng(1).random((len(spectra), is_fine.sum())))
    table.new_images = np.fft.irfft2(spectra)
    run("-i", table.write(tmp_path / "coarse.star"), "--sym", "d2", "-o", "map.mrc", "--reweight")
    fsc = column(tmp_path / "map_fsc.star", "rlnFourierShellCorrelation", "fsc")
    assert fsc[1:13].min() > 0.8
    assert abs(fsc[17:].mean()) < 0.02
    assert fsc[17:].max() < 0.143
