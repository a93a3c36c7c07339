"""The recipes for other programs, with inputs as those programs make them."""

import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import phantom
from manual.pages import blocks, text_of


def test_the_recipe_for_cryodrgn_makes_each_clusters_own_map(tmp_path):
    pytest.importorskip("recfourier")
    pytest.importorskip("starfile")
    sets = [phantom.make_set(tmp_path, name, seed=seed) for seed, name in enumerate(["monday", "other"])]
    first, second = (data.star_blocks() for data in sets)
    labels = np.random.default_rng(1).integers(2, size=200)
    mixed = {
        name: np.where(labels == 0, cells, second["particles"][name]) for name, cells in first["particles"].items()
    }
    phantom.write_star(sets[0].star, first | {"particles": mixed})
    (tmp_path / "labels.pkl").write_bytes(pickle.dumps(labels))
    (code,) = blocks("recipes.md", "python")
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)
    for number, data in enumerate(sets, 1):
        assert phantom.error(phantom.read_map(tmp_path / f"clusters/map_class00{number}.mrc"), data.truth) < 0.03


def test_the_command_lines_of_cryosieve(bin_dir, tmp_path):
    """It starts both halves at once, in the particles' folder, with a shell, and reads the maps back as MRC."""
    data = phantom.make_set(tmp_path / "particles", sym="c2", with_ctf=True)
    (tmp_path / "my sieve").mkdir()
    table = shutil.copy(data.star, tmp_path / "my sieve/iter0.star")
    software = re.search(r'--reconstruct_software "(.*?)"', text_of("recipes.md"))[1]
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
