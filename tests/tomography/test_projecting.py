"""The project command on tilt series."""

import numpy as np
import pytest

import phantom
from tomography.project import PIXEL


@pytest.mark.parametrize("layout", ["plain", "premultiplied"])
def test_each_tilt_gets_its_pose_ctf_and_dose(make_project, run, tmp_path, backend, layout):
    project = make_project(layout)
    phantom.write_mrc(tmp_path / "map.mrc", project.truth, PIXEL, is_volume=True)
    done = run("project", "map.mrc", "-i", project.table, "-o", "out", "--backend", backend)
    assert "not corrected for the dose weights" in done.stderr
    stacks = [phantom.read_map(project.folder / name) for name in project.particles["rlnImageName"]]
    assert phantom.difference(phantom.read_map(tmp_path / "out.mrcs"), np.concatenate(stacks)) < 0.005
