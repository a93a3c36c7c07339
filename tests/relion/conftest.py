import numpy as np
import pytest

import phantom


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """300 images of box 48 and 3 Å, with CTFs, two classes and weights."""
    blobs = phantom.Gaussians.random(np.random.default_rng(4), radius=8, sigmas=(1.6, 2.2))
    found = phantom.make_set(
        tmp_path_factory.mktemp("relion"), box=48, count=300, pixel=3, with_ctf=True, gaussians=blobs
    )
    blocks = found.star_blocks()
    rows = np.arange(300)
    blocks["particles"] |= {"rlnClassNumber": rows // 2 % 2, "rlnParticleFigureOfMerit": rows % 3 + 1.0}
    phantom.write_star(found.star, blocks)
    return found


@pytest.fixture
def ours(run, tmp_path):
    """ours(table, *words) is to `reconstruct-fourier relion` what the fixture `relion` is to the real program."""

    def our_map(table, *words):
        run("relion", "--i", table, "--o", "ours.mrc", *words)
        return phantom.read_map(tmp_path / "ours.mrc")

    return our_map
