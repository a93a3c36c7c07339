"""--validate in a reconstruction and in a merge."""

import re
import subprocess

import numpy as np
import pytest

import phantom
from validation import halves


def maps(folder, *names):
    return [phantom.read_map(folder / f"{name}.mrc") for name in names]


def test_it_gives_what_the_command_gives_and_changes_no_map(run, noisy_set, fast_backend, tmp_path):
    words = ["-i", noisy_set.star, "--ctf", "--backend", fast_backend]
    plain = run(*words, "-o", "plain.mrc", "--half_maps")
    run(*words, "-o", "map.mrc", "--validate", "--strict")
    run("validate", "map_half1.mrc", "map_half2.mrc", "-o", "again.mrc")
    assert " Å (unmasked)\n" in plain.stdout
    for part in ("", "_half1", "_half2"):
        assert np.array_equal(*maps(tmp_path, f"map{part}", f"plain{part}"))
    for part in ("_mask", "_sharp"):
        assert np.array_equal(*maps(tmp_path, f"map{part}", f"again{part}"))

    ours, theirs = (phantom.read_star(tmp_path / f"{name}_fsc.star")["fsc"] for name in ("map", "plain"))
    assert list(ours["rlnFourierShellCorrelation"]) == list(theirs["rlnFourierShellCorrelation"])
    corrected = halves.postprocess(tmp_path / "map_postprocess.star")["FourierShellCorrelationCorrected"]
    assert np.array(ours["rlnGoldStandardFsc"], float) == pytest.approx(corrected, abs=1e-6)


def test_regularize_takes_the_corrected_curve(run, noisy_set, tmp_path):
    words = ["-i", noisy_set.star, "--ctf", "--regularize"]
    run(*words, "-o", "plain.mrc")
    run(*words, "-o", "map.mrc", "--validate")
    table = halves.postprocess(tmp_path / "map_postprocess.star")
    gain = table["FourierShellCorrelationCorrected"] - table["FourierShellCorrelationUnmaskedMaps"]
    shell = np.argmax(gain)
    filtered, plain = (phantom.shell_products(volume, volume) for volume in maps(tmp_path, "map", "plain"))
    assert gain[shell] > 0.1
    assert filtered[shell] > 1.2 * plain[shell]


def scf(views):
    counts = (np.abs(halves.spiral(5000)[:, ::-1] @ views.T) < 0.01).sum(axis=1)
    empty = np.mean(counts == 0)
    return 1 / (counts.mean() * (np.mean(1 / counts[counts > 0]) + empty / (2 * (1 - empty))))


@pytest.mark.parametrize(("preferred", "sym"), [(0, "c1"), (0.95, "c1"), (0.95, "d2")])
def test_top_views_get_their_scf_and_a_warning(run, preferred, sym, tmp_path):
    data = phantom.make_set(tmp_path, box=32, count=600, snr=0.2, preferred=preferred, sym=sym)
    done = run("-i", data.star, "-o", "map.mrc", "--sym", sym, "--validate", "-v", 0)
    views = np.concatenate([phantom.euler_matrix(data.angles)[:, 2] @ turn for turn in phantom.point_group(sym)])
    assert halves.summary(tmp_path)["scf"] == pytest.approx(scf(views), rel=1e-3)
    assert ("Warning:" in done.stderr, "anisotropic" in done.stderr) == (preferred > 0,) * 2


@pytest.mark.parametrize(("count", "seed"), [(60, 1), (100, 2), (200, 3), (400, 4)])
def test_few_even_views_get_no_warning(run, count, seed, tmp_path):
    data = phantom.make_set(tmp_path, box=40, count=count, snr=0.1, seed=seed)
    run("-i", data.star, "-o", "map.mrc", "--validate", "--strict")
    assert halves.summary(tmp_path)["cfar"] < 0.6


@pytest.mark.parametrize("preferred", [0.7, 0.93])
def test_few_top_views_get_a_warning(run, preferred, tmp_path):
    data = phantom.make_set(tmp_path, count=100, snr=0.5, preferred=preferred)
    assert "Warning: the views are uneven" in run("-i", data.star, "-o", "map.mrc", "--validate").stderr


@pytest.mark.parametrize(("sym", "seed"), [("c1", 1), ("d7", 2), ("i", 3), ("i", 4), ("i", 5)])
def test_plain_half_maps_of_noise_get_no_resolution(run, sym, seed, tmp_path):
    data = phantom.make_set(tmp_path, box=16, snr=1e-8, seed=seed)
    done = run("-i", data.star, "-o", "map.mrc", "--half_maps", "--sym", sym)
    assert "Resolution at FSC 0.143: no resolution" in done.stdout
    assert "Warning: no resolution" in done.stderr


@pytest.mark.parametrize("sym", ["d7", "o", "i"])
def test_a_few_shells_of_signal_suffice_under_a_high_symmetry(run, sym, tmp_path):
    run("simulate", "-o", "few", "--box", 24, "--count", 300, "--sym", sym, "--snr", 0.2)
    done = run("few.star", "-o", "map.mrc", "--half_maps", "--sym", sym)
    curve = phantom.fsc(*maps(tmp_path, "map_half1", "map_half2"))
    assert f"0.143: {72 / halves.crossing(curve, 0.143):.2f} Å" in done.stdout


def test_every_class_is_validated_also_after_a_merge(run, noisy_set, tmp_path):
    blocks = noisy_set.star_blocks()
    blocks["particles"]["rlnClassNumber"] = np.repeat([1, 3], [680, 120])
    table = phantom.write_star(tmp_path / "classes.star", blocks)
    words = ["--class", "all", "--validate", "--local_resolution"]
    done = run(
        "-i", table, "--datadir", noisy_set.stack.parent, "--ctf", "-o", "map.mrc", *words, "--save_sums", "s.h5"
    )
    run("merge", "s.h5", "-o", "merged.mrc", *words)
    many, few = (halves.summary(tmp_path, f"map_class{number:03}") for number in (1, 3))
    assert many["resolution_angstrom"] < few["resolution_angstrom"]
    assert f"B factor of class 1: {many['b_factor']:.1f}" in done.stdout
    merged = halves.summary(tmp_path, "merged_class001")
    for key in ("resolution_angstrom", "b_factor", "cfar", "local_resolution_angstrom"):
        assert merged[key] == pytest.approx(many[key], rel=1e-3)
    assert (tmp_path / "merged_class003_locres.mrc").exists()


def test_a_class_is_told_before_the_next_though_it_is_validated_beside_it(program, run, noisy_set, tmp_path):
    blocks = noisy_set.star_blocks()
    blocks["particles"]["rlnClassNumber"] = np.repeat([1, 2, 3, 4], [300, 1, 250, 249])
    table = phantom.write_star(tmp_path / "classes.star", blocks)
    words = ["-i", table, "--datadir", noisy_set.stack.parent, "--validate"]
    every = [program, *words, "--class", "all", "--report", "map.html", "-o", "map.mrc"]
    told = subprocess.run(every, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
    lines = told.stdout[told.stdout.index("Resolution of") :]
    numbers = re.findall(r"\bclass (\d)", lines)
    assert numbers == sorted(numbers)
    assert set(numbers) == set("1234")

    run(*words, "--class", "3", "-o", "alone.mrc")
    for part in ("", "_half1", "_half2", "_sharp"):
        ours, alone = maps(tmp_path, f"map_class003{part}", f"alone{part}")
        assert np.linalg.norm(ours - alone) < 1e-3 * np.linalg.norm(alone)

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    stopped = subprocess.run([*every, "--strict"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert stopped.returncode == 1
    assert "--strict stops" in stopped.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_reslog_is_that_of_separate_subsets_from_one_pass(run, noisy_set, fast_backend, tmp_path):
    words = ["--ctf", "--backend", fast_backend]
    done = run("-i", noisy_set.star, "-o", "map.mrc", *words, "--reslog", "--timings", "t.json")
    reslog = halves.summary(tmp_path)["reslog"]
    counts, angstroms = np.array([[point["particles"], point["resolution_angstrom"]] for point in reslog["points"]]).T
    assert counts == pytest.approx([50, 100, 200, 400, 800], abs=2)
    assert reslog["b_factor"] == pytest.approx(2 / np.polyfit(np.log(counts), angstroms**-2, 1)[0])
    assert "reuse the poses" in done.stdout
    assert '"passes": 1' in (tmp_path / "t.json").read_text()

    run("-i", noisy_set.star, "-o", "whole.mrc", *words, "--validate")
    for part in ("", "_half1", "_half2"):
        assert phantom.difference(*maps(tmp_path, f"map{part}", f"whole{part}")) < 1e-4
    for count, angstrom in zip((100, 400), angstroms[[1, 3]], strict=True):
        blocks = noisy_set.star_blocks()
        blocks["particles"] = {key: np.broadcast_to(value, 800)[:count] for key, value in blocks["particles"].items()}
        table = phantom.write_star(tmp_path / "few.star", blocks)
        run("-i", table, "--datadir", noisy_set.stack.parent, "-o", "few.mrc", *words, "--mask", "map_mask.mrc")
        assert 80 / angstrom == pytest.approx(80 / halves.summary(tmp_path, "few")["resolution_angstrom"], abs=1)


@pytest.mark.parametrize("command", [[], ["inspect"]])
def test_a_wrong_mask_is_refused_before_the_images_are_read(run, command, tmp_path):
    data = phantom.make_set(tmp_path, count=10)
    phantom.write_mrc(data.stack, np.full_like(data.images, np.nan), data.pixel)
    phantom.write_mrc(tmp_path / "mask.mrc", np.ones((20, 20, 20)), data.pixel, is_volume=True)
    message = run(*command, "-i", data.star, "-o", "map.mrc", "--box", 16, "--mask", "mask.mrc", status=1).stderr
    assert "mask.mrc has a box of 20, and the map has 16" in message
    assert "or the refinement's, of 24³ voxels of 4 Å" in message
    message = run(*command, "-i", data.star, "-o", "mask.mrc", "--mask", "mask.mrc", status=1).stderr
    assert "mask.mrc" in message
    assert "NaN" not in message


def test_a_memory_cap_changes_no_figure(run, noisy_set, tmp_path):
    words = ["-i", noisy_set.star, "--ctf", "--backend", "cpu", "--reslog"]
    run(*words, "-o", "free.mrc")
    refusal = run(*words, "-o", "map.mrc", "--max_memory", "1M", status=1).stderr
    least = int(re.search(r"at least (\d+) bytes", refusal)[1])
    cap = least + 16 * 2**20  # The sums of --reslog take twice that.
    assert " passes" in run(*words, "-o", "map.mrc", "--max_memory", cap).stderr
    free, capped = (halves.summary(tmp_path, name) for name in ("free", "map"))
    assert capped["reslog"]["b_factor"] == pytest.approx(free["reslog"]["b_factor"], rel=1e-2)
