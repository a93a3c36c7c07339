"""Halves, classes and counts go by particle, and limits by tilt."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest

import phantom
from summary import fact
from tomography.project import BOX, DOSE, PIXEL, STAGE_DEG, turn

LAYOUTS = ["angles", "plain", "flat"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_counts_are_of_particles(make_project, run, tmp_path, layout):
    project = make_project(layout)
    done = run("-i", project.table, *project.options, "--half_maps", "-o", "map.h5", "--save_sums", "sums.h5")
    assert fact(done, "Particles") == "16"
    assert fact(done, "Halves").startswith("8 and 8")
    assert fact(done, "Tilts").startswith(f"{project.visible.sum()} images of 16 particles")
    if layout != "flat":
        assert f"{(~project.visible.all(axis=1)).sum()} particles leave some tilts" in fact(done, "Tilts")
    with h5py.File(tmp_path / "map.h5") as file:
        assert file["reconstruction/counts"].attrs["particles"] == 16
    assert "of 16 particles" in fact(run("merge", "sums.h5", "-o", "merged.h5"), "Sums")
    classes = run("inspect", "-i", project.table, *project.options, "--class", "all")
    assert fact(classes, "Classes") == "1 (10), 2 (6)"
    assert fact(classes, "Optics group").startswith("16 particles")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_our_own_split_keeps_a_particle_whole(make_project, run, layout):
    project = make_project(layout)
    del (project.flat if layout == "flat" else project.particles)["rlnRandomSubset"]
    assert fact(run("-i", project.save().table, *project.options, "--half_maps"), "Halves").startswith("8 and 8")


def test_a_half_holds_all_the_tilts_of_its_particles(make_project, run, tmp_path):
    project = make_project("plain")
    del project.particles["rlnRandomSubset"]
    for path in project.particles["rlnImageName"][1:]:  # Only the first particle's signal is not faint.
        phantom.write_mrc(project.folder / path, 1e-4 * phantom.read_map(project.folder / path))
    run("-i", project.save().table, "--half_maps", "-o", "map.mrc", "--allow", "images")
    weak, strong = sorted(phantom.read_map(tmp_path / f"map_half{half}.mrc").std() for half in (1, 2))
    assert weak < 0.01 * strong


def test_only_a_repeated_particle_is_in_both_halves(make_project, run):
    project = make_project()
    first_tilt = project.tilts["TS_01"]
    x, y, z = (first_tilt[label][0] for label in ("rlnTomoXTilt", "rlnTomoYTilt", "rlnTomoZRot"))
    beam = (turn(2, z) @ turn(1, y) @ turn(0, x))[2]
    for values in project.particles.values():
        values.append(values[2])
    project.particles["rlnRandomSubset"][-1] = 2
    command = ["inspect", "-i", project.save().table, *project.options, "--half_maps"]
    assert "in both halves" in run(*command).stderr
    for axis, step in zip("XYZ", beam, strict=True):  # Now it only lies behind the other in the first tilt.
        project.particles[f"rlnCenteredCoordinate{axis}Angst"][-1] += 60 * step
    project.save()
    assert "in both halves" not in run(*command).stderr


@pytest.mark.parametrize("options", [["--class", 2], ["--subset", 1]])
def test_a_selection_is_the_table_of_those_particles(make_project, average, options):
    project = make_project()
    selected = average(project, *options)
    label = "rlnClassNumber" if options[0] == "--class" else "rlnRandomSubset"
    kept = np.array(project.particles[label]) == options[1]
    project.particles = {label: np.array(values)[kept] for label, values in project.particles.items()}
    assert phantom.difference(selected, average(project.save())) < 1e-4


@pytest.mark.parametrize("layout", LAYOUTS)
def test_conditions_indices_and_draws_go_by_particle(make_project, average, run, tmp_path, layout):
    project = make_project(layout)
    second_class = np.flatnonzero(np.equal(project.particles["rlnClassNumber"], 2))
    np.save(tmp_path / "particles.npy", second_class)
    expected = average(project, "--class", 2)
    assert phantom.difference(average(project, "--select", "rlnClassNumber=2"), expected) < 1e-4
    assert phantom.difference(average(project, "--indices", "particles.npy"), expected) < 1e-4
    done = run("inspect", "-i", project.table, *project.options, "--indices", "particles.npy", "--max_tilt", 30)
    assert fact(done, "Tilts").startswith(f"{project.visible[second_class][:, abs(STAGE_DEG) <= 30].sum()} images of 6")
    done = run("inspect", "-i", project.table, *project.options, "--random", 6, "--half_maps")
    assert fact(done, "Halves").startswith("3 and 3")


@pytest.mark.parametrize("layout", ["angles", "relion4", "plain", "premultiplied", "warp", "flat"])
def test_recenter_moves_the_particles_in_their_tomograms(make_project, average, layout):
    project = make_project(layout)
    point = np.array([1.7, -2.2, 1.1])
    expected = replace(project.blobs, centres=project.blobs.centres - point).volume(BOX)
    assert phantom.error(average(project, "--recenter", *(PIXEL * point)), expected) < 0.02


def pick_again(project, count, step_px):
    """Copies the first particles, with their images, to a place nearby and to the other half."""
    for label, values in project.particles.items():
        values.extend(values[:count])
        for row in range(-count, 0):
            if label == "rlnRandomSubset":
                values[row] = 3 - values[row]
            elif label == "rlnImageName":
                values[row] = shutil.copy(project.folder / values[row], project.folder / f"{values[row]}.again.mrcs")
            elif "CoordinateX" in label:
                values[row] += step_px * (PIXEL if label.endswith("Angst") else 1)
    return project


@pytest.mark.parametrize("layout", ["angles", "plain", "warp"])
def test_a_particle_that_was_picked_twice_is_used_once(make_project, run, layout):
    project = pick_again(make_project(layout), 4, 2)
    done = run("inspect", "-i", project.save().table, *project.options, "--half_maps")
    assert fact(done, "Particles") == "16, without 4 picked twice"
    assert "Warning" in done.stderr


def test_the_map_is_that_of_one_pick_of_each(make_project, average):
    project = make_project("premultiplied")
    expected = average(project)
    assert phantom.difference(average(pick_again(project, 4, 0).save()), expected) < 1e-5


@pytest.mark.parametrize("kind", ["segments", "sub-particles", "neighbours"])
def test_what_only_lies_near_is_no_duplicate(make_project, run, kind):
    project = pick_again(make_project("plain"), 4, 0 if kind == "sub-particles" else 2)
    rows = {label: np.array(values) for label, values in project.particles.items()}
    if kind == "segments":
        rows["rlnHelicalTubeID"] = np.arange(20) % 16 + 1
    elif kind == "sub-particles":
        rows["rlnOriginZAngst"][16:] += 5 * PIXEL
    else:
        rows["rlnAngleTilt"][16:] += 40
    project.particles = rows
    assert fact(run("inspect", "-i", project.save().table), "Particles") == "20"


@pytest.mark.parametrize(("depth_angstrom", "used"), [(0, "16, without 2 picked twice"), (300, "18")])
def test_a_flat_table_s_duplicates_lie_at_one_depth(make_project, run, depth_angstrom, used):
    project = make_project("flat")
    particle, tilt = np.nonzero(project.visible)
    flat = {label: np.array(values) for label, values in project.flat.items()}
    flat |= {"rlnMicrographName": np.array([f"{p // 8}_{t}.mrc" for p, t in zip(particle, tilt, strict=True)])}
    flat |= {"rlnCoordinateX": 40.0 * particle, "rlnCoordinateY": 3.0 * tilt}
    again = {label: values[particle < 2] for label, values in flat.items()}
    again["rlnCoordinateX"] += 2
    for label in ("rlnDefocusU", "rlnDefocusV"):
        again[label] += depth_angstrom
    again["rlnGroupName"] = np.char.add(again["rlnGroupName"], "b")
    again["rlnImageName"] = np.char.replace(again["rlnImageName"], "stacks/", "again/")
    shutil.copytree(project.folder / "stacks", project.folder / "again")
    project.flat = {label: np.concatenate([flat[label], again[label]]) for label in flat}
    assert fact(run("inspect", "-i", project.save().table), "Particles") == used


def test_projects_and_single_particles_join(make_project, reconstruct, run, tmp_path):
    raw, flat = make_project("angles"), make_project("flat")
    single = phantom.make_set(tmp_path, box=BOX, pixel=PIXEL, count=20, with_ctf=True, gaussians=raw.blobs)
    tables = [raw.table, flat.table, single.star]
    assert phantom.error(reconstruct(*tables, *raw.options, "--ctf"), raw.truth) < 0.02
    done = run("inspect", "-i", *tables, *raw.options, "--ctf", "--half_maps")
    assert fact(done, "Halves").startswith("26 and 26")
    assert np.array_equal(reconstruct(*tables, *raw.options), reconstruct(*tables, *raw.options, "--ctf"))
    assert "--particle_box needs" in run("-i", *tables[1:], *raw.options, "--ctf", status=2).stderr


@pytest.mark.parametrize("layout", ["matrices", "plain", "flat"])
@pytest.mark.parametrize(
    ("options", "kept"), [(["--max_tilt", 30], abs(STAGE_DEG) <= 30), (["--max_dose", 32], DOSE <= 32)]
)
def test_limits_leave_tilts_out(make_project, run, tmp_path, layout, options, kept):
    project = make_project(layout)
    rng = np.random.default_rng(1)
    for path in (project.folder / "tilts").glob("*.mrc"):
        images = phantom.read_map(path)
        images[~kept] = rng.normal(0, 9, images.shape[1:])
        phantom.write_mrc(path, images)
    for path, visible in zip(project.particles.get("rlnImageName", []), project.visible, strict=False):
        images = phantom.read_map(project.folder / path)
        images[~kept[visible]] = rng.normal(0, 9, images.shape[1:])
        phantom.write_mrc(project.folder / path, images)
    done = run("-i", project.table, *project.options, *options, "-o", "map.mrc", "--timings", "timings.json")
    assert fact(done, "Tilts").startswith(f"{project.visible[:, kept].sum()} images of 16 particles")
    assert json.loads((tmp_path / "timings.json").read_text())["images"] == 16
    assert phantom.error(phantom.read_map(tmp_path / "map.mrc"), project.truth) < 0.02


@pytest.mark.parametrize("layout", ["angles", "plain"])
def test_a_particle_in_no_tilt_gets_a_warning(make_project, run, layout):
    project = make_project(layout)
    project.particles["rlnCenteredCoordinateYAngst"][2] += 5000
    if layout == "plain":
        project.particles["rlnTomoVisibleFrames"][2] = str([0] * len(DOSE)).replace(" ", "")
        (project.folder / project.particles["rlnImageName"][2]).unlink()
    done = run("-i", project.save().table, *project.options)
    assert "Warning: 1 particle is in no tilt" in done.stderr
    assert fact(done, "Particles") == "15"


@pytest.mark.parametrize(("layout", "motion_px"), [("angles", 1.0), ("plain", 0.0), ("flat", 0.0)])
def test_a_saved_table_holds_whole_particles_and_finds_its_project(
    make_project, average, reconstruct, layout, motion_px
):
    project = make_project(layout, motion_px=motion_px)
    expected = average(project, "--class", 2, "--save_table", "kept.star")
    assert np.array_equal(reconstruct("kept.star", *project.options), expected)


def test_a_jobs_folder_gives_its_optimisation_set(raw, average, reconstruct, tmp_path):
    expected = average(raw)
    assert np.array_equal(reconstruct(raw.table.parent, *raw.options), expected)
    refined = shutil.copytree(raw.folder, tmp_path / "copy") / "Refine3D/job1"
    shutil.copy(raw.folder / "particles.star", refined / "run_data.star")
    (refined / "optimisation_set.star").rename(refined / "run_optimisation_set.star")
    assert np.array_equal(reconstruct(refined, *raw.options), expected)
