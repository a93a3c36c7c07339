"""Runs the commands of docs/recipes.md in order."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import phantom

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "recipes.md").read_text("utf-8")


def test_the_recipes_run_without_a_warning(bin_dir, tmp_path):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
    env = os.environ | {"PATH": f"{bin_dir}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    maps = {name: phantom.read_map(tmp_path / name) for name in re.findall(r"-o (\w+\.mrc)", script)}
    assert len(maps) == 8
    truth = phantom.read_map(tmp_path / "monday_truth.mrc")
    for name in ("both.mrc", "chosen.mrc", "listed.mrc", "fewer.mrc", "final.mrc"):
        assert phantom.fsc(maps[name], truth)[1:8].min() > 0.9, name
    assert maps["domain.mrc"].shape == (24, 24, 24)
    assert phantom.read_voxel_size(tmp_path / "final_sharp.mrc") == pytest.approx(1.97)
