import shutil
import subprocess

import pytest

import phantom


@pytest.fixture
def relion(tmp_path):
    """relion(table, *options) returns the map of relion_reconstruct, in its most accurate mode."""
    if not shutil.which("relion_reconstruct"):
        pytest.skip("relion_reconstruct is not installed (Debian package relion)")

    def relion_map(table, *options):
        output = tmp_path / "relion.mrc"
        command = ["relion_reconstruct", "--i", table, "--o", output, "--skip_gridding", *map(str, options)]
        done = subprocess.run(command, cwd=table.parent, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return phantom.read_map(output)

    return relion_map


@pytest.fixture
def measured(request):
    """measured(name, value) returns the value, and prints it for `pytest -rP`."""

    def record(name, value):
        print(f"{request.node.name}: {name} {value:.4g}")
        return value

    return record
