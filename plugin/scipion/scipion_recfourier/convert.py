"""Scipion's particles as a RELION table, which is the format that can hold all of their optics."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np
from emtable import Table
from pwem.objects import Particle, SetOfParticles

# What the plugins for RELION and cryoSPARC attach to a particle.
CARRIED_LABELS = ("rlnRandomSubset", "rlnCtfBfactor", "rlnCtfScalefactor")


def pose_columns(matrix: Any, pixel_angstrom: float) -> dict[str, float]:
    """Scipion stores the inverse of [A | -shift], where A is the Euler matrix and the shift is in pixels."""
    rotation = matrix[:3, :3]
    if not (np.abs(rotation @ rotation.T - np.eye(3)).max() < 1e-3 and np.linalg.det(rotation) > 0):
        raise ValueError("its alignment is not a rotation and a shift")
    shift = pixel_angstrom * rotation.T @ matrix[:3, 3]
    a = rotation.T.tolist()
    rot = math.atan2(a[2][1], a[2][0])
    # Near a pole rot is rounding noise, but rot + psi (or, at the south pole, rot - psi) stays exact.
    if a[2][2] >= 0:
        psi = math.atan2(a[0][1] - a[1][0], a[0][0] + a[1][1]) - rot
    else:
        psi = rot - math.atan2(-a[0][1] - a[1][0], a[1][1] - a[0][0])
    return {
        "rlnAngleRot": math.degrees(rot),
        "rlnAngleTilt": math.degrees(math.atan2(math.hypot(a[2][0], a[2][1]), a[2][2])),
        "rlnAnglePsi": math.degrees(math.remainder(psi, math.tau)),
        "rlnOriginXAngst": float(shift[0]),
        "rlnOriginYAngst": float(shift[1]),
    }


def ctf_columns(particle: Particle) -> dict[str, float]:
    ctf = particle.getCTF()
    if ctf is None:
        raise ValueError("it has no CTF")
    return {
        "rlnDefocusU": ctf.getDefocusU(),
        "rlnDefocusV": ctf.getDefocusV(),
        "rlnDefocusAngle": ctf.getDefocusAngle() or 0,
        "rlnPhaseShift": ctf.getPhaseShift() or particle.getAttributeValue("_rlnPhaseShift") or 0,
    }


def tube_of(particle: Particle) -> Any:
    """Another plugin may have attached it to the particle or to its coordinate."""
    owners = [particle, particle.getCoordinate()] if particle.hasCoordinate() else [particle]
    tubes = (owner.getAttributeValue("_rlnHelicalTubeID") for owner in owners)
    return next((tube for tube in tubes if tube is not None), None)


class Micrographs:
    """Names that a table can hold. Two micrographs never get the same one, since a tube's number counts within one."""

    def __init__(self, with_tubes: bool) -> None:
        self._with_tubes = with_tubes
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def columns_of(self, particle: Particle) -> dict[str, Any]:
        name = self._name_of(particle)
        if not self._with_tubes:
            return {"rlnMicrographName": self._plain(name)}
        if (tube := tube_of(particle)) is None:  # A joined set may have particles of no tube. Each is one of its own.
            name, tube = f"{name}/particle{particle.getObjId()}", 1
        return {"rlnMicrographName": self._plain(name), "rlnHelicalTubeID": tube}

    def _plain(self, name: str) -> str:
        if name not in self._names:
            plain = re.sub(r"[^\w./+-]|^(?=_|data_|loop_)", "-", name)
            while plain in self._taken:
                plain += "-"
            self._taken.add(plain)
            self._names[name] = plain
        return self._names[name]

    @staticmethod
    def _name_of(particle: Particle) -> str:
        name = particle.getCoordinate().getMicName() if particle.hasCoordinate() else None
        if name := name or particle.getAttributeValue("_rlnMicrographName"):
            return str(name)
        return str(particle.getFileName()) if particle.getMicId() is None else f"micrograph{particle.getMicId()}"


class ImageNames:
    """Image references. A file whose name could read as a table's syntax is reached through a link."""

    def __init__(self, link_dir: str) -> None:
        self._link_dir = link_dir
        self._names: dict[str, str] = {}

    def of(self, particle: Particle) -> str:
        index, name = particle.getLocation()
        if name not in self._names:
            self._names[name] = name if re.fullmatch(r"[\w./+-]+(:\w+)?", name) else self._link(name)
        return f"{index or 1}@{self._names[name]}"

    def _link(self, name: str) -> str:
        path = name if os.path.exists(name) else re.sub(r":\w+$", "", name)
        if not os.path.exists(path):
            raise ValueError(f"its image file {path} is missing")
        stem, extension = os.path.splitext(os.path.abspath(path))
        link = os.path.join(self._link_dir, f"stack{len(self._names) + 1}")
        for ending in (".hed", ".img") if extension in (".hed", ".img") else (extension,):
            if os.path.lexists(link + ending):
                os.remove(link + ending)
            os.symlink(stem + ending, link + ending)
        return link + extension + name[len(path) :]


class OpticsGroups:
    """The set's own optics groups if it has them, else one for each distinct microscope setting."""

    def __init__(self, particles: SetOfParticles, with_ctf: bool) -> None:
        self._with_ctf = with_ctf
        # Protocols that resize particles leave the stored groups stale.
        self._frame = {"rlnImagePixelSize": particles.getSamplingRate(), "rlnImageSize": particles.getXDim()}
        self._groups: dict[int, dict[str, Any]] = {}
        self._numbers: dict[tuple[float, ...], int] = {}
        self._stored = particles.getAcquisition().opticsGroupInfo.get()
        if self._stored:
            for row in Table.Reader(io.StringIO(self._stored), tableName="optics", guessType=False):
                columns = row._asdict()
                columns.pop("rlnOpticsGroupName", None)
                self._groups[int(row.rlnOpticsGroup)] = columns

    def number_of(self, particle: Particle) -> int:
        if self._stored:
            number = particle.getAttributeValue("_rlnOpticsGroup") or min(self._groups)
            if int(number) not in self._groups:
                raise ValueError(f"the set does not describe its optics group, {number}")
            return int(number)
        columns = {}
        if self._with_ctf:
            acquisition = particle.getAcquisition()
            columns = {
                "rlnVoltage": acquisition.getVoltage(),
                "rlnSphericalAberration": acquisition.getSphericalAberration(),
                "rlnAmplitudeContrast": acquisition.getAmplitudeContrast(),
            }
        number = self._numbers.setdefault(tuple(columns.values()), len(self._numbers) + 1)
        self._groups[number] = {"rlnOpticsGroup": number, **columns}
        return number

    def rows(self) -> list[dict[str, Any]]:
        return [{**columns, **self._frame} for columns in self._groups.values()]


def _cell(label: str, value: Any) -> str:
    if value is None:
        raise ValueError(f"the set has no value for {label}")
    text = str(value)
    return text if len(text.split()) == 1 else f'"{text}"'


def _write_block(out: TextIO, name: str, rows: Iterable[dict[str, Any]]) -> int:
    count = 0
    for count, row in enumerate(rows, 1):
        if count == 1:
            out.write(f"\n# version 30001\n\ndata_{name}\n\nloop_\n" + "".join(f"_{label}\n" for label in row))
        out.write(" ".join(_cell(label, value) for label, value in row.items()) + "\n")
    return count


def write_particles(particles: SetOfParticles, path: str, with_ctf: bool) -> int:
    """Writes the enabled particles and returns their number. The images stay where they are."""
    names = ImageNames(os.path.dirname(path))
    optics = OpticsGroups(particles, with_ctf)
    first = particles.getFirstItem()
    carried = [label for label in CARRIED_LABELS if first.getAttributeValue("_" + label) is not None]
    micrographs = Micrographs(with_tubes=tube_of(first) is not None)

    def row(particle: Particle) -> dict[str, Any]:
        try:
            if not particle.hasTransform():
                raise ValueError("it has no alignment")
            return {
                "rlnImageName": names.of(particle),
                "rlnOpticsGroup": optics.number_of(particle),
                **pose_columns(particle.getTransform().getMatrix(), particles.getSamplingRate()),
                **(ctf_columns(particle) if with_ctf else {}),
                **{label: particle.getAttributeValue("_" + label) for label in carried},
                **micrographs.columns_of(particle),
                "rlnImageId": particle.getObjId(),
            }
        except ValueError as error:
            raise ValueError(f"Particle {particle.getObjId()}: {error}.") from None

    with open(path, "w", encoding="utf-8") as out:
        count = _write_block(out, "particles", (row(particle) for particle in particles if particle.isEnabled()))
        _write_block(out, "optics", optics.rows())
    if count == 0:
        raise ValueError("Every particle of the set is disabled.")
    return count
