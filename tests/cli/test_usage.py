"""The grammar, the help and the exit statuses."""

import re

import numpy as np
import pytest

import phantom


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--nonsense", "unknown option --nonsense"),
        ("--half-maps", "did you mean --half_maps?"),
        ("--paddin 2", "did you mean --padding?"),
        ("--pad 2", "--pad, which is RELION's: use --padding 2 FACTOR"),
        ("--i run_data.star", "--i, which is RELION's: use -i TABLE. 'reconstruct-fourier relion' takes"),
        ("--maxres 20", "--max_resolution ANGSTROM"),
        ("--angpix 1.1", "--voxel_size to relabel the map"),
        ("--newbox 16", "--crop N, in voxels"),
        ("--helical_rise 4", "--helix TWIST RISE COUNT, in degrees, angstroms"),
        ("--crop 25", "larger than the map's box, 24"),
        ("--crop 2", "--crop must be from 4"),
        ("--voxel_size 0", "--voxel_size must be a positive number"),
        ("--recenter 1 2", "lacks its Z"),
        ("--recenter 0 49 0", "lies outside the box"),
        ("--random 0", "--random needs a whole number from 1"),
        ("--random 1 --half_maps", "too few particles"),
        ("--fsc a.star --regularize", "give only one"),
        ("--select angleRot", "Put it in quotes"),
        ("--select angleRot=>1", "one of = != <"),
        ("--select angleRot=", "a value is missing"),
        ("--select angleRot>0,5", "one number, with a decimal point"),
        ("--select 1<angleRot<2", "a condition of its own"),
        ("--select enabled=1,flip=0", "a condition of its own"),
        ("--gpusPerNode 1", "did you mean -gpusPerNode?"),
        ("--sym=d2", "not '='"),
        ("--help --nonsense", "unknown option"),
        ("--fast --fast", "--fast is given twice"),
        ("--input other.xmd", "-i is given twice"),
        ("--fast yes", "'yes' is one value too many"),
        ("--padding 2 2 2", "one value too many"),
        ("--padding 1,5", "decimal point"),
        ("--padding 0.5", "--padding"),
        ("--max_resolution -0.5", "--max_resolution must be above 0"),
        ("--sym q3", "neither a point group"),
        ("--sym i5", "i5"),
        ("--iter 3", "--refine"),
        ("--box 100", "larger than the images' box"),
        ("--ctf --useCTF", "exclude each other"),
        ("-o map.png", "names no format"),
        ("--xmipp_write_wiki", "not supported"),
    ],
)
def test_wrong_usage_has_status_2_and_names_the_cause(run, small_set, tmp_path, words, message):
    done = run("-i", small_set.xmd, *words.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""
    assert list(tmp_path.iterdir()) == []


def test_no_arguments_is_wrong_usage(run):
    assert "Usage" in run(status=2).stderr


def test_the_table_is_required(run):
    assert "-i TABLE" in run("-o", "map.mrc", status=2).stderr


def test_a_mistyped_command_is_named(run, small_set):
    assert "'inspekt' is not a command" in run("inspekt", "-i", small_set.xmd, status=2).stderr


def test_a_leading_word_is_the_table_and_the_default_map_is_hdf5(run, small_set, tmp_path):
    assert run(small_set.xmd).stdout == "Wrote rec_fourier.h5\n"
    assert phantom.error(phantom.read_map(tmp_path / "rec_fourier.h5"), small_set.truth) < 0.02


def test_values_that_are_left_off_take_their_defaults(reconstruct, small_set):
    short = reconstruct(small_set.xmd, "--padding", "3")
    assert np.array_equal(short, reconstruct(small_set.xmd, "--padding", "3", "2"))
    assert not np.array_equal(short, reconstruct(small_set.xmd, "--padding", "3", "3"))


@pytest.mark.parametrize(
    "command",
    [[], ["inspect"], ["merge"], ["project"], ["subtract"], ["relion"], ["simulate"], ["compare"], ["devices"]],
)
def test_every_command_has_help(run, command):
    done = run(*command, "--help")
    assert "reconstruct-fourier" in done.stdout
    assert done.stderr == ""


def test_help_fits_one_screen_and_more_has_the_rest(run):
    short, whole = run("--help").stdout, run("--more").stdout
    assert len(short.splitlines()) <= 30
    assert max(map(len, short.splitlines())) <= 120
    assert all(word in short for word in ["--ctf", "--sym", "--half_maps", "--more"])
    assert "--blob" not in short
    assert "--blob" in whole
    assert run("--help", "all").stdout == whole


def test_help_ctf_gives_a_paragraph(run):
    text = run("--help", "ctf").stdout
    assert len(text.split()) > 80
    assert "--phaseFlipped" in text


def test_help_explains_one_option(run):
    text = run("-h", "padding").stdout
    assert "--padding PROJ VOL" in text
    assert "--blob" not in text


def test_version(run):
    assert re.fullmatch(r"reconstruct-fourier \d+\.\d+\.\d+\n", run("--version").stdout)


def test_validate_params_only_parses(run, tmp_path):
    run("-i", "absent.xmd", "--xmipp_validate_params", "--xmipp_protocol_script", "script.py")
    run("-i", "absent.xmd", "--xmipp_validate_params", "--sym", "q3", status=2)
    assert list(tmp_path.iterdir()) == []


def test_merge_refuses_what_the_sums_decide(run):
    assert "merge does not take --sym" in run("merge", "a.h5", "--sym", "c2", status=2).stderr
    assert "needs files" in run("merge", "-o", "map.mrc", status=2).stderr
