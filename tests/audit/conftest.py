import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import phantom
from audit.sets import Dirty


@pytest.fixture(scope="session")
def dirty(tmp_path_factory):
    """Tests share it, so leave it unchanged."""
    return Dirty(tmp_path_factory.mktemp("dirty"))


class Realistic:
    """A project of the reference data's generator, with its truth."""

    def __init__(self, shared, folder, *options):
        command = [sys.executable, shared / "tools/realistic.py", folder, *map(str, options)]
        subprocess.run(command, check=True, capture_output=True)
        self.table = folder / "Refine3D/job001/run_data.star"
        self.truth, self.mask = (phantom.read_map(folder / name) for name in ("truth.mrc", "mask_all.mrc"))
        self.bad_micrographs = set(json.loads((folder / "truth.json").read_text())["bad_micrographs"])
        with open(folder / "truth.csv") as file:
            self.is_junk = np.array([row["kind"] != "good" for row in csv.DictReader(file)])


@pytest.fixture(scope="session")
def weak(shared, tmp_path_factory):
    options = ["--box", 64, "--micrographs", 50, "--snr", 0.01, "--b-factor", 250]
    return Realistic(shared, tmp_path_factory.mktemp("weak"), *options)


@pytest.fixture(scope="session")
def usual(shared, tmp_path_factory):
    return Realistic(shared, tmp_path_factory.mktemp("usual"))
