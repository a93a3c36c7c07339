"""The manual's pages, and their fenced blocks."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
FENCE = re.compile(r"^```(.*?)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
GPU_LIBRARIES = ("cupy", "torch")


def text_of(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, kind):
    return [code for found, code in FENCE.findall(text_of(page)) if found == kind]


def pages_with(kind):
    return [page for page in PAGES if blocks(page, kind)]


def imports(code, library):
    return re.search(rf"^import {library}\b", code, re.MULTILINE) is not None
