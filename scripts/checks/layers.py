"""Usage: layers.py FILE...

Checks that the includes of those files run one way, as the layout in docs/development.md says.
Run it from the top of the checkout.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAY_USE = {
    "core": set(),
    "io": {"core"},
    "metadata": {"core", "io"},
    "cpu_reference": {"core"},
    "cpu": {"core"},
    "gpu": {"core"},
    "engine": {"core", "io", "cpu_reference", "cpu", "gpu"},
    "analysis": {"core", "io", "cpu"},
    "plugin": {"core", "io", "metadata", "cpu_reference", "cpu", "gpu", "engine", "analysis"},
}
INTERFACES = Path("include/recfourier")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def is_public(file: Path) -> bool:
    return file.is_relative_to(INTERFACES)


def folder_of(file: Path) -> str:
    return (file.relative_to(INTERFACES) if is_public(file) else file).parts[0]


def resolve(name: str, includer: Path) -> Path | None:
    """The project's file of that name, or None for another library's."""
    found = (Path(os.path.normpath(base / name)) for base in (includer.parent, Path("include"), Path()))
    return next((file for file in found if file.is_file()), None)


def objection(file: Path, header: Path) -> str | None:
    user, used = folder_of(file), folder_of(header)
    if is_public(file) and not is_public(header):
        return "a public header may include only public headers"
    if used != user and used not in MAY_USE[user]:
        return f"{user} may not use {used}"
    if used != user and not is_public(header):
        return f"it is private to {used}"
    return None


def violations(file: Path) -> Iterator[str]:
    if folder_of(file) in {"tests", "examples"}:
        return
    if folder_of(file) not in MAY_USE:
        yield f"{file}: {folder_of(file)} is not a folder of the layout"
        return
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if match and (header := resolve(match[1], file)) and (reason := objection(file, header)):
            yield f"{file}:{number}: includes {header}, but {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(text for name in sys.argv[1:] for text in violations(Path(name))) or None)
