"""Seeded properties of whole runs, and cryoSPARC's files."""

import numpy as np
import pytest

import input_files
import phantom

SAME = 1e-4  # Tables round their numbers to float32 in different units.


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("tables"), with_ctf=True, count=150, seed=5)


@pytest.fixture
def from_cs(data, reconstruct, tmp_path):
    def reconstruct_fields(fields, *options, write=input_files.write_cs):
        return reconstruct(write(tmp_path / "p.cs", fields), "--datadir", data.stack.parent, "--ctf", *options)

    return reconstruct_fields


@pytest.fixture
def inspect_cs(data, run, tmp_path):
    def inspect_fields(fields, *options, status=1):
        table = input_files.write_cs(tmp_path / "p.cs", fields)
        done = run("inspect", "-i", table, "--datadir", data.stack.parent, "--ctf", *options, status=status)
        return done.stdout + done.stderr

    return inspect_fields


def pick(columns, rows):
    return {label: np.asarray(values)[rows] if np.ndim(values) else values for label, values in columns.items()}


def only(fields, *prefixes):
    return {name: values for name, values in fields.items() if name.startswith(("uid", *prefixes))}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_one_set_in_every_format_gives_one_map(reconstruct, tmp_path, seed):
    data = phantom.make_set(tmp_path, with_ctf=True, box=22 + seed, pixel=3.1 + seed / 3, seed=seed)
    expected = reconstruct(data.xmd, "--ctf")
    assert phantom.error(expected, data.truth) < 0.05  # So that they cannot agree on a wrong map.
    fields = input_files.cs_fields(data, aligned_pixel=1.7 * data.pixel)
    for table in (
        data.star,
        input_files.write_cs(tmp_path / "a.cs", fields),
        input_files.write_csdat(tmp_path / "b.cs", fields),
    ):
        assert phantom.difference(reconstruct(table, "--ctf"), expected) < SAME


@pytest.mark.allow("fit")
def test_phase_shift_and_scale_mean_the_same_in_every_format(data, reconstruct, from_cs, tmp_path):
    rng = np.random.default_rng(1)
    phase, scale = rng.uniform(0, 2, len(data.images)), rng.uniform(0.5, 1.5, len(data.images))
    blocks = data.star_blocks()
    blocks["particles"] |= {"rlnPhaseShift": np.degrees(phase), "rlnCtfScalefactor": scale}
    xmd = phantom.write_xmd(tmp_path / "t.xmd", data.xmd_columns() | {"ctfVPPphaseshift": phase, "ctfK": scale**0.5})
    options = ("--ctf", "--datadir", data.stack.parent)
    expected = reconstruct(phantom.write_star(tmp_path / "t.star", blocks), *options)
    assert phantom.difference(reconstruct(data.star, "--ctf"), expected) > 0.1
    assert phantom.difference(reconstruct(xmd, *options), expected) < SAME
    fields = input_files.cs_fields(data) | {"ctf/phase_shift_rad": phase, "alignments3D/alpha": scale}
    assert phantom.difference(from_cs(fields), expected) < SAME


@pytest.mark.parametrize("seed", [1, 2])
def test_row_order_does_not_matter_even_between_groups_of_different_sizes(reconstruct, tmp_path, seed):
    gaussians = phantom.Gaussians.random(np.random.default_rng(seed), radius=5)
    first = phantom.make_set(tmp_path, "first", count=100, gaussians=gaussians, seed=seed)
    second = phantom.make_set(tmp_path, "second", count=100, box=32, pixel=3.0, seed=seed + 10)
    phantom.write_mrc(second.stack, gaussians.project(second.angles, second.shifts, 32, step=0.75) / 0.75, 3.0)
    blocks, other = first.star_blocks(), second.star_blocks()
    for name, columns in blocks.items():
        columns["rlnOpticsGroup"], other[name]["rlnOpticsGroup"] = 7, 2
        count = 100 if name == "particles" else 1
        for label in columns:
            columns[label] = np.concatenate([np.broadcast_to(part[label], count) for part in (columns, other[name])])
    expected = reconstruct(phantom.write_star(tmp_path / "t.star", blocks))
    assert expected.shape == first.truth.shape
    assert phantom.error(expected, first.truth, fit=True) < 0.2

    order = np.r_[199, np.random.default_rng(seed).permutation(199)]
    shuffled = {"particles": pick(blocks["particles"], order), "optics": blocks["optics"]}
    assert np.array_equal(reconstruct(phantom.write_star(tmp_path / "t.star", shuffled)), expected)


@pytest.mark.parametrize("seed", [1, 2])
def test_rotating_all_poses_rotates_the_map(reconstruct, tmp_path, seed):
    rng = np.random.default_rng(seed)
    gaussians = phantom.Gaussians.random(rng, radius=5)
    data = phantom.make_set(tmp_path, gaussians=gaussians, count=300, seed=seed)
    rotation = phantom.euler_matrix(phantom.random_angles(rng, 1))[0]
    data.angles = input_files.angles_of(phantom.euler_matrix(data.angles) @ rotation.T)
    found = reconstruct(phantom.write_xmd(data.xmd, data.xmd_columns()))
    assert phantom.error(found, gaussians.copies([rotation]).volume(24)) < 0.02
    assert phantom.error(found, data.truth) > 0.2


def test_a_passthrough_file_is_joined_on_uid(data, from_cs, inspect_cs, tmp_path):
    fields = input_files.cs_fields(data)
    main = pick(only(fields, "alignments3D"), np.arange(100))
    stale = fields | {"alignments3D/pose": 0 * fields["alignments3D/pose"]}
    passthrough = input_files.write_cs(tmp_path / "pass.cs", pick(stale, np.random.default_rng(1).permutation(150)))
    assert np.array_equal(from_cs(main, "--passthrough", passthrough), from_cs(pick(fields, np.arange(100))))

    assert "--passthrough" in inspect_cs(main)
    assert "no 3-D poses" in inspect_cs(only(fields, "blob", "ctf"))
    input_files.write_cs(passthrough, pick(fields, np.arange(99)))
    assert f"row 100: its uid {2**63 + 99} is not in" in inspect_cs(main, "--passthrough", passthrough)
    input_files.write_cs(passthrough, pick(fields, [0, 0]))
    assert "twice" in inspect_cs(main, "--passthrough", passthrough)


def test_exported_paths_long_vectors_and_other_types(data, from_cs):
    fields = input_files.cs_fields(data)
    poses = fields["alignments3D/pose"].astype(">f8")
    changed = {
        "blob/path": np.full(150, ">" + data.stack.name),
        "blob/idx": fields["blob/idx"].astype("<i2"),
        "alignments3D/pose": (poses * (1 - 2 * np.pi / np.linalg.norm(poses, axis=1))[:, None]).astype(">f8"),
    }
    assert phantom.difference(from_cs(fields | changed), from_cs(fields)) < SAME


@pytest.mark.parametrize("layout", ["multi", "class"])
def test_the_most_probable_class_gives_the_pose(data, from_cs, layout):
    fields = input_files.cs_fields(data)
    best = np.arange(150) % 3
    classes = only(fields, "blob", "ctf")
    for leaf in ("pose", "shift", "psize_A", "class_posterior"):
        values = fields.get(f"alignments3D/{leaf}", np.ones(150, "<f4"))
        each = [np.where(best == k, values.T, 0.1).T for k in range(3)]
        if layout == "multi":
            classes[f"alignments3D_multi/{leaf}"] = np.stack(each, axis=1)
        else:
            classes |= {f"alignments_class_{k}/{leaf}": each[k] for k in range(3)}
    assert np.array_equal(from_cs(classes), from_cs(fields))
    assert np.array_equal(from_cs(classes, "--class", 2), from_cs(pick(fields, best == 1)))


def test_tilt_magnification_and_bfactor_match_relions_columns(data, from_cs, reconstruct, tmp_path):
    tilt_mrad, distortion = np.array([8.0, -5.0]), np.array([0.03, 0.02, -0.01, -0.02])
    blocks = data.star_blocks()
    blocks["optics"] |= zip(["rlnBeamTiltX", "rlnBeamTiltY"], tilt_mrad, strict=True)
    blocks["optics"] |= zip(
        [f"rlnMagMat{i}" for i in ("00", "01", "10", "11")], distortion + np.eye(2).ravel(), strict=True
    )
    blocks["particles"]["rlnCtfBfactor"] = 100
    expected = reconstruct(phantom.write_star(tmp_path / "t.star", blocks), "--ctf", "--datadir", data.stack.parent)
    fields = input_files.cs_fields(data) | {"ctf/bfactor": np.full(150, 100.0)}
    fields["ctf/tilt_A"] = np.tile(1e4 * phantom.CS_MM * tilt_mrad, (150, 1))
    fields["ctf/anisomag"] = np.tile(distortion, (150, 1))
    assert phantom.difference(from_cs(fields, "--odd_aberrations", "on"), expected) < SAME


def test_dihedral_symmetry_has_cryosparcs_axes(reconstruct, tmp_path):
    quarter = phantom.turn_about_z(90)
    group = [quarter @ operator @ quarter.T for operator in phantom.point_group("d7")]
    gaussians = phantom.Gaussians(np.array([[6.5, 2.2, 3.0]]), np.array([1.2]), np.ones(1)).copies(group)
    data = phantom.make_set(tmp_path, gaussians=gaussians, count=60)
    table = input_files.write_cs(tmp_path / "p.cs", input_files.cs_fields(data))
    assert phantom.error(reconstruct(table, "--sym", "d7"), data.truth) < 0.03
    assert phantom.error(reconstruct(data.star, "--sym", "d7"), data.truth) > 0.2


@pytest.mark.parametrize(
    ("field", "values", "status", "message"),
    [
        ("alignments3D/pose", np.full((150, 3), np.nan), 1, "row 1: alignments3D/pose is nan"),
        ("alignments3D/pose", np.zeros(150), 1, "does not have its usual type"),
        ("blob/shape", np.full((150, 2), 48), 1, "the table gives a box of 48"),
        ("blob/idx", np.arange(150) + 1, 1, "row 150: image 151 is past the end"),
        ("ctf/scale", np.full(150, 0.5), 0, "ctf/scale is not applied"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_cs_fields_that_are_refused_or_told(data, inspect_cs, field, values, status, message):
    assert message in inspect_cs(input_files.cs_fields(data) | {field: values}, status=status)


@pytest.mark.parametrize("write", [input_files.write_cs, input_files.write_csdat])
def test_a_cs_file_that_is_cut_short(data, run, tmp_path, write):
    whole = write(tmp_path / "p.cs", input_files.cs_fields(data)).read_bytes()
    for length in (9, 200, len(whole) // 2, len(whole) - 1):
        (tmp_path / "p.cs").write_bytes(whole[:length])
        assert "p.cs is cut short" in run("-i", "p.cs", status=1).stderr
