"""Each particle's scale, error and noise, and the table that holds them."""

import shutil
import subprocess

import numpy as np
import pytest

import input_files
import phantom
from audit.sets import BOX, COUNT, PIXEL, Dirty, area_under_curve, column
from trial_faults import remarks

NEW_COLUMNS = ["rfScale", "rfScaleError", "rfNoise"]


@pytest.fixture
def scales_of(run, tmp_path):
    def audit(table, *options, block="particles", extension="star"):
        run("-i", table, "-o", "map.mrc", "--audit", *options)
        return column(tmp_path / f"map_particles.{extension}", "rfScale", block)

    return audit


def test_scales_errors_and_noise_are_the_true_ones(run, dirty, fast_backend, tmp_path):
    done = run("-i", dirty.table, "-o", "map.mrc", "--audit", "--backend", fast_backend, "--strict", "--cross_check")
    assert "the audit's sums" in done.stdout
    scale, error, noise = (column(tmp_path / "map_particles.star", label) for label in NEW_COLUMNS)
    deviations = (scale - dirty.scales / dirty.scales.mean()) / error
    assert abs(deviations[dirty.is_junk].mean()) < 0.3
    assert abs(deviations.mean()) < 0.3
    assert 0.85 < deviations.std() < 1.2
    assert np.median(error) < 0.1
    np.testing.assert_allclose(noise, dirty.noises, rtol=0.12)
    assert f"Audit: {np.sum(scale < 0.4)} of {COUNT} particles" in done.stdout
    assert "Poor micrographs: 0 of 20" in done.stdout


def test_reference_backend_agrees(scales_of, dirty):
    few = ["--random", 200, "--box", 16, "--backend"]
    np.testing.assert_allclose(
        scales_of(dirty.table, *few, "reference"), scales_of(dirty.table, *few, "cpu"), atol=3e-3
    )


def test_the_maps_are_those_of_a_run_without_it(reconstruct, dirty):
    assert np.array_equal(reconstruct(dirty.table, "--audit"), reconstruct(dirty.table, "--half_maps"))


def test_the_form_of_the_written_map_changes_no_scale(scales_of, dirty):
    changed = scales_of(dirty.table, "--flip_hand", "--crop", 24, "--voxel_size", 2.1, "--regularize", "--validate")
    np.testing.assert_allclose(changed, scales_of(dirty.table), atol=1e-3)


def test_table_keeps_every_block_and_cell(run, dirty, tmp_path):
    blocks = {"notes": {"rlnComment": ["first", "second"]}, **dirty.blocks()}
    blocks["particles"]["myColumn"] = [f"{i}.500" for i in range(COUNT)]
    given = phantom.read_star(phantom.write_star(tmp_path / "own.star", blocks))
    run("-i", "own.star", "-o", "map.mrc", "--audit")
    written = phantom.read_star(tmp_path / "map_particles.star")
    assert list(written["particles"])[-3:] == NEW_COLUMNS
    scale = np.array(written["particles"]["rfScale"], float)
    for label in NEW_COLUMNS:
        del written["particles"][label]
    assert written == given

    done = run("-i", "map_particles.star", "--select", "rfScale>0.4", "-o", "clean.mrc", "--audit")
    assert f"of {np.sum(scale > 0.4)} particles" in done.stdout
    assert list(phantom.read_star(tmp_path / "clean_particles.star")["particles"]).count("rfScale") == 1
    assert "map_particles.star" in run("-i", "map_particles.star", "-o", "map.mrc", "--audit", status=1).stderr


def test_relion_reads_both_tables(run, relion, dirty, tmp_path):
    run("-i", dirty.table, "-o", "map.mrc", "--audit")
    assert np.array_equal(relion(tmp_path / "map_particles.star", "--ctf"), relion(dirty.table, "--ctf"))
    command = ["relion_star_printtable", "map_micrographs.star", "data_micrographs", "_rlnMicrographName"]
    assert len(subprocess.check_output(command, cwd=tmp_path).split()) == 20


def test_other_formats_give_the_same_scales(scales_of, dirty, tmp_path):
    expected = scales_of(dirty.table)
    shutil.copy(dirty.data.stack, tmp_path)
    halves = {"rlnRandomSubset": dirty.blocks()["particles"]["rlnRandomSubset"]}
    phantom.write_xmd(tmp_path / "set.xmd", dirty.data.xmd_columns() | halves)
    np.testing.assert_allclose(scales_of("set.xmd", block="noname", extension="xmd"), expected, atol=2e-3)

    fields = input_files.cs_fields(dirty.data)
    input_files.write_cs(tmp_path / "set.cs", fields)
    np.testing.assert_allclose(scales_of("set.cs"), expected, atol=2e-3)
    assert any(
        cells == [str(uid) for uid in fields["uid"]]
        for cells in phantom.read_star(tmp_path / "map_particles.star")["particles"].values()
    )


def test_each_class_is_held_against_its_own_halves(run, dirty, tmp_path):
    (tmp_path / "other").mkdir()
    other = Dirty(tmp_path / "other", gaussians=phantom.Gaussians.random(np.random.default_rng(9), 9, 30, (0.9, 1.2)))
    blocks = other.blocks()
    blocks["particles"]["rlnClassNumber"] = np.where(np.arange(COUNT) < 2, 3, 2)
    phantom.write_star(other.table, blocks)
    blocks = dirty.blocks()
    blocks["particles"]["rlnClassNumber"] = 1
    phantom.write_star(tmp_path / "first.star", blocks)
    done = run("-i", "first.star", other.table, "--class", "all", "--audit", "-o", "map.mrc")
    assert "the half maps of class 3 share too little signal to judge a particle by" in done.stderr
    scale, error = (column(tmp_path / "map_particles.star", label).reshape(2, COUNT) for label in NEW_COLUMNS[:2])
    assert (list(scale[1, :2]), list(error[1, :2])) == ([1, 1], [999, 999])
    for found in scale:
        assert np.corrcoef(found[2:], dirty.scales[2:])[0, 1] > 0.95


def test_symmetry_and_a_smaller_box(scales_of, tmp_path):
    specimen = phantom.Gaussians.random(np.random.default_rng(2), 9, 15, (0.9, 1.2)).copies(phantom.point_group("d2"))
    data = Dirty(tmp_path, gaussians=specimen)
    assert np.corrcoef(scales_of(data.table, "--sym", "d2", "--box", 20), data.scales)[0, 1] > 0.95


def test_helix(run, scales_of, tmp_path):
    run("simulate", "-o", "set", "--box", 40, "--count", 400, "--sampling", 2, "--ctf", "--snr", 0.2, "--helix", "40,6")
    images = phantom.read_map(tmp_path / "set.mrcs")
    is_junk = np.arange(400) % 9 == 4
    images[is_junk] = np.random.default_rng(1).normal(0, images.std(), images[is_junk].shape)
    phantom.write_mrc(tmp_path / "set.mrcs", images, 2)
    assert area_under_curve(scales_of("set.star", "--helix", 40, 6, 3), is_junk) > 0.99


@pytest.mark.allow("fit")
def test_pure_noise_is_not_judged(run, dirty, tmp_path):
    done = run("-i", dirty.write(tmp_path, dirty.noise), "-o", "map.mrc", "--reweight")
    assert any("share too little signal to judge a particle by" in line for line in remarks(done.stderr, "Warning"))
    assert "Audit:" not in done.stdout
    assert set(column(tmp_path / "map_particles.star", "rfScale")) == {1}


def test_choosing_particles_cannot_make_noise_pass(run, dirty, tmp_path):
    """Beyond shell 6 the images are noise. Holding them against the full map, the same choice invents signal there."""
    frequencies = BOX * np.hypot(np.fft.rfftfreq(BOX), np.fft.fftfreq(BOX)[:, None])
    coarse = np.fft.irfft2(np.fft.rfft2(dirty.data.images) * np.exp(-((frequencies / 4) ** 4)))
    images = 0.3 * coarse + dirty.noise / dirty.noises[:, None, None]
    table = dirty.write(tmp_path, images)

    def fsc_of_noise(table, *options):
        run("-i", table, "-o", "chosen.mrc", "--half_maps", *options)
        return column(tmp_path / "chosen_fsc.star", "rlnFourierShellCorrelation", "fsc")[9:]

    run("-i", table, "-o", "map.mrc", "--audit")
    for fsc in (fsc_of_noise("map_particles.star", "--select", "rfScale>1"), fsc_of_noise(table, "--reweight")):
        assert abs(fsc.mean()) < 0.03
        assert fsc.max() < 0.143

    run("project", "map.mrc", "-i", table, "-o", "full")
    fits = np.sum(
        (np.fft.rfft2(images) * np.fft.rfft2(phantom.read_map(tmp_path / "full.mrcs")).conj()).real * (frequencies > 8),
        (1, 2),
    )
    np.savetxt(tmp_path / "rows.txt", np.flatnonzero(fits > np.median(fits)), "%d")
    assert fsc_of_noise(table, "--indices", "rows.txt").mean() > 0.03


def test_a_table_of_the_users_is_not_replaced(run, dirty, tmp_path):
    shutil.copy(dirty.table, tmp_path / "job_particles.star")
    said = run("-i", dirty.table, "-o", "job.mrc", "--audit", status=1).stderr
    assert "would replace job_particles.star, which no audit wrote" in said
    assert [path.name for path in tmp_path.iterdir()] == ["job_particles.star"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--audit", "--useCTF"], "--useCTF"),
        (["--audit", "--subset", 1], "--subset"),
        (["--reweight", "--checkpoint", "c.h5"], "--checkpoint"),
    ],
)
def test_what_cannot_be_audited_is_refused(run, dirty, options, said):
    assert said in run("-i", dirty.table, "-o", "map.mrc", *options, status=2).stderr


def test_halves_that_share_their_images_are_refused(run, dirty, tmp_path):
    blocks = dirty.blocks()
    blocks["particles"] = phantom.take_rows(blocks["particles"], np.arange(400) // 2)
    blocks["particles"]["rlnRandomSubset"] = np.arange(400) % 2 + 1
    blocks["particles"]["rlnAnglePsi"] = np.array(blocks["particles"]["rlnAnglePsi"]) + np.arange(400) % 2 * 3
    table = phantom.write_star(tmp_path / "twice.star", blocks)
    said = run("-i", table, "-o", "map.mrc", "--audit", status=1).stderr
    assert "--audit needs halves that share no particle" in said


def test_a_blank_image_has_no_scale(scales_of, dirty, tmp_path):
    images = dirty.signal + dirty.noise
    images[0] = 0
    assert scales_of(dirty.write(tmp_path, images))[0] == 0
    assert phantom.read_voxel_size(tmp_path / "map.mrc") == PIXEL
