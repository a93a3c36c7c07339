"""Tomography projects in RELION 5's layout."""

import math
import random
import struct
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TILTS = 41
PIXEL_ANGSTROM = 1.5
HEADER_BYTES = 1024


@dataclass(frozen=True)
class Project:
    """Only a simulated one has a true volume. Noise is for timing, and empty images, of no size, are for inspect."""

    images: Literal["simulated", "noise", "empty"]
    box: int
    count: int
    series: int
    side_px: int = 0  # Of the tilt images, unless they are simulated.
    float16: bool = True

    name = "set_optimisation_set.star"

    @property
    def folder_name(self) -> str:
        return f"tilts_{self.images}_box{self.box}_n{self.count}_float{16 if self.float16 else 32}"

    @property
    def for_timing_only(self) -> bool:
        return self.images != "simulated"

    @property
    def image_bytes(self) -> int:
        return self.side_px**2 * (2 if self.float16 else 4)

    @property
    def size_bytes(self) -> int:
        """0 where it is small."""
        return self.series * TILTS * self.image_bytes if self.images == "noise" else 0

    def simulate_options(self) -> list[str]:
        sizes = {"--tilts": TILTS, "--box": self.box, "--count": self.count, "--stacks": self.series}
        return [str(word) for pair in sizes.items() for word in pair] + ["--float16"] * self.float16


def write_loop(path: Path, block: str, labels: str, rows: Iterable[Iterable[object]]) -> None:
    with path.open("w") as out:
        out.write(f"# version 50001\ndata_{block}\nloop_\n" + "".join(f"_rln{label}\n" for label in labels.split()))
        out.writelines(" ".join(f"{v:f}" if isinstance(v, float) else str(v) for v in row) + "\n" for row in rows)


def write_stack(path: Path, project: Project, image: bytes) -> None:
    side = project.side_px
    with path.open("wb") as out:
        out.write(struct.pack("<4i", side, side, TILTS, 12 if project.float16 else 2).ljust(HEADER_BYTES, b"\0"))
        for _ in range(TILTS):
            out.write(image)
        out.truncate(HEADER_BYTES + TILTS * project.image_bytes)


def write_project(project: Project, folder: Path) -> None:
    """The particles lie at random in a slab that every tilt shows whole."""
    source = random.Random(1)
    uniform = source.uniform
    names = [f"TS_{number:03}" for number in range(1, project.series + 1)]
    # Any run of such bytes is a number near 1.
    moderate = bytes(0x3C + value % 4 + 128 * (value // 128) for value in range(256))
    image = source.randbytes(project.image_bytes).translate(moderate) if project.images == "noise" else b""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: write_stack(folder / f"{name}.mrcs", project, image), names))

    angles = [120 * tilt / (TILTS - 1) - 60 for tilt in range(TILTS)]
    for name in names:
        labels = "MicrographName TomoYTilt TomoZRot TomoXShiftAngst TomoYShiftAngst DefocusU DefocusV DefocusAngle "
        tilts = (
            (f"{number}@{name}.mrcs", angle, 85.0, 0.0, 0.0, 20400.0, 19600.0, uniform(0, 180), 2 * abs(angle))
            for number, angle in enumerate(angles, 1)
        )
        write_loop(folder / f"{name}.star", name, labels + "MicrographPreExposure", tilts)
    labels = "TomoName Voltage SphericalAberration AmplitudeContrast TomoHand TomoTiltSeriesPixelSize "
    side = project.side_px
    rows = ((name, 300.0, 2.7, 0.1, -1.0, PIXEL_ANGSTROM, side, side, side // 4, f"{name}.star") for name in names)
    write_loop(
        folder / "tomograms.star", "global", labels + "TomoSizeX TomoSizeY TomoSizeZ TomoTiltSeriesStarFile", rows
    )

    reach = 0.4 * side * PIXEL_ANGSTROM
    particles = (
        (
            names[number * project.series // project.count],
            *(uniform(-reach, reach) * share for share in (1, 1, 0.2)),
            *(uniform(-180, 180), math.degrees(math.acos(uniform(-1, 1))), uniform(-180, 180)),
        )
        for number in range(project.count)
    )
    labels = "TomoName " + " ".join(f"CenteredCoordinate{axis}Angst" for axis in "XYZ")
    write_loop(folder / "particles.star", "particles", labels + " AngleRot AngleTilt AnglePsi", particles)
    write_loop(folder / project.name, "", "TomoParticlesFile TomoTomogramsFile", [("particles.star", "tomograms.star")])
