"""Half maps with a known volume, and numpy's account of what is measured on them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import phantom


@dataclass
class Halves:
    files: tuple[Path, Path]
    truth: np.ndarray
    pixel: float

    def read(self):
        return [phantom.read_map(file) for file in self.files]


def frequencies(box):
    """(kz, ky, kx) of the stored half of a transform, in shells."""
    axis = np.rint(np.fft.fftfreq(box) * box)
    return np.stack(np.meshgrid(axis, axis, np.arange(box // 2 + 1), indexing="ij"), axis=-1)


def blurred(volume, b_factor, pixel):
    k_sq = (frequencies(len(volume)) ** 2).sum(-1) / (len(volume) * pixel) ** 2
    return np.fft.irfftn(np.fft.rfftn(volume) * np.exp(-b_factor * k_sq / 4), volume.shape, (0, 1, 2))


def atoms(box, seed=1):
    """Points of zero mean in a ball, whose spectrum is flat, on a smooth body."""
    rng = np.random.default_rng(seed)
    ball = phantom.radii(box) < 0.22 * box
    return ball * rng.standard_normal(ball.shape) + 0.2 * ball


def make_halves(folder, truth, pixel, noise, name="given", seed=2):
    rng = np.random.default_rng(seed)
    files = tuple(Path(folder) / f"{name}_half{half}.mrc" for half in (1, 2))
    for file in files:
        phantom.write_mrc(file, truth + noise * rng.standard_normal(truth.shape), pixel, is_volume=True)
    return Halves(files, truth, pixel)


def crossing(curve, level):
    below = 1 + np.argmax(curve[1:] < level)
    return below - (level - curve[below]) / (curve[below - 1] - curve[below])


def spiral(count):
    """Even directions (z, y, x) with z > 0."""
    z, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([z, np.sqrt(1 - z**2) * np.sin(turn), np.sqrt(1 - z**2) * np.cos(turn)], axis=1)


def summary(folder, stem="map"):
    return json.loads((folder / f"{stem}_validation.json").read_text("utf-8"))


def postprocess(path):
    """The pairs of data_general as text, and the columns of the loops as numbers, without their prefix."""
    found = {}
    for block in Path(path).read_text().split("\ndata_")[1:]:
        lines = [line.split() for line in block.splitlines()[1:] if line.strip() and not line.startswith("#")]
        if lines[0] == ["loop_"]:
            labels = [line[0].removeprefix("_rln") for line in lines if line[0].startswith("_")]
            found |= zip(labels, np.array(lines[1 + len(labels) :], float).T, strict=True)
        else:
            found |= {line[0].removeprefix("_rln"): " ".join(line[1:]) for line in lines}
    return found
