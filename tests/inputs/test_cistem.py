"""The tables of cisTEM and Frealign, written here as those programs write them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import phantom
from accuracy import microscope
from summary import fact

MICROSCOPE = ("--voltage", 300, "--cs", 2.7, "--amplitude_contrast", 0.1)
# The heading's word, its label in a STAR file, and its format.
FIELDS = [
    ("C", "PositionInStack", "7.0f"),
    ("PSI", "AnglePsi", "8.2f"),
    ("THETA", "AngleTheta", "8.2f"),
    ("PHI", "AnglePhi", "8.2f"),
    ("SHX", "XShift", "10.2f"),
    ("SHY", "YShift", "10.2f"),
    ("MAG", None, "8.0f"),
    ("INCLUDE", "ImageActivity", "6.0f"),
    ("DF1", "Defocus1", "9.1f"),
    ("DF2", "Defocus2", "9.1f"),
    ("ANGAST", "DefocusAngle", "8.2f"),
    ("PSHIFT", "PhaseShift", "8.2f"),
    ("OCC", "Occupancy", "8.2f"),
    ("LogP", "LogP", "10.0f"),
    ("SIGMA", "Sigma", "11.4f"),
    ("SCORE", "Score", "8.2f"),
    ("CHANGE", "ScoreChange", "8.2f"),
]


def cistem_rows(relion):
    """By the heading's words. The shifts say where the particle lies."""
    same = {"PSI": "AnglePsi", "THETA": "AngleTilt", "PHI": "AngleRot", "DF1": "DefocusU", "DF2": "DefocusV"}
    rows = {word: np.array(relion[f"rln{label}"], float) for word, label in (same | {"ANGAST": "DefocusAngle"}).items()}
    rows |= {f"SH{axis}": -np.array(relion[f"rlnOrigin{axis}Angst"], float) for axis in "XY"}
    rows |= {
        "C": np.arange(len(rows["PSI"])) + 1,
        "PSHIFT": np.radians(np.array(relion.get("rlnPhaseShift", 0), float)),
    }
    rows |= {"MAG": 38168, "INCLUDE": 1, "OCC": 100, "LogP": -5000, "SIGMA": 1, "SCORE": rows["C"] % 20, "CHANGE": 0}
    return phantom.take_rows(rows, slice(None))


def par_text(rows, fields=17, comments=""):
    layout = [field for field in FIELDS if fields == 17 or field[0] != "PSHIFT"]
    heading = "C      " + "".join(f" {word:>7}" for word, _, _ in layout[1:])
    values = zip(*phantom.take_rows({word: rows[word] for word, _, _ in layout}, slice(None)).values(), strict=True)
    lines = ["".join(format(v, form) for v, (_, _, form) in zip(row, layout, strict=True)) for row in values]
    return comments + "\n".join(
        [heading if fields == 17 else heading.replace("INCLUDE", "  FILM"), *lines, "C  Total\n"]
    )


def star_text(rows, pixel, **more):
    columns = {label: rows[word] for word, label, _ in FIELDS if label}
    columns |= {"PixelSize": pixel, "MicroscopeVoltagekV": 300, "MicroscopeCsMM": 2.7, "AmplitudeContrast": 0.1}
    columns = phantom.take_rows({label: v for label, v in (columns | more).items() if v is not None}, slice(None))
    labels = [f"_cisTEM{label} #{i + 1}" for i, label in enumerate(columns)]
    lines = [" ".join(f"{value:9.7g}" for value in row) + " " for row in zip(*columns.values(), strict=True)]
    return "\n".join(
        ["# Written by cisTEM", " ", "data_", " ", "loop_", *labels, "#    POS     PSI   THETA", *lines, ""]
    )


@dataclass
class Refinement:
    rows: dict
    relion_table: Path
    light: Path
    dark: Path
    truth: np.ndarray


def refinement(folder, gaussians=None, **group):
    experiment = microscope.simulate(folder, [microscope.Group(**{"box": 24, "count": 200, **group})], gaussians)
    for label, values in experiment.particles.items():  # To the digits of a parameter file.
        if label.startswith(("rlnAngle", "rlnOrigin", "rlnDefocus")):
            experiment.particles[label] = np.round(values, 1 if label.endswith(("U", "V")) else 2)
    light = folder / "group1.mrcs"
    dark = phantom.write_mrc(folder / "particle_stack_0.mrc", -phantom.read_map(light), 1, is_volume=True)
    return Refinement(cistem_rows(experiment.particles), experiment.table(), light, dark, experiment.truth)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return refinement(tmp_path_factory.mktemp("plain"), box=32)


@pytest.fixture
def save(tmp_path):
    def saved(text, name="t.par", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return saved


@pytest.fixture
def given(plain):
    return ("--stack", plain.dark, "--sampling", 2, *MICROSCOPE)


def test_every_form_is_as_near_the_volume_as_relions(reconstruct, plain, given, save):
    relions = phantom.error(reconstruct(plain.relion_table), plain.truth)
    assert relions < 0.01
    comments = "C Pixel size of images (A):   2.000000\nC Beam energy (keV):   300.000000\n"
    comments += "C Spherical aberration (mm):   2.700000\nC Amplitude contrast:   0.100000\n"
    zeros = {"MicroscopeVoltagekV": 0, "MicroscopeCsMM": 0, "AmplitudeContrast": 0}
    for table, options in [
        (save(par_text(plain.rows, 16), "16.par"), given),
        (save(par_text(plain.rows, 17, comments), "17.par"), given[:2]),
        (save(star_text(plain.rows, 2), "full.star"), given[:2]),
        (save(star_text(plain.rows, 0, **zeros), "converted.star"), given),
    ]:
        assert phantom.error(reconstruct(table, *options), plain.truth) == pytest.approx(relions, rel=1e-3), table.name


def test_phase_shift_beam_tilt_and_image_shift(reconstruct, run, save, tmp_path):
    data = refinement(tmp_path, box=32, phase_shift_deg=(20, 120), beam_tilt_mrad=(3, -2))
    relions = reconstruct(data.relion_table)
    assert phantom.error(relions, data.truth) < 0.02
    rows = data.rows | {"SHX": data.rows["SHX"] + 1.5, "SHY": data.rows["SHY"] - 2}
    more = {"BeamTiltX": 3, "BeamTiltY": -2, "ImageShiftX": 1.5, "ImageShiftY": -2}
    for unit, shifts in [("radians", rows["PSHIFT"]), ("degrees", np.degrees(rows["PSHIFT"]))]:
        done = run(save(star_text(rows | {"PSHIFT": shifts}, 2, **more), "t.star"), "--stack", data.dark, "-o", "m.mrc")
        assert f"read in {unit}" in done.stderr
        assert phantom.difference(phantom.read_map(tmp_path / "m.mrc"), relions) < 1e-4

    # The unit is the whole table's, whatever is selected.
    table = save(par_text(rows | {"PSHIFT": np.where(rows["C"] < 100, 2, 90)}))
    assert (
        "in degrees"
        in run(
            "inspect", "-i", table, "--stack", data.dark, "--sampling", 2, *MICROSCOPE, "--select", "PSHIFT<3"
        ).stderr
    )


def test_occupancy_weights_the_rows_and_inactive_ones_are_left_out(reconstruct, plain, given, save, tmp_path):
    rng = np.random.default_rng(1)
    occupancy, activity = rng.choice([0, 5, 60, 100], 200), rng.choice([-1, 0, 1], 200, p=[0.1, 0.2, 0.7])
    images = phantom.read_map(plain.light) + rng.normal(0, 0.5, (200, 32, 32))
    phantom.write_mrc(tmp_path / "group1.mrcs", images, 2)
    blocks = phantom.read_star(plain.relion_table)
    blocks["particles"]["rlnParticleFigureOfMerit"] = occupancy / 100 * (activity >= 0)
    relion_table = phantom.write_star(tmp_path / "relion.star", blocks)
    table = save(star_text(plain.rows | {"OCC": occupancy, "INCLUDE": activity}, 2), "t.star")
    found = reconstruct(table, "--stack", "group1.mrcs")
    assert phantom.difference(found, reconstruct(relion_table, "--weight")) < 1e-4
    assert phantom.difference(found, reconstruct(relion_table)) > 0.05


def test_the_images_give_the_contrast_and_the_halves_get_a_notice(run, plain, save, tmp_path):
    table = save(star_text(plain.rows, 2, AssignedSubset=1 + (plain.rows["C"] > 120)), "t.star")
    for stack, word in [(plain.dark, "dark"), (plain.light, "light")]:
        done = run(table, "--stack", stack, "-o", "m.mrc", "--half_maps", "--strict")
        assert f"are {word}" in fact(done, "Contrast")
        assert phantom.error(phantom.read_map(tmp_path / "m.mrc"), plain.truth) < 0.01
    assert fact(done, "Halves") == "120 and 80 (the table's split)"
    assert "not refined apart" in done.stderr
    done = run(table, "--stack", plain.dark, "-o", "m.mrc", "--invert_contrast", "--strict", status=1)
    assert "leave it out" in done.stderr


def test_too_few_images_are_taken_as_dark_unless_the_user_says_otherwise(run, reconstruct, plain, save, tmp_path):
    table = save(star_text(phantom.take_rows(plain.rows, slice(5)), 2), "t.star")
    assert "taken to be dark" in run(table, "--stack", plain.dark, "-o", "m.mrc").stderr
    found = phantom.read_map(tmp_path / "m.mrc")
    assert np.vdot(found, plain.truth) > 0
    assert phantom.difference(reconstruct(table, "--stack", plain.light, "--invert_contrast"), found) < 1e-5


def group_of(*generators):
    group = [np.eye(3)]
    for member in group:
        for product in (generator @ member for generator in generators):
            if min(np.abs(product - known).max() for known in group) > 1e-3:
                group.append(product)
    return group


TAU = (1 + np.sqrt(5)) / 2
T = [np.roll(np.eye(3), 1, axis=0), np.diag([-1.0, -1, 1])]
# With a matrix of cisTEM's I, which is in neither T nor its I2.
GROUPS = {"T": T, "I": [*T, np.array([[-1, 1 - TAU, -TAU], [1 - TAU, -TAU, 1], [-TAU, 1, TAU - 1]]) / 2]}


@pytest.mark.parametrize(("name", "order"), [("T", 12), ("I", 60)])
def test_its_symmetry_axes_also_in_the_saved_table(reconstruct, run, save, tmp_path, name, order):
    group = group_of(*GROUPS[name])
    assert len(group) == order
    one = phantom.Gaussians(np.array([[2.0, 4.5, 6.5]]), np.array([1.2]), np.array([1.0]))
    data = refinement(tmp_path, one.copies(group), box=32, count=100)
    table = save(star_text(data.rows, 2), "t.star")
    found = reconstruct(table, "--stack", data.dark, "--sym", name, "--save_table", "saved.star")
    assert phantom.error(found, data.truth) < 0.01
    assert phantom.difference(reconstruct("saved.star", "--sym", name), found) < 1e-5
    done = run(table, "--stack", data.dark, "--sym", f"{name}2", "-o", "m.mrc", status=1)
    assert f"--sym {name.lower()}1 fits them" in done.stderr


@pytest.mark.parametrize("contrast", ["dark", "light"])
def test_the_saved_table_makes_the_same_map_here_and_in_relion(
    reconstruct, relion, run, plain, save, tmp_path, contrast
):
    rows = plain.rows | {"OCC": np.resize([100, 20, 0, 70], 200), "INCLUDE": np.repeat([1, 2], 100)}
    options = ("--stack", getattr(plain, contrast), "--sampling", 2, *MICROSCOPE, "--select", "SCORE>1")
    found = reconstruct(save(par_text(rows, 16)), *options, "--save_table", "saved.star")
    particles = phantom.read_star(tmp_path / "saved.star")["particles"]
    kept = rows["C"][(rows["SCORE"] > 1) & (rows["OCC"] > 0)]
    assert [int(name.split("@")[0]) for name in particles["rlnImageName"]] == kept.tolist()
    assert phantom.difference(reconstruct("saved.star"), found) < 1e-5
    assert "not refined apart" in run("saved.star", "-o", "m.mrc", "--half_maps").stderr
    relions = relion(tmp_path / "saved.star", "--ctf", "--fom_weighting")
    assert np.corrcoef(relions.ravel(), plain.truth.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("contrast", ["dark", "light"])
def test_subtract_takes_the_table_and_reverts(run, reconstruct, plain, given, save, tmp_path, contrast):
    phantom.write_mrc(tmp_path / "mask.mrc", np.full_like(plain.truth, 0.6), 2, is_volume=True)
    table = save(par_text(plain.rows))
    run("subtract", "-i", table, "--stack", getattr(plain, contrast), *given[2:], "--keep", "mask.mrc", "-o", "out")
    assert phantom.error(reconstruct("out.star"), 0.6 * plain.truth) < 0.02
    run("subtract", "--revert", "out.star", "-o", "back")
    assert phantom.error(reconstruct("back.star"), plain.truth) < 0.01


def test_project_needs_no_stack(run, plain, save, tmp_path):
    phantom.write_mrc(tmp_path / "truth.mrc", plain.truth, 2, is_volume=True)
    run("project", "truth.mrc", "-i", save(par_text(plain.rows)), *MICROSCOPE, "-o", "made")
    assert phantom.difference(phantom.read_map(tmp_path / "made.mrcs"), phantom.read_map(plain.light)) < 0.02


def test_however_a_parameter_file_was_saved(reconstruct, plain, given, save):
    rows = phantom.take_rows(plain.rows, slice(8))
    text = par_text(rows, 16)
    expected = reconstruct(save(text), *given, "--box", 8)
    for table in [
        save(text.replace("\n", "\r\n"), "a.PAR", "utf-8-sig"),
        save(text.replace("\n", "\r").replace(".", ","), "b.txt", "utf-16"),
        save("Run 7, class 2\n\n" + re.sub(" +", "\t", text), "c.txt"),
        save("\n".join(text.splitlines()[1:-1]), "no_heading.txt"),
        save(par_text(rows | {"INCLUDE": 123456}, 16), "touching.par"),
        save(par_text(rows | {"INCLUDE": 123456}, 17), "touching17.par"),
    ]:
        assert np.array_equal(reconstruct(table, *given, "--box", 8), expected), table.name


def test_what_cannot_be_read_is_named(run, plain, given, save):
    rows = phantom.take_rows(plain.rows, slice(4))
    text = par_text(rows, 16)
    lines = text.splitlines()[1:-1]

    def cut(count):
        return "\n".join(" ".join((line.split() * 3)[:count]) for line in lines)

    def third(word, value):
        return par_text(rows | {word: np.where(rows["C"] == 3, value, rows[word])}, 16)

    for content, words in [
        (cut(12), "t.par, line 1: .*Frealign 8"),
        (cut(15), "early releases of Frealign 9"),
        (cut(46), "nextPYP"),
        (text.replace(" CHANGE", ""), "parameter changes"),
        (text.replace("PSI", "X").replace("PHI", "PSI"), "heading does not have PSI"),
        (text.splitlines()[0], "no rows"),
        ("\n".join([*lines[:2], lines[2][:70]]), "t.par, row 3, line 3: it has 9 fields"),
        (third("THETA", np.nan), "t.par, row 3, line 4: THETA is 'nan'"),
        (third("C", 0), "row 3, line 4: POSITION is '0'"),
        (third("C", 201), "row 3, line 4: image 201 is past the end"),
        (third("OCC", -5), "row 3, line 4: OCC is -5"),
        (third("MAG", 50000), "MAG goes from 38168 to 50000"),
        (star_text(rows, 2, PositionInStack=None), "template matches"),
        (star_text(rows, 2, ParticleGroup=[1, 1, 2, 2], TotalExposure=3), "tilt series"),
    ]:
        assert re.search(words, run(save(content), *given, "-o", "m.mrc", status=1).stderr), words
    assert "binary form" in run(save("\1\0\0\0", "t.cistem"), *given, "-o", "m.mrc", status=1).stderr
    assert "give --stack FILE --voltage KV --cs MM --amplitude_contrast X" in run(save(text), status=1).stderr
    assert "--sampling" in run(save(text), *given[:2], *MICROSCOPE, status=1).stderr
    assert "for the tables of cisTEM" in run(plain.relion_table, "--cs", 2, status=2).stderr
    done = run("inspect", "-i", save(star_text(rows, 2)), *given[:2], "--voltage", 200)
    assert "--voltage 200 replaces the table's 300" in done.stderr


def test_a_real_frealign_table(run, shared, tmp_path):
    phantom.write_mrc(tmp_path / "s.mrc", np.zeros((10, 64, 64)))
    table = shared / "realdata/rexlib/Frealign9Parameter_0_r1.par"
    run("inspect", "-i", table, "--stack", "s.mrc", "--sampling", 1.31, *MICROSCOPE, "--save_table", "saved.star")
    rows = phantom.read_star(tmp_path / "saved.star")["particles"]
    labels = ["AngleRot", "AngleTilt", "AnglePsi", "OriginXAngst", "OriginYAngst", "DefocusU", "DefocusV"]
    assert [float(rows[f"rln{label}"][0]) for label in labels] == pytest.approx(
        [-68.87, 21.36, 133.28, 2.29, 5.08, 15301.1, 14916.4]
    )
    assert len(rows["rlnImageName"]) == 10
