"""The ways to spoil a RELION table or its stack, and what the trial should say of each. It shares no code with it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import phantom

ROT, TILT, PSI = ANGLES = ["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]
SHIFTS = ["rlnOriginXAngst", "rlnOriginYAngst"]
DEFOCI = ["rlnDefocusU", "rlnDefocusV"]


class Table:
    """A table to change. Its images are read, from the table's folder, only if they are asked for."""

    def __init__(self, path):
        self.folder = Path(path).parent
        self.blocks = phantom.read_star(path)
        self.optics, self.rows = self.blocks["optics"], self.blocks["particles"]
        self.optics.pop("rlnMtfFileName", None)
        self.rows["rlnImageName"] = [name.replace("@", f"@{self.folder}/") for name in self.rows["rlnImageName"]]
        self.pixel = float(self.optics["rlnImagePixelSize"][0])
        self.new_images = None

    def __getitem__(self, label):
        return np.array(self.rows[label], float)

    def keep(self, rows):
        self.rows.update(phantom.take_rows(self.rows, rows))
        return self

    def scale(self, labels, factor):
        self.rows.update({label: factor * self[label] for label in labels})

    def images(self):
        places = [name.split("@") for name in self.rows["rlnImageName"]]
        stacks = {file: phantom.read_map(file) for file in {file for _, file in places}}
        return np.array([stacks[file][int(number) - 1] for number, file in places])

    def filter_images(self, of_ctf):
        images = self.images()
        box = images.shape[-1]
        defocus = np.column_stack([self[label] for label in [*DEFOCI, "rlnDefocusAngle"]])
        microscope = [float(self.optics[f"rln{n}"][0]) for n in ("Voltage", "SphericalAberration", "AmplitudeContrast")]
        kx, ky = np.fft.rfftfreq(box, self.pixel), np.fft.fftfreq(box, self.pixel)[:, None]
        chi = phantom.ctf_phase(kx, ky, defocus, *microscope) + np.radians(self["rlnPhaseShift"])[:, None, None]
        self.new_images = np.fft.irfft2(np.fft.rfft2(images) * of_ctf(np.sin(chi)), (box, box))

    def fold_views(self, group):
        """Takes each pose to its equivalent that looks most along one direction, as a refinement with symmetry does."""
        poses = phantom.euler_matrix(np.column_stack([self[label] for label in ANGLES]))[:, None] @ np.array(group)
        best = poses[np.arange(len(poses)), (poses[:, :, 2] @ [0.6, 0.1, 0.8]).argmax(1)]
        rot, psi = np.arctan2(best[:, 2, 1], best[:, 2, 0]), np.arctan2(best[:, 1, 2], -best[:, 0, 2])
        self.rows.update(zip(ANGLES, np.degrees([rot, np.arccos(best[:, 2, 2].clip(-1, 1)), psi]), strict=True))

    def write(self, path):
        if self.new_images is not None:
            stack = phantom.write_mrc(path.with_suffix(".mrcs"), self.new_images, self.pixel)
            self.rows["rlnImageName"] = [f"{i + 1}@{stack}" for i in range(len(self.new_images))]
        return phantom.write_star(path, self.blocks)


def shuffle(table):
    table.rows["rlnImageName"] = np.random.default_rng(1).permutation(table.rows["rlnImageName"])


def invert_rotations(table):
    table.rows.update({ROT: -table[PSI], TILT: -table[TILT], PSI: -table[ROT]})


def negate_images(table):
    table.new_images = -table.images()


@dataclass
class Fault:
    spoil: Callable
    said: str
    status: int = 1


FAULTS = {
    "shuffled": Fault(shuffle, "the images do not fit their poses"),
    "inverse": Fault(invert_rotations, "with the inverse rotations ("),
    "psi": Fault(lambda t: t.scale([PSI], -1), "with psi negated ("),
    "exchanged": Fault(lambda t: t.rows.update({ROT: t[PSI], PSI: t[ROT]}), "with rot and psi exchanged ("),
    "shifts_negated": Fault(lambda t: t.scale(SHIFTS, -1), "with the shifts negated ("),
    "shifts_doubled": Fault(lambda t: t.scale(SHIFTS, 2), "with the shifts halved ("),
    "shifts_halved": Fault(lambda t: t.scale(SHIFTS, 0.5), "with the shifts doubled ("),
    "radians": Fault(lambda t: t.scale(ANGLES, np.pi / 180), "with the angles in radians ("),
    "nanometres": Fault(lambda t: t.scale(DEFOCI, 0.1), "with the defoci in nanometres ("),
    "flipped": Fault(lambda t: t.filter_images(np.sign), "give --phaseFlipped, or --no_ctf"),
    "corrected": Fault(lambda t: t.filter_images(lambda c: c / (c * c + 0.2)), "give --phaseFlipped, or --no_ctf"),
    "negative": Fault(negate_images, "give --invert_contrast", status=0),
}


def spoiled(source, fault, path):
    table = Table(source)
    FAULTS[fault].spoil(table)
    return table.write(path)


def remarks(stderr, level):
    """The lines of one level, such as "Warning", except the notice on the lack of a GPU."""
    return [line for line in stderr.splitlines() if line.startswith(level + ":") and "GPU" not in line]
