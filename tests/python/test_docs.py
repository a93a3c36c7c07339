"""Runs the examples of docs/python.md in order, as one script, and the one of docs/recipes.md."""

import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import phantom

pytest.importorskip("recfourier")

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "python.md").read_text("utf-8")
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
FRAMEWORKS = ("cupy", "torch")


@pytest.mark.parametrize("frameworks", [(), pytest.param(FRAMEWORKS, marks=pytest.mark.gpu)], ids=["host", "device"])
def test_the_examples_run(python, run, frameworks):
    for name in frameworks or ["starfile"]:
        pytest.importorskip(name)
    run(*shlex.split(re.search(r"^reconstruct-fourier (simulate .*)", PAGE, re.MULTILINE)[1]))
    left_out = ["starfile"] if frameworks else FRAMEWORKS
    chosen = [code for code in EXAMPLES if not any(f"import {name}" in code for name in left_out)]
    assert len(chosen) >= 3
    python("\n".join(chosen))


def test_the_recipe_for_cryodrgn_makes_each_clusters_own_map(python, tmp_path):
    pytest.importorskip("starfile")
    sets = [phantom.make_set(tmp_path, name, seed=seed) for seed, name in enumerate(["monday", "other"])]
    first, second = (data.star_blocks() for data in sets)
    labels = np.random.default_rng(1).integers(2, size=200)
    mixed = {
        name: np.where(labels == 0, cells, second["particles"][name]) for name, cells in first["particles"].items()
    }
    phantom.write_star(sets[0].star, first | {"particles": mixed})
    (tmp_path / "labels.pkl").write_bytes(pickle.dumps(labels))
    recipes = (Path(__file__).resolve().parents[2] / "docs" / "recipes.md").read_text("utf-8")
    python(re.search(r"^```python\n(.*?)^```", recipes, re.MULTILINE | re.DOTALL)[1])
    for number, data in enumerate(sets, 1):
        assert phantom.error(phantom.read_map(tmp_path / f"clusters/map_class00{number}.mrc"), data.truth) < 0.03
