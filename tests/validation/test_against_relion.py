"""RELION's programs judge the figures, and read the files."""

import numpy as np
import pytest

import phantom
from validation import halves

# RELION takes a table to be fine and evenly spaced, as the detectors' are.
FREQUENCIES = np.linspace(0, 0.5, 501)
MTF = {"rlnResolutionInversePixel": FREQUENCIES, "rlnMtfValue": np.exp(-5 * FREQUENCIES**2)}


@pytest.fixture(scope="module", params=[0.0, 0.95], ids=["even", "preferred"])
def particles(request, tmp_path_factory):
    gaussians = phantom.Gaussians.random(np.random.default_rng(1), radius=18, count=120, sigmas=(1.0, 1.6))
    folder = tmp_path_factory.mktemp("particles")
    shape = {"box": 64, "count": 1500, "pixel": 1.5, "gaussians": gaussians}
    return phantom.make_set(folder, with_ctf=True, snr=0.1, preferred=request.param, **shape)


def last_shell(curve):
    return np.argmax(curve[1:] < 0.143)


def test_figures_are_those_of_relion_postprocess(run, relion, particles, tmp_path):
    run("-i", particles.star, "-o", "map.mrc", "--ctf", "--validate")
    ours, figures = halves.postprocess(tmp_path / "map_postprocess.star"), halves.summary(tmp_path)
    shell = last_shell(ours["FourierShellCorrelationCorrected"])
    run("validate", "map_half1.mrc", "map_half2.mrc", "-o", "cut.mrc", "--low_pass", 96 / shell)
    fit = ["--auto_bfac", "--autob_highres", 96 / (shell + 0.5), "--low_pass", 96 / shell]
    relion("postprocess", "--i", "map_half1.mrc", "--mask", "map_mask.mrc", "--o", "relion/map", *fit)
    theirs = halves.postprocess(tmp_path / "relion/map.star")

    for label, tolerance in [("UnmaskedMaps", 2e-5), ("MaskedMaps", 2e-5), ("Corrected", 0.2)]:
        label = f"FourierShellCorrelation{label}"
        assert ours[label] == pytest.approx(theirs[label], abs=tolerance)
    for label in ("RandomiseFrom", "ParticleBoxFractionSolventMask"):
        assert float(ours[label]) == pytest.approx(float(theirs[label]), rel=1e-5)
    for label in ("LogAmplitudesOriginal", "FourierShellCorrelationParticleMaskFraction"):
        assert ours[label][1:] == pytest.approx(theirs[label][1:], abs=1e-4)
    assert abs(shell - last_shell(theirs["FourierShellCorrelationCorrected"])) <= 1
    assert figures["b_factor"] == pytest.approx(float(theirs["BfactorUsedForSharpening"]), rel=0.2)
    sharp, mask = (phantom.read_map(tmp_path / name) for name in ("cut_sharp.mrc", "map_mask.mrc"))
    assert phantom.difference(sharp, phantom.read_map(tmp_path / "relion/map.mrc")) < 0.1

    with_truth = phantom.fsc(phantom.read_map(tmp_path / "map.mrc") * mask, particles.truth * mask)
    assert 96 / figures["resolution_angstrom"] == pytest.approx(halves.crossing(with_truth, 0.5), abs=1)


@pytest.mark.parametrize("detector_pixel", [None, 2, 0.8])
def test_sharpening_is_relions_given_the_curve(run, relion, given, detector_pixel, tmp_path):
    # Under a mask of ones there is nothing to correct, so neither program's random phases count.
    phantom.write_mrc(tmp_path / "ones.mrc", np.ones(given.truth.shape), 2, is_volume=True)
    phantom.write_star(tmp_path / "mtf.star", {"mtf": MTF})
    mtf = ["--mtf", "mtf.star", detector_pixel] if detector_pixel else []
    run("validate", *given.files, "-o", "map.mrc", "--mask", "ones.mrc", *mtf)
    ours = halves.postprocess(tmp_path / "map_postprocess.star")
    curve = ours["FourierShellCorrelationCorrected"]
    shell = last_shell(curve)
    run("validate", *given.files, "-o", "map.mrc", "--mask", "ones.mrc", "--low_pass", 96 / shell, *mtf)

    # RELION's steps for the mean of the halves, weighted by our curve.
    shells = np.rint(np.linalg.norm(halves.frequencies(48), axis=-1)).astype(int)
    kept = curve[: 1 + np.argmax(np.append(curve[1:], 0) < 1e-4)]
    weights = np.pad(np.sqrt(2 * kept / (1 + kept)), (0, 48))[shells]
    for half, volume in enumerate(given.read(), 1):
        weighted = np.fft.irfftn(np.fft.rfftn(volume) * weights, volume.shape, (0, 1, 2))
        phantom.write_mrc(tmp_path / f"weighted_half{half}.mrc", weighted, 2, is_volume=True)
    words = ["--auto_bfac", "--autob_highres", 96 / (shell + 0.5), "--low_pass", 96 / shell, "--skip_fsc_weighting"]
    words += ["--mtf", "mtf.star", "--mtf_angpix", detector_pixel] if detector_pixel else []
    relion("postprocess", "--i", "weighted_half1.mrc", "--mask", "ones.mrc", "--o", "relion/map", *words)

    theirs = halves.postprocess(tmp_path / "relion/map.star")
    for label in ("BfactorUsedForSharpening", "FittedInterceptGuinierPlot", "CorrelationFitGuinierPlot"):
        assert float(ours[label]) == pytest.approx(float(theirs[label]), rel=1e-4)
    sharp = phantom.read_map(tmp_path / "map_sharp.mrc")
    assert phantom.difference(sharp, phantom.read_map(tmp_path / "relion/map.mrc")) < 1e-4


def test_soft_edge_is_that_of_relion_mask_create(run, relion, given, tmp_path):
    run("validate", *given.files, "-o", "map.mrc")
    words = ["--ini_threshold", 0.999, "--extend_inimask", 0, "--width_soft_edge", 6]
    relion("mask_create", "--i", "map_mask.mrc", "--o", "relion/mask.mrc", *words)
    mask = phantom.read_map(tmp_path / "map_mask.mrc")
    assert np.abs(mask - phantom.read_map(tmp_path / "relion/mask.mrc")).max() < 1e-6


@pytest.mark.parametrize(("box", "pixel"), [(48, 2.5), (64, 3)], ids=["whole box", "small boxes"])
def test_local_resolution_is_relions_and_its_filter_is_as_good(run, relion, box, pixel, tmp_path):
    points, right = halves.atoms(box), phantom.coordinates(box) > 0
    truth = np.where(right, halves.blurred(points, 90 * pixel**2, pixel), halves.blurred(points, 220 * pixel**2, pixel))
    data = halves.make_halves(tmp_path, truth, pixel, 0.05)
    spacing = 10 * pixel
    run("validate", *data.files, "-o", "map.mrc", "--local_resolution", spacing)
    b_factor = halves.summary(tmp_path)["b_factor"] or 0
    words = ["--angpix", pixel, "--locres", "--locres_sampling", spacing, "--adhoc_bfac", b_factor]
    relion("postprocess", "--i", data.files[0], "--o", "relion/map", *words)

    ours, theirs = (phantom.read_map(tmp_path / name) for name in ("map_locres.mrc", "relion/map_locres.mrc"))
    assert np.array_equal(ours > 0, theirs > 0)
    inside = phantom.radii(box) < 0.22 * box
    assert np.mean(np.abs(box * pixel / ours[inside] - box * pixel / theirs[inside])) < 1
    assert np.median(ours[inside & right]) < 0.9 * np.median(ours[inside & ~right])
    ours, theirs = (phantom.read_map(tmp_path / name) for name in ("map_locfilt.mrc", "relion/map_locres_filtered.mrc"))
    assert phantom.fsc(ours, truth).mean() >= phantom.fsc(theirs, truth).mean()


@pytest.mark.parametrize("name", ["map.mrc", "a map.map"])
def test_relion_ctf_refine_takes_the_postprocess_file(run, relion, noisy_set, name, tmp_path):
    blocks = noisy_set.star_blocks()
    blocks["particles"] |= {"rlnMicrographName": "mics/one.mrc", "rlnRandomSubset": np.arange(800) % 2 + 1}
    blocks["particles"] |= {"rlnCoordinateX": np.arange(800.0), "rlnCoordinateY": np.arange(800.0)}
    phantom.write_star(tmp_path / "set.star", blocks)
    (tmp_path / "set.mrcs").symlink_to(noisy_set.stack)
    run("-i", "set.star", "-o", name, "--ctf", "--validate")
    star = f"{name[:-4]}_postprocess.star"
    relion("ctf_refine", "--i", "set.star", "--f", star, "--o", "relion/", "--fit_beamtilt", "--kmin_tilt", 30)
    optics = phantom.read_star(tmp_path / "relion/particles_ctf_refine.star")["optics"]
    assert abs(float(optics["rlnBeamTiltX"][0])) < 20  # In mrad. There is none, and so coarse a set says little.


def test_relion_reconstruct_takes_the_fsc_table(run, relion, noisy_set, tmp_path):
    (tmp_path / "set.mrcs").symlink_to(noisy_set.stack)
    run("-i", noisy_set.star, "-o", "map.mrc", "--ctf", "--half_maps")
    words = ["--i", noisy_set.star, "--o", "relion/map.mrc", "--ctf", "--skip_gridding", "--fsc", "map_fsc.star"]
    relion("reconstruct", *words)
    assert np.corrcoef(phantom.read_map(tmp_path / "relion/map.mrc").ravel(), noisy_set.truth.ravel())[0, 1] > 0.8
