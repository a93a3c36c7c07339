"""--audit on tilt series."""

import numpy as np
import pytest

import phantom


@pytest.mark.parametrize("layout", ["plain", "premultiplied", "flat"])
def test_a_particle_has_one_scale_for_all_its_tilts(make_project, average, tmp_path, fast_backend, layout):
    project = make_project(layout, noise=0.5)
    stack = project.folder / project.particles["rlnImageName"][2]
    phantom.write_mrc(stack, 0.3 * phantom.read_map(stack), 4)
    average(project, "--reweight", "--backend", fast_backend)
    *_, rows = phantom.read_star(tmp_path / "map1_particles.star").values()
    scales = np.array(rows["rfScale"], float)
    is_dim = np.array([name.endswith(stack.name) for name in rows["rlnImageName"]])
    assert len(scales) == (project.visible.sum() if layout == "flat" else 16)
    assert len(set(scales[is_dim])) == 1
    assert 0.2 < scales[is_dim][0] < 0.45
    assert scales[~is_dim].min() > 0.8


def test_particles_that_are_cut_out_are_ranked_by_series(raw, average, tmp_path):
    average(raw, "--audit")
    np.testing.assert_allclose(
        np.array(phantom.read_star(tmp_path / "map1_particles.star")["particles"]["rfScale"], float), 1, atol=0.1
    )
    series = phantom.read_star(tmp_path / "map1_micrographs.star")["global"]
    assert (sorted(series["rlnTomoName"]), series["rfParticles"]) == (["TS_01", "TS_02"], ["8", "8"])
