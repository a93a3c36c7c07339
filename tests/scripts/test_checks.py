"""The project's own lint checks, on small trees that break their rules."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = Path(__file__).resolve().parents[2] / "scripts" / "checks"
HEADERS = [
    "include/recfourier/core/grid.hpp",
    "include/recfourier/io/stack.hpp",
    "include/recfourier/engine/engine.hpp",
    "include/recfourier/cpu/cpu_backend.hpp",
    "io/image_file.hpp",
    "cpu/insert/bricks.hpp",
]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def check(name, folder, *files, **environment):
    command = [sys.executable, CHECKS / name, *files]
    return subprocess.run(
        command, cwd=folder, env={**os.environ, **environment}, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("file", "include", "reason"),
    [
        ("io/a.cpp", '"recfourier/core/grid.hpp"', None),
        ("io/a.cpp", '"io/image_file.hpp"', None),
        ("core/a.cpp", "<vector>", None),
        ("cpu/a.cpp", '"cpu/insert/bricks.hpp"', None),
        ("engine/a.cpp", '"recfourier/cpu/cpu_backend.hpp"', None),
        ("tests/io/a.cpp", '"io/image_file.hpp"', None),
        ("core/a.cpp", '"recfourier/io/stack.hpp"', "core may not use io"),
        ("gpu/a.cu", "<recfourier/io/stack.hpp>", "gpu may not use io"),
        ("include/recfourier/analysis/a.hpp", '"../engine/engine.hpp"', "analysis may not use engine"),
        ("metadata/a.cpp", '"io/image_file.hpp"', "private to io"),
        ("include/recfourier/io/a.hpp", '"io/image_file.hpp"', "only public headers"),
        ("cpu_reference/a.cpp", '"recfourier/cpu/cpu_backend.hpp"', "cpu_reference may not use cpu"),
        ("extras/a.cpp", "<vector>", "not a folder of the layout"),
    ],
)
def test_layers(tmp_path, file, include, reason):
    write(tmp_path, {**dict.fromkeys(HEADERS, ""), file: f"#include {include}\n"})
    done = check("layers.py", tmp_path, file)
    if reason:
        assert (done.returncode, done.stderr.split(":")[0]) == (1, file)
        assert reason in done.stderr
    else:
        assert (done.returncode, done.stderr) == (0, "")


ALLOWED_SKIPS = CHECKS.parents[1] / ".ci" / "allowed-skips.txt"


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        ("def test_b(): pytest.skip('no GPU: no driver')", None),
        ("pytest.importorskip('cupy.absent', reason=\"could not import 'cupy'\")", None),
        ("def test_b(): pytest.skip('no mpirun')", "test_b: no mpirun"),
        ("pytest.importorskip('recfourier_absent')", "could not import 'recfourier_absent'"),
    ],
)
def test_skips_of_pytest(tmp_path, code, refused):
    write(tmp_path, {"test_a.py": "def test_a(): pass", "test_b.py": f"import pytest\n{code}"})
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml", "r.xml"], cwd=tmp_path, check=True)
    done = check("skips.py", tmp_path, ALLOWED_SKIPS, "r.xml")
    assert "1 ran, and 1 were skipped" in done.stdout
    assert done.returncode == bool(refused)
    assert (refused or "") in done.stderr


@pytest.mark.parametrize(("reason", "status"), [("needs two CPUs", 0), ("not today", 1), ("", 1)])
def test_skips_of_ctest(tmp_path, reason, status):
    tests = "add_test(A true)\nadd_test(B cat said)\nset_tests_properties(B PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)"
    said = f"[ RUN      ] B\n../b_test.cpp:7: Skipped\n{reason}\n[  SKIPPED ] B (0 ms)\n"
    write(tmp_path, {"CTestTestfile.cmake": tests, "said": said})
    subprocess.run(["ctest", "--output-junit", "r.xml"], cwd=tmp_path, check=True)
    done = check("skips.py", tmp_path, ALLOWED_SKIPS, "r.xml")
    assert "1 ran, and 1 were skipped" in done.stdout
    assert done.returncode == status


@pytest.mark.skipif(not shutil.which("clang-tidy"), reason="no clang-tidy")
def test_tidy_skips_only_what_has_passed_with_the_same_input(tmp_path):
    config = "Checks: '-*,misc-unused-parameters{}'\nWarningsAsErrors: '*'\nHeaderFilterRegex: '.*'\n"
    clean = {
        ".clang-tidy": config.format(""),
        "a.hpp": "inline int one(int unused) { return 1; }  // NOLINT\n",
        "a.cpp": '#include "a.hpp"\nint* none = 0;\n#ifdef MORE\nint two(int unused) { return 2; }\n#endif\n',
    }

    def tidy(checkout, changes=None, flags=""):
        source = tmp_path / checkout / "a.cpp"
        entry = {"file": str(source), "command": f"c++ {flags} -o a.o -c '{source}'"}
        write(source.parent, {**clean, "build/compile_commands.json": json.dumps([entry]), **(changes or {})})
        done = check("tidy.py", source.parent, "a.cpp", RECFOURIER_CACHE=str(tmp_path / "cache"))
        return done.returncode, done.stdout.splitlines()[-1].removeprefix("clang-tidy: ")

    assert tidy("first") == (0, "0 passed before, 1 checked, 0 failed")
    assert tidy("second clone") == (0, "1 passed before, 0 checked, 0 failed")
    failure = (1, "0 passed before, 1 checked, 1 failed")
    for _ in range(2):
        assert tidy("first", {"a.hpp": clean["a.hpp"].replace("NOLINT", "")}) == failure
    assert tidy("first", {".clang-tidy": config.format(",modernize-use-nullptr")}) == failure
    assert tidy("first", flags="-DMORE") == failure
