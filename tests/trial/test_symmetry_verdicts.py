"""Whether the particles have the symmetry that is applied, or more."""

import re

import numpy as np
import pytest

import input_files
import phantom
from trial_faults import ANGLES, Table, remarks


def agreement(said):
    return float(re.search(r"Agreement +(-?[\d.]+)", said)[1])


def random_gaussians(seed=1, radius=10, count=8):
    return phantom.Gaussians.random(np.random.default_rng(seed), radius, count)


def joined(*parts):
    return phantom.Gaussians(
        *(np.concatenate([getattr(p, n) for p in parts]) for n in ("centres", "sigmas", "heights"))
    )


@pytest.fixture
def symmetric(simulated):
    return lambda sym: simulated() if sym == "c1" else simulated("--sym", sym, "--snr", 0.1)


@pytest.mark.parametrize("sym", ["c2", "c13", "d7", "o", "i1", "c3v"])
def test_the_right_symmetry_is_not_doubted(sym, symmetric, passes):
    assert agreement(passes(symmetric(sym), "--sym", sym)) > 0.7


@pytest.mark.parametrize(
    ("true", "given"),
    [("c1", "c2"), ("c1", "d7"), ("c1", "o"), ("i1", "i2"), ("c2", "c6"), ("d7", "d6")],
)
def test_a_symmetry_that_is_lacking_stops_the_run(true, given, symmetric, verdict, tmp_path):
    table = symmetric(true)
    assert f"--sym {true} fits them" in verdict(table, "--sym", given, status=1)
    assert not (tmp_path / "map.mrc").exists()


@pytest.mark.parametrize("given", ["c12", "d13"])
def test_a_ring_is_told_from_one_of_another_fold(given, verdict, tmp_path):
    unit = random_gaussians(radius=4, count=3).copies([np.eye(3)], [11, 0, 4])
    data = phantom.make_set(tmp_path, box=40, count=600, snr=1, gaussians=unit.copies(phantom.point_group("c13")))
    assert "--sym c13 fits them" in verdict(data.star, "--sym", given, status=1)


def test_it_can_be_overruled(simulated, verdict):
    assert "overruled by --allow symmetry" in verdict(simulated(), "--sym", "c2", "--allow", "symmetry")


@pytest.mark.parametrize("given", ["c4", "d4", "o"])
def test_real_particles_name_their_group(given, shared, verdict):
    assert "--sym d2 fits them" in verdict(shared / "realdata/betagal/refined.star", "--sym", given, status=1)


@pytest.mark.parametrize(("fold", "angle_deg", "axis"), [(7, 90, "on y"), (2, 45, "45° from x")])
def test_the_file_named_for_a_misplaced_two_fold_gives_the_map(fold, angle_deg, axis, verdict, reconstruct, tmp_path):
    gaussians = random_gaussians(radius=12).copies(phantom.point_group(f"d{fold}"))
    gaussians = gaussians.copies([phantom.turn_about_z(angle_deg)])
    data = phantom.make_set(tmp_path, box=40, count=300, with_ctf=True, gaussians=gaussians)
    said = verdict(data.star, "--sym", f"d{fold}", status=1)
    assert f"d{fold} with a two-fold {axis}" in said
    (tmp_path / "right.sym").write_text("\n".join(re.findall(r'"(rot_axis[^"]*)"', said)))
    assert phantom.error(reconstruct(data.star, "--sym", "right.sym", "--strict"), data.truth) < 0.005


def test_a_round_particle_is_not_doubted(passes, tmp_path):
    barrel = random_gaussians(count=3).copies(phantom.point_group("c120"))
    data = phantom.make_set(tmp_path, box=32, count=200, with_ctf=True, gaussians=barrel)
    for sym in ("c3", "c7", "c12"):
        passes(data.star, "--sym", sym)


def test_partial_symmetry_gets_a_notice(verdict, tmp_path):
    gaussians = joined(random_gaussians().copies(phantom.point_group("c4")), random_gaussians(2, count=30))
    said = verdict(phantom.make_set(tmp_path, box=36, count=600, snr=1, gaussians=gaussians).star, "--sym", "c4")
    assert 0.3 < agreement(said) < 0.6
    assert "only in part" in remarks(said, "Notice")[0]
    assert remarks(said, "Warning") == []


@pytest.mark.parametrize("sym", ["c2", "d7"])
def test_a_forgotten_symmetry_is_named(sym, symmetric, verdict, passes, tmp_path):
    passes(symmetric(sym))  # Views from all sides were not refined with it.
    table = Table(symmetric(sym))
    table.fold_views(phantom.point_group(sym))
    folded = table.write(tmp_path / "folded.star")
    assert f"--sym {sym} gives a better map" in remarks(verdict(folded), "Warning")[0]
    passes(folded, "--sym", sym)


def test_views_from_one_side_of_an_asymmetric_particle_suggest_no_group(simulated, passes, tmp_path):
    table = Table(simulated())
    passes(table.keep(abs(table[ANGLES[0]]) < 90).write(tmp_path / "side.star"))


def test_each_class_is_judged(verdict, tmp_path):
    sets = [phantom.make_set(tmp_path, sym, sym=sym, count=count) for sym, count in (("c3", 300), ("c1", 200))]
    blocks = sets[0].star_blocks()
    parts = [phantom.take_rows(one.star_blocks()["particles"], slice(None)) for one in sets]
    blocks["particles"] = {label: np.concatenate([part[label] for part in parts]) for label in parts[0]}
    blocks["particles"]["rlnClassNumber"] = [1] * 300 + [2] * 200
    table = phantom.write_star(tmp_path / "both.star", blocks)
    verdict(table, "--class", 1, "--sym", "c3")
    assert "the particles of class 2 do not have" in verdict(table, "--class", "all", "--sym", "c3", status=1)


@pytest.mark.parametrize("with_rest", [False, True])
def test_the_symmetry_is_judged_about_the_point_of_recenter(with_rest, passes, verdict, tmp_path):
    part = random_gaussians(radius=5).copies(phantom.point_group("c3")).copies([np.eye(3)], [9, 0, 2])
    rest = random_gaussians(2, radius=7, count=60).copies([np.eye(3)], [-8, 0, 0])
    data = phantom.make_set(tmp_path, box=48, count=500, snr=1, gaussians=joined(part, rest) if with_rest else part)
    passes(data.star, "--sym", "c3", "--recenter", 36, 0, 0)
    assert "--recenter" in verdict(data.star, "--sym", "c3", "--recenter", 24, 16, 0, status=1)


def as_cs(table, path):
    rows = Table(table)
    defocus = np.column_stack([rows[f"rlnDefocus{name}"] for name in ("U", "V", "Angle")])
    shifts = np.column_stack([rows[f"rlnOrigin{axis}Angst"] for axis in "XY"]) / rows.pixel
    angles = np.column_stack([rows[label] for label in ANGLES])
    data = phantom.DataSet(
        None, table, table.with_suffix(".mrcs"), None, None, rows.images(), angles, shifts, defocus, 3
    )
    return input_files.write_cs(path, input_files.cs_fields(data)), "--datadir", table.parent


@pytest.mark.parametrize("sym", ["i1", "i2"])
def test_plain_i_on_a_cs_table_takes_the_setting_that_fits(sym, symmetric, reconstruct, tmp_path):
    options = [*as_cs(symmetric(sym), tmp_path / "p.cs"), "--box", 16, "--strict", "--sym"]
    assert np.array_equal(reconstruct(*options, "I"), reconstruct(*options, sym))


def test_plain_i_stops_if_the_images_cannot_tell(simulated, verdict, tmp_path):
    options = as_cs(simulated("--sym", "i1", "--count", 10), tmp_path / "p.cs")
    assert "give --sym i1 or --sym i2" in verdict(*options, "--sym", "i", status=1)


def test_tables_of_two_programs_must_share_their_dihedral_axes(verdict, tmp_path):
    on_x = random_gaussians(radius=6, count=5).copies(phantom.point_group("d3"))
    first = phantom.make_set(tmp_path, "first", gaussians=on_x)
    for angle_deg, status in ((0, 0), (90, 1)):
        second = phantom.make_set(tmp_path, "second", seed=2, gaussians=on_x.copies([phantom.turn_about_z(angle_deg)]))
        table = input_files.write_cs(tmp_path / "p.cs", input_files.cs_fields(second))
        said = verdict(first.star, table, "--sym", "d3", "--no_ctf", status=status)
        assert ("align the tables" in said) == (status == 1)
