"""Checks on the reference data: Xmipp's own maps, sets made by other programs, and real microscope images."""

import shutil
import subprocess
import sys

import pytest

import phantom

pytestmark = pytest.mark.shared
# Under it no flag means no CTF, and any symmetry is imposed, as in the cases.
XMIPP_NAME = "xmipp_cuda_reconstruct_fourier"


def tool(shared, name, *arguments):
    """Runs one of the reference data's scripts, which must succeed, and returns what it printed."""
    command = [sys.executable, "-B", shared / "tools" / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def score(shared, found, truth):
    words = tool(shared, "score.py", found, truth).split()
    return dict(zip(words[::2], map(float, words[1::2]), strict=True))


def test_xmipp_method_gives_xmipps_maps(shared, bin_dir, fast_backend):
    printed = tool(shared, "conformance.py", bin_dir / XMIPP_NAME, "--backend", fast_backend)
    assert "25 passed, 0 failed" in printed


def test_the_reference_gives_xmipps_map_for_each_feature(shared, bin_dir, tmp_path):
    # Its time goes by the operators, and all backends get the same ones, so one group stands for its family.
    repeats = {"sym_c4", "sym_d2", "sym_i1", "sym_i3"}
    for folder in ("tools", "conformance"):
        shutil.copytree(shared / folder, tmp_path / folder, copy_function=shutil.copyfile)
    cases = tmp_path / "conformance" / "cases.tsv"
    cases.write_text("".join(row for row in cases.read_text().splitlines(True) if row.split()[0] not in repeats))
    printed = tool(tmp_path, "conformance.py", bin_dir / XMIPP_NAME, "--backend", "reference")
    assert "21 passed, 0 failed" in printed


@pytest.mark.parametrize(
    ("recipe", "options", "tolerance"),
    [
        ("--seed 1", [], 0.001),
        ("--ctf --seed 3", ["--ctf"], 0.0012),
        ("--preferred 0.8 --seed 2", [], 0.0075),
        ("--box 48 --sym c5 --ctf --count 600 --preferred 0.8 --seed 6", ["--ctf", "--sym", "c5"], 0.008),
        ("--box 48 --ctf --preferred 0.97 --seed 7", ["--ctf"], 0.045),
    ],
    ids=["even", "ctf", "preferred", "c5", "top_views"],
)
def test_phantom_sets(shared, fast_backend, recipe, options, tolerance, run, tmp_path, measured):
    tool(shared, "phantom.py", tmp_path / "set", *recipe.split())
    run("-i", "set.star", "-o", "map.mrc", "--backend", fast_backend, *options)
    assert measured("error", score(shared, tmp_path / "map.mrc", tmp_path / "set_truth.mrc")["error"]) <= tolerance


@pytest.mark.usefixtures("relion")
def test_ribosome_projected_by_relion(shared, fast_backend, run, tmp_path, measured):
    tool(shared, "ribosome_set.py", tmp_path)
    run("-i", "ribosome.star", "-o", "map.mrc", "--ctf", "--backend", fast_backend)
    figures = score(shared, tmp_path / "map.mrc", tmp_path / "ribosome_truth.mrc")
    assert measured("error", figures["error"]) <= 0.047
    assert measured("least FSC to 0.4 cycles a pixel", figures["min_fsc_to_0.4"]) >= 0.985


@pytest.mark.parametrize(
    "table", ["cryodrgn/sta_testing_bin8.star", "cryodrgn/relion31.star", "aspire/sample_particles_relion30.star"]
)
def test_real_images_pass_the_cross_check(shared, fast_backend, table, run, tmp_path):
    done = run("-i", shared / "realdata" / table, "-o", "map.mrc", "--ctf", "--cross_check", "--backend", fast_backend)
    print(done.stdout)
    assert "cross" in done.stdout.lower()
    assert 0 < phantom.read_map(tmp_path / "map.mrc").std() < float("inf")
