"""Particles with known scales, and the measures of an audit. They share no code with the product."""

import numpy as np

import phantom

BOX, COUNT, MICROGRAPHS, PIXEL = 32, 1200, 20, 2.0


class Dirty:
    """Every seventh image is empty, the others differ in contrast, and some are twice as noisy."""

    def __init__(self, folder, *, snr=0.3, is_sound=False, **features):
        rng = np.random.default_rng(5)
        specimen = phantom.Gaussians.random(rng, 0.3 * BOX, 60, (0.9, 1.2))
        features = {"gaussians": specimen, **features}
        self.data = phantom.make_set(folder, box=BOX, count=COUNT, pixel=PIXEL, with_ctf=True, **features)
        self.folder, self.table, self.truth = folder, self.data.star, self.data.truth
        rows = np.arange(COUNT)
        self.is_junk = (rows % 7 == 3) & (not is_sound)
        self.scales = np.ones(COUNT) if is_sound else rng.uniform(0.7, 1.3, COUNT) * ~self.is_junk
        self.noises = np.where((rows % 11 == 5) & (not is_sound), 2, 1)
        self.micrograph_of = rows * MICROGRAPHS // COUNT
        self.noise = rng.normal(0, self.data.images.std() / np.sqrt(snr), self.data.images.shape)
        self.signal = self.scales[:, None, None] * self.data.images
        self.noise *= self.noises[:, None, None]
        self.write(folder)

    def blocks(self, stack=None):
        blocks = self.data.star_blocks()
        blocks["particles"]["rlnImageName"] = [f"{i + 1}@{stack or self.data.stack}" for i in range(COUNT)]
        blocks["particles"]["rlnMicrographName"] = [f"mic{m:02}.mrc" for m in self.micrograph_of]
        return blocks

    def write(self, folder, images=None):
        stack = phantom.write_mrc(folder / "set.mrcs", self.signal + self.noise if images is None else images, PIXEL)
        return phantom.write_star(folder / "set.star", self.blocks(stack))


def column(path, label, block="particles"):
    return np.array(phantom.read_star(path)[block][label], float)


def verdicts(path):
    """Of the micrographs that are not sound."""
    rows = phantom.read_star(path)["micrographs"]
    return {
        name: said for name, said in zip(rows["rlnMicrographName"], rows["rfVerdict"], strict=True) if said != "sound"
    }


def area_under_curve(scales, is_junk):
    """The chance that a sound particle has a higher scale than a piece of junk."""
    return np.mean(scales[~is_junk, None] > scales[is_junk])


def gain(better, plain, truth, mask=1):
    """One map's signal-to-noise ratio against the truth over another's, in the finer shells that hold signal."""
    ratios = [(f := phantom.fsc(mask * each, mask * truth)[1:]) ** 2 / (1 - f**2) for each in (better, plain)]
    last = np.flatnonzero(ratios[1] > 0.1).max() + 1
    return np.exp(np.mean(np.log(ratios[0] / ratios[1])[last // 3 : last]))
