"""Runs the commands and the Python of every page."""

import re
import shlex
import subprocess

import numpy as np
import pytest

import phantom
from manual.pages import FENCE, GPU_LIBRARIES, PAGES, ROOT, blocks, imports, pages_with, text_of


def without_numbers(line):
    return re.sub(r"-?\d[\d.]*", "0", line)


def needs_a_gpu(code):
    return any(imports(code, library) for library in GPU_LIBRARIES)


@pytest.mark.parametrize("page", pages_with("sh"))
def test_the_commands_run_without_a_warning_and_print_what_is_shown(page, followed):
    printed = followed(page).printed
    assert "Warning" not in printed
    lines = set(map(without_numbers, printed.splitlines()))
    for shown in "".join(blocks(page, "output")).splitlines():
        # Which micrographs are poor, and why, depends on the set.
        start = without_numbers(shown).partition(": micrograph")[0]
        assert any(line.startswith(start) for line in lines), f"{shown}\nis not among\n{printed}"


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_runs(page, followed):
    pytest.importorskip("recfourier")
    chosen = [code for code in blocks(page, "python") if not needs_a_gpu(code)]
    assert chosen
    if imports("".join(chosen), "starfile"):
        pytest.importorskip("starfile")
    followed(page).python("\n".join(chosen))


@pytest.mark.gpu
@pytest.mark.parametrize("page", [page for page in PAGES if any(map(needs_a_gpu, blocks(page, "python")))])
def test_the_python_runs_on_a_gpu(page, followed):
    # A machine with a GPU may lack starfile, and nothing later depends on its examples.
    script = "\n".join(code for code in blocks(page, "python") if not imports(code, "starfile"))
    for library in ("recfourier", *(library for library in GPU_LIBRARIES if imports(script, library))):
        pytest.importorskip(library)
    followed(page).python(script)


def test_the_recipes_give_the_maps_that_they_promise(followed):
    followed("recipes.md").shell("reconstruct-fourier -i chosen.star -o again.mrc")
    folder = followed("recipes.md").path
    truth = phantom.read_map(folder / "monday_truth.mrc")
    for name in ("both", "chosen", "listed", "fewer", "final", "curved"):
        assert phantom.fsc(phantom.read_map(folder / f"{name}.mrc"), truth)[1:8].min() > 0.9, name
    assert phantom.read_map(folder / "domain.mrc").shape == (24, 24, 24)
    assert phantom.read_voxel_size(folder / "final_sharp.mrc") == pytest.approx(1.97)
    assert np.array_equal(phantom.read_map(folder / "again.mrc"), phantom.read_map(folder / "chosen.mrc"))


def test_the_guide_leaves_the_files_of_its_deposition(followed):
    names = re.findall(r"`(map\w*\.\w+)`", text_of("guide.md").partition("Deposit\n")[2])
    assert len(names) > 6
    assert [name for name in names if not (followed("guide.md").path / name).exists()] == []


def test_the_demo_ends_with_the_readme_s_command():
    last = re.findall(r"^show (.*)", (ROOT / "scripts/demo").read_text(), re.MULTILINE)[-1]
    assert blocks("README.md", "sh") == [f"build/bin/reconstruct-fourier {last}\n"]


@pytest.mark.parametrize("page", pages_with("sh not-run"))
def test_commands_that_cannot_run_here_are_well_formed(page, run):
    script = "".join(blocks(page, "sh not-run"))
    subprocess.run(["bash", "-n"], input=script, encoding="utf-8", check=True)
    for option in re.findall(r" -D(RECFOURIER_\w+)", script):
        assert any(option in path.read_text() for path in [ROOT / "CMakeLists.txt", *(ROOT / "cmake").glob("*.cmake")])
    for words in (shlex.split(line, comments=True) for line in script.splitlines()):
        if words and words[0].startswith("scripts/"):
            source = (ROOT / words[0]).read_text()
            assert [word for word in words if word.startswith("--") and word not in source] == []
        elif "reconstruct-fourier" in words and "-i" in words:
            run(*words[words.index("reconstruct-fourier") + 1 :], "--xmipp_validate_params")


@pytest.mark.parametrize("page", PAGES)
def test_no_command_escapes_these_tests(page):
    text = text_of(page)
    assert {kind for kind, _ in FENCE.findall(text)} <= {"sh", "sh not-run", "output", "python", "cpp", "cmake"}
    assert not re.findall(r"^ {4}.*(?:reconstruct-fourier|recfourier|scripts/|cmake|pip ).*", FENCE.sub("", text), re.M)
