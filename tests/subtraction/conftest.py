import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import phantom
from subtraction import specimen


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The sets of the whole specimen and of each part, without noise, and the domain's mask."""
    folder = tmp_path_factory.mktemp("clean")
    parts = {"whole": specimen.WHOLE, "body": specimen.BODY, "domain": specimen.DOMAIN}
    sets = {name: specimen.make_set(folder, name, part) for name, part in parts.items()}
    return SimpleNamespace(**sets, mask=phantom.write_mrc(folder / "mask.mrc", specimen.ball(), 4.0, is_volume=True))


@pytest.fixture(scope="session")
def noisy(tmp_path_factory, program):
    """1,000 particles with unlike scales and noise, and their half maps."""
    folder = tmp_path_factory.mktemp("noisy")
    data = specimen.make_set(folder, count=1000)
    rng = np.random.default_rng(5)
    data.scales = rng.uniform(0.5, 1.5, 1000)
    data.images = data.scales[:, None, None] * data.images + rng.normal(0, 1.5 * data.images.std(), data.images.shape)
    phantom.write_mrc(data.stack, data.images, data.pixel)
    subprocess.run(
        [program, "-i", data.star, "--half_maps", "-o", "map.mrc"], cwd=folder, check=True, capture_output=True
    )
    data.halves = [folder / "map_half1.mrc", folder / "map_half2.mrc"]
    return data


@pytest.fixture
def subtract(run, clean):
    """subtract(table, *options) keeps the domain in out.star, unless the options say otherwise."""

    def done(table, *options, **keywords):
        mask = [] if {"--keep", "--remove"} & set(options) else ["--keep", clean.mask]
        return run("subtract", "-i", table, *mask, *([] if "-o" in options else ["-o", "out"]), *options, **keywords)

    return done


@pytest.fixture
def refusal(subtract, tmp_path):
    """The same for a run that fails. It returns the message, and asserts that no file has changed."""

    def message(table, *options, status=1, **keywords):
        def files():
            return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

        before = files()
        done = subtract(table, *options, status=status, **keywords)
        assert files() == before
        return done.stderr

    return message


@pytest.fixture
def volume_file(tmp_path):
    return lambda name, volume, voxel=4.0: phantom.write_mrc(tmp_path / f"{name}.mrc", volume, voxel, is_volume=True)
