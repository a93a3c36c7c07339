import pytest

import phantom
import recfourier
from tomography.project import PIXEL, Maker

pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")


def test_a_project_is_reconstructed_with_keywords(tmp_path):
    project = Maker("angles", motion_px=1.0).make(tmp_path)
    files = {"tomograms": tmp_path / "tomograms.star", "trajectories": tmp_path / "motion.star"}
    limits = {"tomo_hand": -1, "max_tilt": 50, "max_dose": 44}
    result = recfourier.reconstruct(tmp_path / "particles.star", particle_box=16, bin=1.25, **files, **limits)
    assert result.images == 16
    assert result.voxel_size == pytest.approx(PIXEL * 1.25)
    assert phantom.error(result.map, project.blobs.volume(16, 1.25)) < 0.02
