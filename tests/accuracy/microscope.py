"""Images of Gaussians through an imperfect microscope, from their closed-form transform.

This is the forward model, written from the physics and from RELION's definitions of its columns.
The product holds the inverse, so a mistake in either shows as a wrong map.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import comb
from pathlib import Path

import numpy as np

import phantom


def zernike_sum(coefficients, first_order, kx, ky):
    """Terms of every other order n from `first_order`, each with m = -n, -n + 2, ... n."""
    radius, angle = np.hypot(kx, ky), np.arctan2(ky, kx)
    indices = ((n, m) for n in range(first_order, 20, 2) for m in range(-n, n + 1, 2))
    total = np.zeros_like(radius)
    for coefficient, (n, m) in zip(coefficients, indices, strict=False):
        half = (n - abs(m)) // 2
        radial = sum(
            (-1) ** s * comb(n - s, s) * comb(n - 2 * s, half - s) * radius ** (n - 2 * s) for s in range(half + 1)
        )
        total += coefficient * radial * (np.cos(m * angle) if m >= 0 else np.sin(-m * angle))
    return total


@dataclass
class Group:
    """An optics group. The defocus is small, so that the box holds all that the CTF spreads."""

    box: int = 32
    pixel: float = 2.0
    count: int = 300
    tilt_cosines: tuple = (0.0, 1.0)  # the range of |cos tilt|
    with_ctf: bool = True
    voltage_kv: float = 300.0
    cs_mm: float = 2.7
    amplitude_contrast: float = 0.1
    defocus: tuple = (1000.0, 3500.0)
    magnification: tuple = ((1.0, 0.0), (0.0, 1.0))
    beam_tilt_mrad: tuple = (0.0, 0.0)
    odd_zernike: tuple = ()
    even_zernike: tuple = ()
    mtf: Callable | None = None  # of the frequency in 1/Å
    premultiplied: bool = False
    phase_flipped: bool = False
    phase_shift_deg: tuple = (0.0, 0.0)  # these three are ranges, over the particles
    bfactor: tuple = (0.0, 0.0)
    ctf_scale: tuple = (1.0, 1.0)
    depth_sign: int = 0  # how defocus changes along the viewing direction: -1 is RELION's default curvature
    gain: float = 1.0  # a factor on the images that the table does not state

    def columns(self, number):
        columns = phantom.optics_columns(self.box, self.pixel, number)
        columns |= {"rlnVoltage": self.voltage_kv, "rlnSphericalAberration": self.cs_mm}
        columns["rlnAmplitudeContrast"] = self.amplitude_contrast
        columns["rlnCtfDataAreCtfPremultiplied"] = int(self.premultiplied)
        columns |= {f"rlnMagMat{i}{j}": self.magnification[i][j] for i in (0, 1) for j in (0, 1)}
        for label, terms in (("rlnOddZernike", self.odd_zernike), ("rlnEvenZernike", self.even_zernike)):
            columns[label] = f"[{','.join(f'{term:.9g}' for term in terms or [0])}]"
        return columns

    def random_particles(self, rng):
        def within(limits):
            return rng.uniform(*limits, self.count)

        tilt = np.degrees(np.arccos(within(self.tilt_cosines) * rng.choice([-1, 1], self.count)))
        columns = {"rlnAngleRot": within((-180, 180)), "rlnAngleTilt": tilt, "rlnAnglePsi": within((-180, 180))}
        columns |= {f"rlnOrigin{axis}Angst": self.pixel * within((-1, 1)) for axis in "XY"}
        if self.with_ctf:
            mean = within(self.defocus)
            columns |= {"rlnDefocusU": 1.08 * mean, "rlnDefocusV": 0.92 * mean, "rlnDefocusAngle": within((0, 180))}
            columns |= {"rlnPhaseShift": within(self.phase_shift_deg), "rlnCtfBfactor": within(self.bfactor)}
            columns["rlnCtfScalefactor"] = within(self.ctf_scale)
        return columns

    def images(self, gaussians, voxel, particles):
        """Line integrals in units of `voxel`, the length in which the Gaussians are given."""

        def stacked(*labels):
            return np.column_stack([particles[f"rln{label}"] for label in labels])

        def each(label):
            return particles[f"rln{label}"][:, None, None]

        frame = 2 * (3 * self.box // 4)
        fx, fy = np.meshgrid(np.fft.rfftfreq(frame, self.pixel), np.fft.fftfreq(frame, self.pixel))
        kx, ky = np.tensordot(self.magnification, [fx, fy], 1)
        k_sq = kx**2 + ky**2
        wavelength = phantom.wavelength_angstrom(self.voltage_kv)

        chi, envelope = np.full((self.count, 1, 1), np.pi / 2), 1.0
        if self.with_ctf:
            defocus = stacked("DefocusU", "DefocusV", "DefocusAngle")
            chi = phantom.ctf_phase(kx, ky, defocus, self.voltage_kv, self.cs_mm, self.amplitude_contrast)
            chi += np.radians(each("PhaseShift")) - zernike_sum(self.even_zernike, 0, kx, ky)
            envelope = each("CtfScalefactor") * np.exp(-each("CtfBfactor") * k_sq / 4)

        # Each Gaussian has the CTF of its own depth. That is all there is to the Ewald sphere.
        seen = voxel * phantom.euler_matrix(stacked("AngleRot", "AngleTilt", "AnglePsi")) @ gaussians.centres.T
        slopes = np.float32([-2 * np.pi * kx, -2 * np.pi * ky, self.depth_sign * np.pi * wavelength * k_sq])
        real, imaginary = np.zeros((2, self.count, *kx.shape), np.float32)
        chi = np.float32(chi)
        for (x, y, z), sigma, height in zip(np.float32(seen.T), gaussians.sigmas, gaussians.heights, strict=True):
            shape = height * (2 * np.pi) ** 1.5 * sigma**3 * np.exp(-2 * (np.pi * sigma * voxel) ** 2 * k_sq)
            amplitude = np.float32(shape) * np.sin(chi + np.multiply.outer(z, slopes[2]))
            phase = np.multiply.outer(x, slopes[0]) + np.multiply.outer(y, slopes[1])
            real += amplitude * np.cos(phase)
            imaginary += amplitude * np.sin(phase)

        tilt_x, tilt_y = 1e-3 * np.array(self.beam_tilt_mrad)
        odd = zernike_sum(self.odd_zernike, 1, kx, ky)
        odd -= 2e7 * np.pi * self.cs_mm * wavelength**2 * k_sq * (kx * tilt_x + ky * tilt_y)
        shift = 2 * np.pi * (fx * each("OriginXAngst") + fy * each("OriginYAngst"))
        spectra = (real + 1j * imaginary) * envelope * np.exp(1j * (odd + shift))
        if self.mtf:
            spectra *= self.mtf(np.hypot(fx, fy))
        if self.premultiplied:
            spectra *= envelope * np.sin(chi)
        if self.phase_flipped:
            spectra *= np.sign(np.sin(chi))
        images = np.fft.fftshift(np.fft.irfft2(spectra), (1, 2))
        return self.gain * (voxel / self.pixel) ** 2 * phantom.crop(images, self.box)


@dataclass
class Experiment:
    folder: Path
    truth: np.ndarray
    optics: dict = field(default_factory=dict)
    particles: dict = field(default_factory=dict)

    def table(self, without=()):
        """Writes a STAR file that lacks the columns whose labels start with any of `without`, and returns its path."""
        blocks = {
            name: {label: values for label, values in columns.items() if not label.startswith(tuple(without))}
            for name, columns in (("optics", self.optics), ("particles", self.particles))
        }
        return phantom.write_star(self.folder / f"{'_'.join(['set', *without])}.star", blocks)


def _append_rows(table, rows, count):
    for label, values in rows.items():
        table[label] = [*table.get(label, []), *np.broadcast_to(values, count)]


def simulate(folder, groups, gaussians=None, seed=1):
    """Writes a stack for each group. The map's box and voxel are the first group's."""
    rng = np.random.default_rng(seed)
    if gaussians is None:
        gaussians = phantom.Gaussians.random(rng, radius=7, count=12, sigmas=(1.2, 1.4))
    experiment = Experiment(folder, gaussians.volume(groups[0].box))
    for number, group in enumerate(groups, 1):
        particles = group.random_particles(rng)
        stack = folder / f"group{number}.mrcs"
        phantom.write_mrc(stack, group.images(gaussians, groups[0].pixel, particles), group.pixel)
        particles |= {"rlnImageName": [f"{i + 1}@{stack.name}" for i in range(group.count)], "rlnOpticsGroup": number}
        optics = group.columns(number)
        if any(any(other.beam_tilt_mrad) for other in groups):
            optics["rlnBeamTiltX"], optics["rlnBeamTiltY"] = group.beam_tilt_mrad
        if group.mtf:
            # The curve is in cycles per pixel of the detector, which is finer than the images'.
            detector_pixel, frequencies = 0.8 * group.pixel, np.linspace(0, 0.5, 101)
            curve = {"rlnResolutionInversePixel": frequencies, "rlnMtfValue": group.mtf(frequencies / detector_pixel)}
            optics["rlnMtfFileName"] = phantom.write_star(folder / f"mtf{number}.star", {"mtf": curve}).name
            optics["rlnMicrographOriginalPixelSize"] = detector_pixel
        _append_rows(experiment.optics, optics, 1)
        _append_rows(experiment.particles, particles, group.count)
    return experiment


def top_and_side(top, side):
    """Gives two groups different views, so that an error in one cannot average out against the other."""
    return [replace(top, tilt_cosines=(0.5, 1), count=150), replace(side, tilt_cosines=(0, 0.5), count=150)]
