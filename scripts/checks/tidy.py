"""Runs clang-tidy on files with the flags of build/, and skips each that has passed before with the same input.

The input is the tool's version, its configuration, the flags, and the text of every file that the preprocessor reads.
The checkout's own path is no part of it. Run this from the top of the checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY_FLAGS = ["-Wno-unknown-warning-option", "-Wno-error"]


@dataclass(frozen=True)
class Unit:
    """One way in which a file is compiled."""

    file: Path
    compiler: str
    flags: tuple[str, ...]


def units_of(files: list[Path]) -> list[Unit]:
    built: dict[Path, list[Unit]] = {}
    for entry in json.loads(Path("build/compile_commands.json").read_text(encoding="utf-8")):
        compiler, *words = shlex.split(entry["command"])
        flags = tuple(word for word in words[: words.index("-o")] if word != "-Werror")
        built.setdefault(Path(entry["file"]).resolve(), []).append(Unit(Path(entry["file"]), compiler, flags))
    units = []
    for file in files:
        if file.resolve() in built:
            units += built[file.resolve()]
        elif "xmipp" in file.parts:
            print(f"clang-tidy skips {file}: build/ is not configured for its host")
        else:
            units.append(Unit(file.resolve(), "c++", ("-std=c++20", f"-I{Path.cwd()}/include", f"-I{Path.cwd()}")))
    return units


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@functools.cache
def digest_of(name: str) -> str:
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


@functools.cache
def settings_for(tool: str, folder: Path) -> str:
    return output_of(tool, "--version") + output_of(tool, "--dump-config", folder / "any.cpp", "--")


def key_of(tool: str, unit: Unit) -> str:
    # The files themselves, since the preprocessor's output lacks the comments and macros that some checks read.
    rule = output_of(unit.compiler, *unit.flags, "-M", unit.file)
    read = shlex.split(rule.replace("\\\n", " "))[1:]
    # The list of files says all that -I does.
    flags = [flag for flag in unit.flags if not flag.startswith("-I")]
    parts = [settings_for(tool, unit.file.parent), *TIDY_FLAGS, *flags, *read, *map(digest_of, read)]
    return hashlib.sha256("\n".join(parts).replace(str(Path.cwd()), ".").encode()).hexdigest()


def passes(tool: str, unit: Unit, stamp: Path) -> bool:
    # For omp.h. Debian installs clang's own for only one release at a time.
    compilers_headers = output_of(unit.compiler, "-print-file-name=include").strip()
    command = [tool, "--quiet", str(unit.file), "--", *unit.flags, *TIDY_FLAGS, "-idirafter", compilers_headers]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    print(re.sub(r"(?m)^\d+ warnings? generated\.\n", "", done.stdout), end="", flush=True)
    if done.returncode == 0:
        stamp.touch()
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tool", default="clang-tidy")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("RECFOURIER_CACHE") or user_cache / "recfourier") / "tidy"
    cache.mkdir(parents=True, exist_ok=True)

    units = units_of(options.files)
    with ThreadPoolExecutor(options.jobs) as pool:
        by_key = dict(zip(pool.map(functools.partial(key_of, options.tool), units), units, strict=True))
        new = [key for key in by_key if not (cache / key).exists()]
        failed = list(pool.map(lambda key: passes(options.tool, by_key[key], cache / key), new)).count(False)
    print(f"clang-tidy: {len(by_key) - len(new)} passed before, {len(new)} checked, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
