"""Runs the examples of docs/python.md in order, as one script."""

import re
import shlex
from pathlib import Path

import pytest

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
