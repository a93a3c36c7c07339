"""Small tomography projects of a known volume, in each layout. They share no code with the product."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import phantom
from input_files import angles_of

BOX, PIXEL, TILTS, PER_SERIES = 28, 4.0, 13, 8
SERIES = ("TS_01", "TS_02")
IMAGE_PX = np.array([161, 150])
SIZE_PX = np.array([400, 600, 1701])
STAGE_DEG = np.linspace(-60, 60, TILTS)
DOSE = 4.0 * np.argsort(np.argsort(abs(STAGE_DEG + 0.01)))
SLIPPED_TILT = 1  # Its image is moved so far that some particles leave it.
STACK_LAYOUTS = ("premultiplied", "plain", "warp", "flat")
MICROSCOPE = {
    "rlnVoltage": phantom.VOLTAGE_KV,
    "rlnSphericalAberration": phantom.CS_MM,
    "rlnAmplitudeContrast": phantom.AMPLITUDE_CONTRAST,
}


def listed(values):
    return "[" + ",".join(f"{value:.10g}" for value in np.ravel(values)) + "]"


def columns(pattern, names, rows):
    return {f"rln{pattern.format(name)}": values for name, values in zip(names, np.transpose(rows), strict=True)}


def turn(axis, angle_deg):
    """Right-handed, about x, y or z."""
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[a, a] = matrix[b, b] = np.cos(np.radians(angle_deg))
    matrix[b, a] = np.sin(np.radians(angle_deg))
    matrix[a, b] = -matrix[b, a]
    return matrix


def linear_warp(rng):
    """Each warp gives its grid, its coefficients, and the move in pixels as a function of the place."""
    c = rng.uniform(-0.03, 0.03, 3)
    return (1, 1), c, lambda at: np.array([[c[0], 0], [c[1], c[2]]]) @ (at - IMAGE_PX / 2)


def spline_warp(rng):
    """Hermite interpolation reproduces a bicubic polynomial."""
    series = np.polynomial.polynomial
    cells = np.array([2, 3])
    terms = rng.uniform(-1.5, 1.5, (2, 4, 4)) / np.outer(cells[0] ** np.arange(4), cells[1] ** np.arange(4))
    y, x = np.indices(cells[::-1] + 1)
    orders = [(0, 0), (1, 0), (0, 1), (1, 1)]
    nodes = [
        [series.polyval2d(x, y, series.polyder(series.polyder(c, i), j, axis=1)) for i, j in orders] for c in terms
    ]
    return (
        cells + 1,
        np.moveaxis(nodes, 1, -1),
        lambda at: [series.polyval2d(*(at * cells / IMAGE_PX), c) for c in terms],
    )


def fourier_warp(rng):
    waves = np.pi * np.array([(1, 0), (0, 1), (1, 1), (1, -2), (1, -1)]) / IMAGE_PX
    c = rng.uniform(-0.8, 0.8, (2, len(waves), 2))
    return (3, 4), c, lambda at: c[..., 0] @ np.cos(waves @ at) + c[..., 1] @ np.sin(waves @ at)


WARPS = {"linear": linear_warp, "spline": spline_warp, "Fourier": fourier_warp}


@dataclass
class Project:
    """Its tables are dicts of columns, which a test may change before it calls save() again."""

    folder: Path
    layout: str
    blobs: phantom.Gaussians
    tomograms: dict = field(default_factory=dict)
    tilts: dict = field(default_factory=dict)  # by series
    optics: dict = field(default_factory=dict)
    particles: dict = field(default_factory=dict)
    trajectories: dict = field(default_factory=dict)  # by particle
    flat: dict = field(default_factory=dict)
    visible: np.ndarray = field(default_factory=lambda: np.zeros((0, TILTS), bool))  # [particle, tilt]

    @property
    def truth(self):
        return self.blobs.volume(BOX)

    @property
    def table(self):
        return self.folder / ("flat.star" if self.layout == "flat" else "Refine3D/job1/optimisation_set.star")

    @property
    def options(self):
        """What this layout cannot do without."""
        if self.layout in STACK_LAYOUTS:
            return ["--ctf"] if self.layout == "flat" else []
        return ["--particle_box", BOX]

    def save(self):
        inline = self.layout in ("matrices", "relion4", "warp")
        phantom.write_star(self.folder / "tomograms.star", {"global": self.tomograms} | (self.tilts if inline else {}))
        for name, tilts in ({} if inline else self.tilts).items():
            phantom.write_star(self.folder / f"tilts/{name}.star", {name: tilts})
        general = {"general": {"rlnTomoSubTomosAre2DStacks": int(self.layout in STACK_LAYOUTS)}}
        blocks = {"optics": self.optics, "particles": self.particles}
        phantom.write_star(self.folder / "particles.star", blocks if self.layout == "relion4" else general | blocks)
        files = {"rlnTomoParticlesFile": "particles.star", "rlnTomoTomogramsFile": "tomograms.star"}
        if self.trajectories:
            count = {"general": {"rlnParticleNumber": len(self.trajectories)}}
            phantom.write_star(self.folder / "motion.star", count | self.trajectories)
            files["rlnTomoTrajectoriesFile"] = "motion.star"
        phantom.write_star(self.table, {"": self.flat if self.layout == "flat" else files})
        return self


def extend(table, rows):
    count = max(np.size(values) for values in rows.values())
    for label, values in rows.items():
        table.setdefault(label, []).extend(np.broadcast_to(values, count).tolist())


@dataclass
class Maker:
    layout: str
    hand: int | tuple = -1  # or one for each series
    noise: float = 0.0  # in the 2-D stacks, over the signal's deviation
    motion_px: float = 0.0
    deformation: str = ""
    aberrations: bool = False  # Zernike terms, a phase plate, B factors and a defocus slope
    level: float = 0.0  # of the tilt images' background

    def make(self, folder):
        self.rng = np.random.default_rng(1)
        self.bin = 2 if self.layout == "warp" else 1
        self.slope = 1.5 if self.aberrations else 1.0
        for name in ("tilts", "stacks", "Refine3D/job1"):
            (folder / name).mkdir(parents=True)
        project = Project(folder, self.layout, phantom.Gaussians.random(self.rng, 3.5, 12, (1.3, 1.7)))
        project.optics = {"rlnOpticsGroup": 1, **MICROSCOPE, "rlnTomoTiltSeriesPixelSize": PIXEL / self.bin}
        if self.aberrations:
            project.optics |= {"rlnEvenZernike": listed([0, 0, 0, 300]), "rlnOddZernike": listed([0] * 5 + [4000])}
        if self.layout in STACK_LAYOUTS:
            project.optics |= {
                "rlnCtfDataAreCtfPremultiplied": int(self.layout in ("premultiplied", "warp")),
                "rlnImageDimensionality": 2,
                "rlnTomoSubtomogramBinning": self.bin,
                "rlnImagePixelSize": PIXEL,
                "rlnImageSize": BOX,
            }
        for name, hand in zip(SERIES, np.broadcast_to(self.hand, len(SERIES)), strict=True):
            self.own_hand = int(hand)
            self.add_series(project, name)
            self.add_particles(project, name)
        return project.save()

    def add_series(self, project, name):
        rng = self.rng
        angles = np.column_stack([np.full(TILTS, 4.0), STAGE_DEG, 87 + rng.normal(0, 0.3, TILTS)])
        self.rotations = np.array([turn(2, z) @ turn(1, y) @ turn(0, x) for x, y, z in angles])
        self.slab_px = np.array([60, -90, 700])
        shifts_px = rng.uniform(-2, 2, (TILTS, 2)) - self.rotations[:, :2] @ self.slab_px
        shifts_px[SLIPPED_TILT, 0] += 40
        self.offsets_px = shifts_px + IMAGE_PX // 2 - self.rotations[:, :2] @ (SIZE_PX // 2)
        self.defocus = phantom.random_defocus(rng, TILTS, 6500, 8500)
        self.phase_deg, self.bfactor = rng.uniform(0, 60, (2, TILTS)) * self.aberrations
        self.scale = np.cos(np.radians(STAGE_DEG))

        series = {"rlnTomoName": name, **MICROSCOPE, "rlnTomoHand": self.own_hand, "rlnTomoDefocusSlope": self.slope}
        series |= columns("TomoSize{}", "XYZ", SIZE_PX * self.bin) | {"rlnTomoTiltSeriesPixelSize": PIXEL / self.bin}
        tilts = columns("Defocus{}", ["U", "V", "Angle"], self.defocus)
        tilts |= {"rlnCtfScalefactor": self.scale, "rlnMicrographPreExposure": DOSE}
        tilts |= {"rlnPhaseShift": self.phase_deg, "rlnCtfBfactor": self.bfactor}
        if self.layout in ("matrices", "relion4", "warp"):
            series |= {"rlnTomoTiltSeriesName": f"tilts/{name}.mrc", "rlnTomoFrameCount": TILTS}
            last = np.pad(self.offsets_px, ((0, 0), (0, 1))) * (self.layout != "warp")
            for axis, label in enumerate("XYZ"):
                tilts[f"rlnTomoProj{label}"] = list(map(listed, np.c_[self.rotations[:, axis], last[:, axis]]))
            tilts["rlnTomoProjW"] = "[0,0,0,1]"
        else:
            series["rlnTomoTiltSeriesStarFile"] = f"tilts/{name}.star"
            pattern = "tilts/{0}_{1}.mrc" if self.layout == "files" else "{1}@tilts/{0}.mrc"
            tilts["rlnMicrographName"] = [pattern.format(name, number) for number in range(1, TILTS + 1)]
            tilts |= columns("Tomo{}", ["XTilt", "YTilt", "ZRot"], angles)
            tilts |= columns("Tomo{}ShiftAngst", "XY", shifts_px * PIXEL)
        if self.layout == "flat":
            series["rlnCtfBfactorPerElectronDose"] = 4
        self.moves = [lambda at: 0] * TILTS
        if self.deformation:
            grids, coefficients, self.moves = zip(*(WARPS[self.deformation](rng) for _ in range(TILTS)), strict=True)
            series |= columns("TomoDeformationGridSize{}", "XY", grids[0]) | {
                "rlnTomoDeformationType": self.deformation
            }
            tilts["rlnTomoDeformationCoefficients"] = list(map(listed, coefficients))
        extend(project.tomograms, series)
        project.tilts[name] = tilts

    def filters(self, defocus):
        """The CTF with its envelopes, and the odd aberrations, over a frame of twice the box."""
        kx, ky = np.meshgrid(*[np.fft.fftfreq(2 * BOX, PIXEL)] * 2)
        k = np.maximum(np.hypot(kx, ky), 1e-9)
        dose, scale, bfactor, phase_deg = (v[:, None, None] for v in (DOSE, self.scale, self.bfactor, self.phase_deg))
        chi = phantom.ctf_phase(kx, ky, defocus) + np.radians(phase_deg) - 300 * self.aberrations * (kx**2 - ky**2)
        damage = dose * k**2 if self.layout == "flat" else dose / (2 * (0.245 * k**-1.665 + 2.81))
        odd = np.exp(4000j * self.aberrations * (kx**3 - 3 * kx * ky**2))
        return scale * np.sin(chi) * np.exp(-bfactor * k**2 / 4 - damage), odd

    def add_particles(self, project, series):
        rng, margin = self.rng, 3 * BOX
        canvas = np.full((TILTS, *(IMAGE_PX[::-1] + 2 * margin)), self.level)
        for i in range(PER_SERIES):
            name = f"{series}/{i + 1}"
            place_px = self.slab_px + np.array([80 * (i % 2 - 0.5), 36 * (i // 2 - 1.5), 0]) + rng.uniform(-2, 2, 3)
            frame, pose = phantom.random_angles(rng, 2)
            frame *= self.layout != "warp"
            origin_px = rng.uniform(-1.2, 1.2, 3) * (self.layout != "flat")
            motion_px = rng.uniform(-1, 1, (TILTS, 3)) * self.motion_px
            turned_px = phantom.euler_matrix(frame) @ origin_px
            views = angles_of(self.rotations @ phantom.euler_matrix(frame) @ phantom.euler_matrix(pose))
            at = np.einsum("tij,tj->ti", self.rotations[:, :2], place_px + motion_px + SIZE_PX / 2) + self.offsets_px
            at += np.array([np.broadcast_to(move(q), 2) for move, q in zip(self.moves, at, strict=True)])
            depth = self.own_hand * self.slope * PIXEL * self.rotations[:, 2] @ place_px
            defocus = self.defocus + np.outer(depth, [1, 1, 0])
            ctf, odd = self.filters(defocus)
            visible = np.all((at > BOX / 2) & (at < IMAGE_PX - BOX / 2), axis=1)
            project.visible = np.vstack([project.visible, visible])

            def filtered(shifts_px, by, views=views):
                return np.fft.ifft2(np.fft.fft2(project.blobs.project(views, shifts_px, 2 * BOX)) * by).real

            for tilt, patch in enumerate(filtered(np.rint(at) - at, ctf * odd)):
                x, y = np.rint(at[tilt]).astype(int) + margin - BOX
                canvas[tilt, y : y + 2 * BOX, x : x + 2 * BOX] -= patch

            row = {"rlnTomoName": series, "rlnTomoParticleName": name, "rlnOpticsGroup": 1}
            row |= {"rlnRandomSubset": i % 2 + 1, "rlnClassNumber": 1 if i < 5 else 2}
            if self.layout in ("matrices", "relion4", "warp"):
                row |= columns("Coordinate{}", "XYZ", place_px + turned_px + SIZE_PX / 2 - (self.layout == "relion4"))
            else:
                row |= columns("CenteredCoordinate{}Angst", "XYZ", (place_px + turned_px) * PIXEL)
            if self.layout != "warp":
                row |= columns("TomoSubtomogram{}", ["Rot", "Tilt", "Psi"], frame)
            row |= columns("Angle{}", ["Rot", "Tilt", "Psi"], pose) | columns("Origin{}Angst", "XYZ", origin_px * PIXEL)
            if self.motion_px:
                project.trajectories[name] = columns("Origin{}Angst", "XYZ", motion_px * PIXEL)
            if self.layout in STACK_LAYOUTS:
                path = f"stacks/{series}_{i + 1}.mrcs"
                power = 1 + project.optics["rlnCtfDataAreCtfPremultiplied"]
                images = phantom.crop(filtered(self.rotations[:, :2] @ turned_px, ctf**power), BOX)
                if self.noise:
                    noise = np.fft.fft2(rng.normal(0, self.noise * images.std(), ctf.shape)) * ctf ** (power - 1)
                    images += phantom.crop(np.fft.ifft2(noise).real, BOX)
                images[~visible] = rng.normal(0, 9, (BOX, BOX))
                phantom.write_mrc(project.folder / path, images[visible | (self.layout == "warp")], PIXEL)
                row |= {"rlnImageName": path, "rlnTomoVisibleFrames": listed(visible.astype(int))}
                self.add_flat_rows(project, row, visible, views, defocus)
            extend(project.particles, row)

        images = canvas[:, margin:-margin, margin:-margin]
        if self.layout == "files":
            for number, image in enumerate(images, 1):
                phantom.write_mrc(project.folder / f"tilts/{series}_{number}.mrc", image[None], PIXEL, mode=12)
        else:
            images = np.zeros((2, 2, 2)) if self.layout == "warp" else images
            phantom.write_mrc(project.folder / f"tilts/{series}.mrc", images, PIXEL)

    def add_flat_rows(self, project, particle, visible, views, defocus):
        rows = {"rlnMagnification": 10000, "rlnDetectorPixelSize": PIXEL, **MICROSCOPE}
        rows["rlnImageName"] = [f"{number + 1}@{particle['rlnImageName']}" for number in range(visible.sum())]
        rows |= columns("Defocus{}", ["U", "V", "Angle"], defocus[visible])
        rows |= columns("Angle{}", ["Rot", "Tilt", "Psi"], views[visible])
        rows |= {"rlnCtfBfactor": -4 * DOSE[visible], "rlnCtfScalefactor": self.scale[visible]}
        rows |= {label: particle[label] for label in ("rlnRandomSubset", "rlnClassNumber")}
        extend(project.flat, rows | {"rlnGroupName": particle["rlnTomoParticleName"]})
