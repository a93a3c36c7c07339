"""What is left in the images, against the exact images of the part that stays."""

import re
import resource
import shutil

import numpy as np
import pytest

import input_files
import microscope
import phantom
from subtraction import specimen
from subtraction.specimen import images_of, numbers, remarks, rows_of
from test_optics import TILT

TOLERANCE = 0.02


def test_each_mask_leaves_its_part(subtract, clean, backend, tmp_path):
    for option, part in (("--keep", clean.domain), ("--remove", clean.body)):
        assert remarks(subtract(clean.whole.star, option, clean.mask, "--backend", backend)) == []
        assert phantom.difference(images_of(tmp_path / "out.star"), part.images) < TOLERANCE


def test_the_table_keeps_its_columns_and_order(subtract, clean, tmp_path):
    blocks = clean.whole.star_blocks()
    order = np.random.default_rng(1).permutation(400)[:300]
    given = phantom.take_rows(blocks["particles"] | {"myNote": [f"n{i}" for i in range(400)]}, order)
    table = phantom.write_star(tmp_path / "mine.star", blocks | {"particles": given})
    subtract(table, "--datadir", clean.whole.stack.parent)
    before, after = rows_of(table), rows_of(tmp_path / "out.star")
    assert after["rlnImageOriginalName"] == before.pop("rlnImageName")
    assert {label: after[label] for label in before} == before
    assert phantom.difference(phantom.read_map(tmp_path / "out.mrcs"), clean.domain.images[order]) < TOLERANCE


@pytest.mark.parametrize("kind", ["xmd", "cs", "dark cs"])
def test_other_formats_give_a_star_table_with_the_split(subtract, reconstruct, clean, tmp_path, kind):
    table = clean.whole.xmd
    if kind != "xmd":
        sign = 1 if kind == "dark cs" else -1
        phantom.write_mrc(tmp_path / clean.whole.stack.name, -sign * clean.whole.images, 4.0)
        table = input_files.write_cs(
            tmp_path / "set.cs", input_files.cs_fields(clean.whole) | {"blob/sign": np.full(400, sign, "<f4")}
        )
    subtract(table, "--recenter", "mask")
    assert set(rows_of(tmp_path / "out.star")["rlnRandomSubset"]) == {"1", "2"}
    assert phantom.error(reconstruct(tmp_path / "out.star"), specimen.CENTRED.volume(32)) < TOLERANCE


@pytest.mark.parametrize(
    ("groups", "options"),
    [
        ([microscope.Group(premultiplied=True)], []),
        ([microscope.Group(phase_flipped=True, **TILT)], ["--phaseFlipped"]),
        (
            [microscope.Group(), microscope.Group(box=48, pixel=1.5, count=100, magnification=((1.03, 0.02), (0, 1)))],
            [],
        ),
    ],
    ids=["premultiplied", "flipped", "groups"],
)
def test_the_optics_are_applied(subtract, volume_file, fast_backend, tmp_path, groups, options):
    (tmp_path / "body").mkdir()
    body = microscope.simulate(tmp_path / "body", groups, specimen.BODY).table()
    table = microscope.simulate(tmp_path, groups, specimen.WHOLE).table()
    subtract(table, "--keep", volume_file("mask", specimen.ball(), 2.0), "--backend", fast_backend, *options)
    scales = numbers(rows_of(tmp_path / "out.star"), "rfSubtractedScale")[:, 0]
    assert scales.std() < 0.05
    pairs = zip(specimen.each_image(table), specimen.each_image(tmp_path / "out.star"), scales, strict=True)
    taken = np.concatenate([(before - after) / scale for before, after, scale in pairs], axis=None)
    assert phantom.difference(taken, np.concatenate(specimen.each_image(body), axis=None)) < TOLERANCE


def test_each_particle_gets_its_own_scale(subtract, noisy, fast_backend, tmp_path):
    subtract(noisy.star, "--backend", fast_backend)
    found = numbers(rows_of(tmp_path / "out.star"), "rfSubtractedScale")[:, 0]
    assert np.std(found - noisy.scales) < 0.1
    # What is left of the body has nothing to do with the scale, where a common scale would leave the difference.
    body = specimen.make_set(tmp_path, "body", specimen.BODY, count=1000).images
    taken = np.sum((noisy.images - images_of(tmp_path / "out.star")) * body, (1, 2)) / np.sum(body**2, (1, 2))
    assert np.polyfit(noisy.scales, taken, 1) == pytest.approx([1, 0], abs=0.1)


def test_each_class_has_its_own_maps(subtract, clean, tmp_path):
    classes = np.arange(400) // 2 % 2 + 1
    other = specimen.make_set(
        tmp_path, "other", specimen.joined(specimen.DOMAIN, specimen.BODY.copies([np.eye(3)], [0, 2, 0]))
    )
    phantom.write_mrc(other.stack, np.where(classes[:, None, None] == 1, clean.whole.images, other.images), 4.0)
    blocks = other.star_blocks()
    blocks["particles"]["rlnClassNumber"] = classes
    phantom.write_star(other.star, blocks)
    subtract(other.star, "--class", "all")
    assert phantom.difference(images_of(tmp_path / "out.star"), clean.domain.images) < 2 * TOLERANCE
    subtract(other.star, "--class", 2)
    assert phantom.difference(images_of(tmp_path / "out.star"), clean.domain.images[classes == 2]) < 2 * TOLERANCE
    subtract(other.star)
    assert phantom.difference(images_of(tmp_path / "out.star"), clean.domain.images) > 0.2


def test_symmetry_makes_the_maps_of_few_particles(subtract, tmp_path):
    whole = specimen.joined(specimen.BODY.copies([np.eye(3)], [5, -3, -4]), specimen.DOMAIN)
    data = specimen.make_set(tmp_path, "ring", whole.copies(phantom.point_group("c2")), count=100)
    expected = specimen.make_set(tmp_path, "domain", specimen.DOMAIN, count=100).images
    errors = []
    for group in ("c1", "c2"):
        subtract(data.star, "--sym", group)
        errors.append(phantom.difference(images_of(tmp_path / "out.star"), expected))
    assert errors[1] < min(0.1, errors[0])


def test_a_helix(subtract, volume_file, tmp_path):
    def strand(radius):
        unit = phantom.Gaussians(np.array([[radius, 0.0, 0.0]]), np.array([1.3]), np.array([1.0]))
        steps = np.arange(-4, 5)
        return unit.copies([phantom.turn_about_z(50 * i) for i in steps], np.outer(2 * steps, [0, 0, 1]))

    data = specimen.make_set(tmp_path, "helix", specimen.joined(strand(1.0), strand(10.0)))
    inner = np.broadcast_to(specimen.ball([0, 0, 0], 4.5)[16], (32, 32, 32))
    subtract(data.star, "--keep", volume_file("inner", inner), "--helix", 50, 8, 1)
    assert (
        phantom.difference(images_of(tmp_path / "out.star"), specimen.make_set(tmp_path, "a", strand(1.0)).images)
        < 0.05
    )


def test_the_files_do_not_depend_on_threads_or_stacks(subtract, noisy, tmp_path):
    subtract(noisy.star, "--thr", 1)
    expected = images_of(tmp_path / "out.star")
    done = subtract(noisy.star, "--thr", 3, "--output_stacks", 3, "-o", "parts")
    assert re.findall(r"Wrote (\S+)", done.stdout) == [*(f"parts_00{i}.mrcs" for i in (1, 2, 3)), "parts.star"]
    assert np.array_equal(images_of(tmp_path / "parts.star"), expected)
    few_files = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))  # noqa: E731
    subtract(noisy.star, "--output_stacks", 300, "--float16", "--backend", "cpu", "-o", "many", preexec_fn=few_files)
    assert 1e-5 < phantom.difference(images_of(tmp_path / "many.star"), expected) < 1e-3


@pytest.mark.gpu
def test_several_gpus(subtract, clean, tmp_path):
    subtract(clean.whole.star, "--device", 0, 0)
    assert phantom.difference(images_of(tmp_path / "out.star"), clean.domain.images) < TOLERANCE


def test_masks_that_cannot_be_used(refusal, subtract, clean, volume_file):
    mask, table = specimen.ball(), clean.whole.star
    assert "small.mrc has a box of 28" in refusal(table, "--keep", volume_file("small", mask[2:-2, 2:-2, 2:-2]))
    assert "fine.mrc has voxels of 3.9 Å" in refusal(table, "--remove", volume_file("fine", mask, 3.9))
    subtract(table, "--remove", "fine.mrc", "--voxel_size", 4)
    assert "between 0 and 1" in refusal(table, "--keep", volume_file("density", 3 * mask))
    assert "empty" in refusal(table, "--keep", volume_file("zero", 0 * mask))
    assert "hard edge" in subtract(table, "--keep", volume_file("hard", mask > 0.5)).stderr
    assert "lies outside the new box" in refusal(table, "--crop", 12, "--strict")


def test_no_input_is_replaced(refusal, subtract, clean, tmp_path):
    table = shutil.copy(clean.whole.star, tmp_path / "table.star")
    shutil.copy(clean.whole.stack, tmp_path)
    shutil.copy(clean.mask, tmp_path / "sub_mask.mrc")
    assert "table.star" in refusal(table, "-o", "table")
    assert "whole.mrcs" in refusal(table, "-o", "whole")
    assert "sub_mask.mrc" in refusal(table, "--keep", "sub_mask.mrc", "--recenter", "mask", "-o", "sub")
    subtract(table)
    assert "whole.mrcs" in refusal("out.star", "-o", "whole")  # --revert would need it.


def test_a_bad_image_or_too_little_room_leaves_no_file(refusal, clean, tmp_path):
    assert "a map of box 32 takes" in refusal(clean.whole.star, "--max_memory", "100K")
    assert "out.mrcs" in refusal(
        clean.whole.star, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
    )
    images = clean.whole.images.copy()
    images[7, 3, 3] = np.nan
    phantom.write_mrc(tmp_path / clean.whole.stack.name, images, 4.0)
    table = shutil.copy(clean.whole.star, tmp_path)
    for halves in ([], ["--halves", clean.whole.truth_file, clean.whole.truth_file]):
        assert re.search(r"image 8 of .*whole.mrcs .* holds NaN", refusal(table, *halves))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--keep", "a.mrc", "--remove", "b.mrc"], "one mask"),
        (["--halves", "a.mrc"], "HALF2"),
        (["--halves", "a.mrc", "b.mrc", "--class", "all"], "--class all"),
        (["--remove", "a.mrc", "--recenter", "mask"], "needs --keep"),
        (["--recenter", 500, 0, 0], "outside the box"),
        (["--crop", 15], "even"),
        (["--crop", 40], "--crop"),
        (["--sampling", 3], "contradicts"),
        (["--output_stacks", 1000], "--output_stacks"),
        (["--flip_hand"], "--flip_hand"),
        (["--revert", "a.star"], "excludes -i"),
    ],
)
def test_wrong_usage(refusal, clean, options, said):
    assert said in refusal(clean.whole.star, *options, status=2)
