"""The manual's tables of options, against the program's help."""

import re
from pathlib import Path

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "options.md").read_text("utf-8")


def test_the_manual_lists_the_options_of_the_help_and_no_others(run):
    heads = re.findall(
        r"^  (-[-\w]+)(?:, --\w+)?((?: [A-Z][A-Z_0-9]*\b)*(?:\.\.\.)?)", run("--more").stdout, re.MULTILINE
    )
    assert len(heads) > 60
    assert re.findall(r"^\| `(-[^`]*)`", PAGE, re.MULTILINE) == [name + values for name, values in heads]
