"""One small project that has every file which a page takes for granted, and the means to follow a page in it."""

import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import input_files
import phantom
from inputs.test_cistem import cistem_rows, par_text
from manual.pages import blocks


@dataclass
class Folder:
    """It is the user's home too."""

    path: Path
    bin_dir: Path
    printed: str = ""

    def run(self, *command):
        env = os.environ | {
            "PATH": f"{self.bin_dir}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(sys.path),
            "HOME": str(self.path),
            "XMIPP_HOME": str(self.path / "xmipp"),
        }
        done = subprocess.run(
            command, cwd=self.path, env=env, capture_output=True, encoding="utf-8", timeout=600, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        self.printed += done.stdout + done.stderr

    def shell(self, script):
        self.run("bash", "-euo", "pipefail", "-c", script)

    def python(self, code):
        self.run(sys.executable, "-c", code)


def add_relion_files(folder):
    table = phantom.read_star(folder / "run_data.star")
    for hour in (1, 2):
        rows = phantom.take_rows(table["particles"], slice(200 * (hour - 1), 200 * hour))
        phantom.write_star(folder / f"hour{hour}.star", table | {"particles": rows})
        shutil.copy(folder / f"first_half{hour}.mrc", folder / f"run_half{hour}_class001_unfil.mrc")
    job = folder / "Refine3D/job020"
    job.mkdir(parents=True)
    shutil.copy(folder / "hour1.star", job / "run_data.star")
    (job / "run_optimiser.star").write_text(
        "data_optimiser_general\n"
        "_rlnExperimentalDataStarFile run_data.star\n"
        "_rlnOrientSamplingStarFile run_sampling.star\n"
    )
    (job / "run_sampling.star").write_text("data_sampling_general\n_rlnIs3DSampling 1\n_rlnSymmetryGroup C1\n")


def add_other_programs_tables(folder):
    data = phantom.make_set(folder, "stack", with_ctf=True)
    fields = input_files.cs_fields(data)
    (folder / "J24").mkdir()
    ctf = {name: values for name, values in fields.items() if name.startswith("ctf/")}
    input_files.write_cs(folder / "J24/J24_passthrough_particles.cs", {"uid": fields["uid"]} | ctf)
    input_files.write_cs(
        folder / "J24/J24_005_particles.cs", {name: fields[name] for name in fields if name not in ctf}
    )
    (folder / "run_20_r1.par").write_text(par_text(cistem_rows(data.star_blocks()["particles"])))
    shutil.copy(data.stack, folder / "stack.mrc")
    (folder / "labels.pkl").write_bytes(pickle.dumps(np.arange(600) % 2))


def add_mask_of_a_domain(folder):
    box = len(phantom.read_map(folder / "map.mrc"))
    ball = np.clip((10 - phantom.radii(box)) / 4, 0, 1)
    voxel = phantom.read_voxel_size(folder / "map.mrc")
    phantom.write_mrc(folder / "domain.mrc", np.roll(ball, 6, axis=2), voxel, is_volume=True)


@pytest.fixture(scope="session")
def project(program, tmp_path_factory):
    """The guide's set, with its maps. It also stands for the demo's, which takes longer to make."""
    folder = Folder(tmp_path_factory.mktemp("project"), program.parent)
    folder.shell(blocks("guide.md", "sh")[0])
    folder.shell("reconstruct-fourier -i run_data.star -o first.mrc --half_maps && mv first.mrc map.mrc")
    folder.shell("reconstruct-fourier -i run_data.star --random 100 --box 16")
    add_relion_files(folder.path)
    add_other_programs_tables(folder.path)
    add_mask_of_a_domain(folder.path)
    for name in ("relion/bin", "xmipp/bin", "demo", "build"):
        (folder.path / name).mkdir(parents=True)
    shutil.copy(folder.path / "run_data.star", folder.path / "demo/particles.star")
    (folder.path / "build/bin").symlink_to(program.parent)
    return folder


@pytest.fixture(scope="session")
def followed(project, tmp_path_factory):
    """followed(page) returns a copy of the project in which the page's `sh` blocks have run, once for all tests."""
    folders = {}

    def follow(page):
        if page not in folders:
            folder = Folder(tmp_path_factory.mktemp(page), project.bin_dir)
            shutil.copytree(project.path, folder.path, symlinks=True, dirs_exist_ok=True)
            folder.shell("".join(blocks(page, "sh")))
            folders[page] = folder
        return folders[page]

    return follow
