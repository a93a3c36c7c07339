import shutil
import subprocess

import pytest

import phantom
from validation import halves


@pytest.fixture(scope="session")
def given(tmp_path_factory):
    """Half maps of box 48 and 2 Å, of a volume whose B factor is 300 Å²."""
    return halves.make_halves(tmp_path_factory.mktemp("given"), halves.blurred(halves.atoms(48), 300, 2), 2, 0.05)


@pytest.fixture(scope="session")
def noisy_set(tmp_path_factory):
    return phantom.make_set(tmp_path_factory.mktemp("noisy_set"), box=40, count=800, pixel=2, with_ctf=True, snr=0.1)


@pytest.fixture
def relion(tmp_path):
    """relion("postprocess", *words) runs that program of RELION's in tmp_path."""
    if not shutil.which("relion_postprocess"):
        pytest.skip("RELION is not installed")
    (tmp_path / "relion").mkdir()

    def run_relion(name, *words):
        command = [f"relion_{name}", *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    return run_relion
