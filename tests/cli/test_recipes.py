"""Runs the commands of docs/recipes.md in order."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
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
    assert len(maps) == 9
    truth = phantom.read_map(tmp_path / "monday_truth.mrc")
    for name in ("both.mrc", "chosen.mrc", "listed.mrc", "fewer.mrc", "final.mrc"):
        assert phantom.fsc(maps[name], truth)[1:8].min() > 0.9, name
    assert maps["domain.mrc"].shape == (24, 24, 24)
    assert phantom.read_voxel_size(tmp_path / "final_sharp.mrc") == pytest.approx(1.97)
    assert np.array_equal(maps["again.mrc"], maps["chosen.mrc"])


def test_the_command_lines_of_cryosieve(bin_dir, tmp_path):
    """It starts both halves at once, in the particles' folder, with a shell, and reads the maps back as MRC."""
    data = phantom.make_set(tmp_path / "particles", sym="c2", with_ctf=True)
    (tmp_path / "my sieve").mkdir()
    table = shutil.copy(data.star, tmp_path / "my sieve/iter0.star")
    software = re.search(r'--reconstruct_software "(.*?)"', PAGE)[1]
    env = os.environ | {"PATH": f"{bin_dir}{os.pathsep}{os.environ['PATH']}"}
    halves = {half: table.with_name(f"iter0_half{half}.mrc") for half in (1, 2)}
    lines = [
        f'{software} --i "{table}" --o "{path}" --angpix 4.0 --sym C2 --ctf true --subset {half} >"{path}.txt"'
        for half, path in halves.items()
    ]
    jobs = [subprocess.Popen(line, shell=True, cwd=data.star.parent, env=env) for line in lines]
    assert [job.wait() for job in jobs] == [0, 0]
    first, second = map(phantom.read_map, halves.values())
    assert not np.array_equal(first, second)
    assert max(phantom.error(first, data.truth), phantom.error(second, data.truth)) < 0.05
