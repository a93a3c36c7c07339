"""relion_reconstruct's command lines, beside the real program and beside our own options."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import phantom

SCIPION = "--sym c1 --angpix 3.00000 --maxres -1.000 --pad 2.000 --subset -1 --class -1"
EWALD = "--ctf --ewald --sectors 2 --newbox -1"


@pytest.mark.parametrize(
    "words",
    [
        "",
        "--ctf",
        "--ctf --ctf_phase_flipped",
        "--ctf --ctf_intact_first_peak",
        "--ctf --ctf_intact_first_peak --ctf_phase_flipped",
        "--ctf --only_flip_phases",
        f"{EWALD} --skip_mask --skip_weighting",
        f"{EWALD} --mask_diameter 120 --width_mask_edge 3 --skip_mask --skip_weighting --reverse_curvature",
        "--ctf --sym C3 --subset 2",
        "--ctf --sym d2 --class 1 --fom_weighting",
        "--ctf --class 0 --pad 1.5",
        "--ctf --maxres 20",
        "--ctf --angpix 3.001",
        "--ctf --newbox 40",
        "--ctf --newbox 56",
        "--ctf --newbox 36 --angpix 4",
        "--ctf --angpix 4",
        "--ctf --newbox 30 --angpix 4 --maxres 18",
        "--ctf --nr_helical_asu 3 --helical_twist 30 --helical_rise 4.5",
    ],
)
def test_scipions_lines_give_relions_map(data, ours, relion, tmp_path, fast_backend, words):
    line = f"{SCIPION} {words}".split()
    theirs, found = relion(data.star, *line), ours(data.star, *line, "--backend", fast_backend)
    assert found.shape == theirs.shape
    voxels = [phantom.read_voxel_size(tmp_path / name) for name in ("ours.mrc", "relion.mrc")]
    assert voxels[0] == pytest.approx(voxels[1], rel=1e-5)
    inside = phantom.radii(len(found)) < len(found) // 2 - 1
    scale = np.polyfit(theirs[inside], found[inside], 1)[0]
    assert scale == pytest.approx(1, abs=0.03)
    assert phantom.error(found, theirs, fit=True) < 0.04


@pytest.mark.parametrize(
    ("theirs", "own"),
    [
        (SCIPION, ""),
        ("--ctf --ctf_phase_flipped --only_flip_phases --subset 1", "--ctf --phaseFlipped --subset 1"),
        ("--ewald --mask_diameter -1 --width_mask_edge 3", "--ewald positive"),
        ("--ewald --reverse_curvature --mask_diameter 60", "--ewald negative --mask_diameter 60"),
        ("--maxres 20 --pad 3 --subset 3", "--max_resolution 0.16666666666666666 --padding 2 3"),
        ("--class 0", "--select rlnClassNumber=0"),
        ("--class 1 --fom_weighting", "--class 1 --weight"),
        ("--nr_helical_asu 4 --helical_twist -20 --helical_rise 3", "--helix -20 3 4"),
        ("--nr_helical_asu 1 --helical_twist -20 --NN --iter 3 --blob_r 2 --dont_skip_gridding stray", ""),
        ("--refdim 3 --angular_error 0 --shift_error 0.0 --reconstruct_ctf -1", ""),
        ("--sym c5 --sym c2 --CTF --pad=1 --j 4", "--sym c2"),
        ("--flip_hand --random 50 3 --sym c2", "--flip_hand --random 50 3 --sym c2"),
    ],
)
@pytest.mark.allow("symmetry", "ctf")
def test_a_line_is_a_translation_into_our_options(data, ours, reconstruct, theirs, own):
    if "--ctf" not in own and "--ewald" not in own:
        own += " --no_ctf"
    assert np.array_equal(ours(data.star, *theirs.split()), reconstruct(data.star, *own.split()))


@pytest.mark.parametrize("option", ["--only_flip_phases", "--ctf_intact_first_peak"])
def test_a_variant_of_the_ctf_changes_the_map_as_in_relion(data, ours, relion, fast_backend, option):
    theirs = relion(data.star, "--ctf", option)
    with_it, without = (ours(data.star, "--ctf", *words, "--backend", fast_backend) for words in ([option], []))
    assert phantom.error(with_it, theirs, fit=True) < phantom.error(without, theirs, fit=True) / 4


@pytest.mark.gpu
def test_a_line_takes_the_gpu_unasked(data, run, reconstruct, tmp_path):
    assert "gpu 0" in run("relion", "--i", data.star, "--ctf").stderr
    on_cpu = reconstruct(data.star, "--ctf", "--backend", "cpu")
    assert phantom.difference(phantom.read_map(tmp_path / "relion.mrc"), on_cpu) < 1e-3


def test_a_given_fsc_filters_as_in_relion(ours, relion, run, tmp_path):
    noisy = phantom.make_set(tmp_path, box=32, count=400, pixel=3, snr=0.2)
    run(noisy.star, "-o", "halves.mrc", "--half_maps")
    gains = []
    for program in (ours, relion):
        filtered, plain = program(noisy.star, "--fsc", tmp_path / "halves_fsc.star"), program(noisy.star)
        gains.append((phantom.shell_products(filtered, plain) / phantom.shell_products(plain, plain))[1:15])
    assert gains[1].min() < 0.5
    assert np.abs(gains[0] - gains[1]).mean() < 0.06
    phantom.write_star(tmp_path / "other.star", {"fsc": {"rlnSpectralIndex": range(17), "rlnSsnrMap": 1}})
    assert "rlnGoldStandardFsc" in run(noisy.star, "--fsc", "other.star", status=1).stderr
    assert "has shells up to 16" in run(noisy.star, "--fsc", "halves_fsc.star", "--box", 24, status=1).stderr


def test_angpix_is_the_images_pixel_only_if_the_table_states_none(data, ours, reconstruct, tmp_path):
    phantom.write_mrc(tmp_path / data.stack.name, data.images, 1.0)
    blocks = data.star_blocks()
    microscope = {label: blocks["optics"][label] for label in ("rlnVoltage", "rlnSphericalAberration")}
    table = phantom.write_star(
        tmp_path / "old.star", {"": blocks["particles"] | microscope | {"rlnAmplitudeContrast": 0.1}}
    )
    assert phantom.difference(ours(table, "--ctf", "--angpix", 3), reconstruct(data.star, "--ctf")) < 1e-4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--subtract map.mrc", "reconstruct-fourier subtract"),
        ("--refdim 2", "--refdim is refused unless it is 3"),
        ("--angular_error 1", "no random errors"),
        ("--3d_rot", "optimisation set"),
        ("--reconstruct_ctf 64", "only the images"),
        ("--write_debug_output", "--save_sums"),
        ("--external_reconstruct", "no other program"),
        ("--maxres 0", "--maxres needs a resolution"),
        ("--pad 2x", "--pad needs a number, not '2x'"),
        ("--class 1.5", "--class needs a whole number"),
        ("--sectors x", "--sectors needs a whole number"),
        ("--sym", "--sym lacks its value"),
        ("--maxres --ctf", "--maxres lacks its value"),
        ("--class 5", "no particle of class 5"),
        ("--angpix 3.1", "use --voxel_size"),
        ("--angpix 1.5", "no finer"),
        ("--newbox 24 --crop 20", "--newbox and --crop exclude each other"),
        ("--o absent/deeper/map.mrc", "absent"),
    ],
)
def test_an_error_has_status_1_and_its_reason(data, run, tmp_path, words, message):
    assert message in run("relion", "--i", data.star, *words.split(), status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_missing_column_is_not_made_up_for(small_set, run):
    assert "rlnRandomSubset" in run("relion", "--i", small_set.xmd, "--subset", 1, status=1).stderr
    assert "rlnParticleFigureOfMerit" in run("relion", "--i", small_set.star, "--fom_weighting", status=1).stderr


def test_what_is_ignored_is_told(data, run):
    line = "--ctf --j 4 --CTF --pad 3 --pad 2 --NN --skip_weighting --reverse_curvature --o a.map"
    told = run("relion", "--i", data.star, *line.split()).stderr
    for start in ("--CTF is not an option", "--pad is given more than once"):
        assert f"Warning: {start}" in told
    for start in ("--NN has no", "--skip_weighting has no", "--reverse_curvature has no", "a.map is written as MRC"):
        assert f"Notice: {start}" in told
    assert run("relion", "--i", data.star, "--ctf", "--verb", 0).stderr == ""


def test_the_outputs_name_follows_relion(data, run):
    assert run("relion", "--i", data.star).stdout == "Wrote relion.mrc\n"
    assert run("relion", "--i", data.star, "--o", "bare").stdout == "Wrote bare.spi\n"


@pytest.mark.parametrize("words", [[], ["--help"], ["--i", "absent.star", "-h"], ["--version"]])
def test_help_and_version_end_with_0(run, words):
    assert "reconstruct-fourier" in run("relion", *words).stdout


def test_every_option_of_the_real_program_is_known(run):
    if not shutil.which("relion_reconstruct"):
        pytest.skip("relion_reconstruct is not installed (Debian package relion)")
    page = subprocess.run(["relion_reconstruct", "--help"], capture_output=True, text=True, check=False).stdout
    theirs = set(re.findall(r"^ *(--\w+)", page, re.MULTILINE)) - {"--version"}
    assert len(theirs) > 30
    assert theirs <= set(re.findall(r"^  (--\w+)", run("relion", "--help").stdout, re.MULTILINE))
