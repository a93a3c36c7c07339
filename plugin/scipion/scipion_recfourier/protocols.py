"""The protocol that Scipion shows as "reconstruct"."""

from __future__ import annotations

import json
import math
import os
import shlex
import subprocess

import mrcfile
from emtable import Table
from pwem.objects import FSC, SetOfParticles, Volume, VolumeMask
from pwem.protocols import ProtReconstruct3D
from pyworkflow import PROD
from pyworkflow.object import Float, Integer, String
from pyworkflow.protocol import Form, params
from pyworkflow.protocol.constants import LEVEL_ADVANCED

from . import PROGRAM, Plugin
from .convert import write_particles

METHODS = ["least_squares", "xmipp"]
WRONG_USAGE = 2  # The program's exit status.


def shell_words(words: list[str]) -> str:
    """Scipion passes a command to a shell, after replacing %(GPU)s in it. Neither may touch these words."""
    return shlex.join(words).replace("%(", "%''(")


def lines_after(path: str, offset: int) -> list[str]:
    with open(path, "rb") as log:
        log.seek(offset)
        return log.read().decode(errors="replace").splitlines()


def voxel_angstrom(path: str, pixel_angstrom: float) -> float:
    """A map's voxel size. Its header has single precision, so the images' pixel is kept where that is what it means."""
    with mrcfile.open(path, header_only=True) as written:
        voxel = float(written.voxel_size.x)
    return pixel_angstrom if math.isclose(voxel, pixel_angstrom, rel_tol=1e-6) else float(f"{voxel:.6g}")


OUTPUTS = {
    "outputVolume": Volume,
    "outputFSC": FSC,
    "outputCorrectedFSC": FSC,
    "outputMask": VolumeMask,
    "outputSharpened": Volume,
    "outputLocalResolution": Volume,
    "outputLocallyFiltered": Volume,
    "outputParticles": SetOfParticles,
}
# The outputs of a validation, by their key under "files" in its summary.
VALIDATION_MAPS = {
    "mask": "outputMask",
    "sharpened": "outputSharpened",
    "local_resolution": "outputLocalResolution",
    "locally_filtered": "outputLocallyFiltered",
}

AUDIT_COLUMNS = ("rfScale", "rfScaleError", "rfNoise")


class RecfourierProtReconstruct(ProtReconstruct3D):
    """Reconstructs a volume, half maps and their FSC from aligned particles, in one pass over the images.

    The CTF is corrected inside the reconstruction, so no corrected copy of the stack is made.
    """

    _label = "reconstruct"
    _devStatus = PROD
    _possibleOutputs = OUTPUTS

    def _defineParams(self, form: Form) -> None:
        form.addHidden(params.USE_GPU, params.BooleanParam, default=True, label="Use GPU")
        form.addHidden(
            params.GPU_LIST,
            params.StringParam,
            default="0",
            label="GPU ids",
            help="The GPUs that share the particles, such as 0 1. In a queue only their number counts.",
        )
        form.addSection(label="Input")
        form.addParam(
            "inputParticles",
            params.PointerParam,
            pointerClass="SetOfParticles",
            pointerCondition="hasAlignmentProj",
            label="Particles",
            important=True,
            help="Particles with a projection alignment.",
        )
        form.addParam(
            "symmetryGroup",
            params.StringParam,
            default="c1",
            label="Symmetry",
            help="A point group on Xmipp's and RELION's axes (c7, d2, t, o, i1, i2, ...), or a symmetry file.",
        )
        form.addParam(
            "correctCTF",
            params.BooleanParam,
            default=True,
            label="Correct the CTF",
            help="Weights each image by its CTF. The set's phase-flipped flag and optics groups are applied.",
        )
        form.addParam(
            "useHalves",
            params.BooleanParam,
            default=True,
            label="Half maps and FSC",
            help="Keeps the halves that RELION or cryoSPARC assigned. Otherwise the set is split reproducibly.",
        )
        form.addParam(
            "doValidate",
            params.BooleanParam,
            default=True,
            condition="useHalves",
            label="Mask and sharpen",
            help="Adds a mask, the FSC corrected for it, and the sharpened map. The other maps stay as they are.",
        )
        form.addParam(
            "inputMask",
            params.PointerParam,
            pointerClass="VolumeMask",
            allowsNull=True,
            condition="useHalves and doValidate",
            label="Mask",
            help="Of the map's box and sampling rate. Without one, a mask is made from the half maps.",
        )
        form.addParam(
            "localResolution",
            params.BooleanParam,
            default=False,
            condition="useHalves and doValidate",
            label="Local resolution",
        )
        form.addParam(
            "doAudit",
            params.BooleanParam,
            default=False,
            condition="useHalves",
            label="Audit the particles",
            help="Holds each image against its own half map. The output particles have its scale (1 on average, 0 for "
            "junk) in _rfScale, to make a subset by, and the summary names the poor micrographs.",
        )
        form.addParam(
            "reweight",
            params.BooleanParam,
            default=False,
            condition="useHalves and doAudit",
            label="Weight the particles by the audit",
            help="Makes the maps again, with less weight for weak and noisy particles.",
        )
        form.addParam(
            "regularize",
            params.BooleanParam,
            default=False,
            condition="useHalves",
            label="Filter the map by the FSC",
            help="Wiener-filters the full map. The half maps stay unfiltered.",
        )
        form.addParam(
            "maxRes",
            params.FloatParam,
            default=-1,
            label="Maximum resolution (A)",
            help="Finer detail is left out. -1 is Nyquist.",
        )
        form.addParam(
            "method",
            params.EnumParam,
            choices=METHODS,
            default=0,
            expertLevel=LEVEL_ADVANCED,
            label="Method",
            help="least_squares is the more accurate. xmipp is the method of Xmipp's programs.",
        )
        form.addParam(
            "extraParams",
            params.StringParam,
            default="",
            expertLevel=LEVEL_ADVANCED,
            label="Extra options",
            help=f"Further options of {PROGRAM}, such as --box 128 or --ewald positive. No shell reads them.",
        )
        form.addParallelSection(threads=4, mpi=1)

    def _insertAllSteps(self) -> None:
        self._insertFunctionStep(self.convertInputStep, needsGPU=False)
        self._insertFunctionStep(self.reconstructStep, needsGPU=True)
        self._insertFunctionStep(self.createOutputStep, needsGPU=False)

    def convertInputStep(self) -> None:
        write_particles(self.inputParticles.get(), self._getExtraPath("particles.star"), self.correctCTF.get())

    def reconstructStep(self) -> None:
        program = Plugin.getProgram()
        if program is None:  # A queue's node may differ from the machine that validated the form.
            raise RuntimeError(Plugin.validateInstallation()[0])
        words = self._arguments(self._getExtraPath())
        logged = os.path.getsize(self.getStderrLog())
        try:
            self.runJob(shell_words([program]), shell_words(words))
        except subprocess.CalledProcessError as failure:
            raise RuntimeError("\n".join(lines_after(self.getStderrLog(), logged)[-20:]) or str(failure)) from None
        with open(words[words.index("--timings") + 1], encoding="utf-8") as file:
            record = json.load(file)
        lines = record["figures"] + [f"Warning: {line}" for line in record["warnings"]]
        self.remarks = String("\n".join(lines + [f"Notice: {line}" for line in record["notices"]]))
        self.particleCount = Integer(record["images"])
        self._store()

    def createOutputStep(self) -> None:
        volume = Volume()
        volume.setFileName(self._getExtraPath("map.mrc"))
        volume.setSamplingRate(voxel_angstrom(volume.getFileName(), self.inputParticles.get().getSamplingRate()))
        outputs = {"outputVolume": volume}
        if self.useHalves.get():
            volume.setHalfMaps([self._getExtraPath(f"map_half{half}.mrc") for half in (1, 2)])
            outputs["outputFSC"] = self._readFsc("rlnFourierShellCorrelation", "Half maps, unmasked")
        outputs |= self._validationOutputs(volume.getSamplingRate())
        if os.path.exists(audited := self._getExtraPath("map_particles.star")):
            outputs["outputParticles"] = self._auditedParticles(audited)
        self._defineOutputs(**outputs)
        for output in outputs.values():
            self._defineSourceRelation(self.inputParticles, output)

    def _validate(self) -> list[str]:
        particles = self.inputParticles.get()
        errors = [] if particles is None else self._particleErrors(particles)
        if self.maxRes.get() is None or (self.maxRes.get() != -1 and self.maxRes.get() <= 0):
            errors.append("The maximum resolution must be positive, or -1 for Nyquist.")
        if self.useGpu.get() and not self._gpuIds():
            errors.append("Name the GPUs by number, such as 0 1, or turn the GPU off.")
        try:
            self._extraOptions()
        except ValueError as error:
            errors.append(f"The extra options cannot be read: {error}.")
        return errors if errors or particles is None else self._usageErrors()

    def _summary(self) -> list[str]:
        if not self.hasAttribute("outputVolume"):
            return ["The map is not ready yet."]
        lines = [
            f"{self.particleCount.get()} particles, symmetry {self._symmetry()}, {self._ctfDescription()}.",
            f"Sampling rate: {self.outputVolume.getSamplingRate():.3f} A/px.",
        ]
        return lines + str(self.getAttributeValue("remarks") or "").splitlines()

    def _methods(self) -> list[str]:
        weighted = self.useHalves.get() and self.doAudit.get() and self.reweight.get()
        return [
            f"The particles {self.getObjectTag('inputParticles')} were reconstructed by direct Fourier inversion "
            f"with {PROGRAM} (method {METHODS[self.method.get()]}), with symmetry {self._symmetry()} "
            f"and {self._ctfDescription()}."
            + (" Each was weighted by its scale and noise against its own half map." if weighted else "")
        ]

    def _particleErrors(self, particles: SetOfParticles) -> list[str]:
        errors = []
        if particles.getSize() < (2 if self.useHalves.get() else 1):
            errors.append("The set has too few particles.")
        if not particles.hasAlignmentProj():
            errors.append("The particles have no projection alignment. Refine them, or assign angles, first.")
        if not (particles.getSamplingRate() or 0) > 0:
            errors.append("The particles have no sampling rate.")
        if self.correctCTF.get() and not particles.hasCTF():
            errors.append("The particles have no CTF. Assign one, or turn off 'Correct the CTF'.")
        return errors

    def _usageErrors(self) -> list[str]:
        """What the program says of its command line. It reads no table for that."""
        program = Plugin.getProgram()
        if program is None:  # Scipion reports that itself.
            return []
        command = [program, *self._arguments("extra"), "--xmipp_validate_params"]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
        return [done.stderr.strip()] if done.returncode == WRONG_USAGE else []

    def _arguments(self, folder: str) -> list[str]:
        particles = self.inputParticles.get()
        words = ["-i", os.path.join(folder, "particles.star"), "-o", os.path.join(folder, "map.mrc")]
        if "--timings" not in self._extraOptions():
            words += ["--timings", os.path.join(folder, "run.json")]
        words += ["--sym", self._symmetry(), "--method", METHODS[self.method.get()]]
        words += ["--thr", str(max(1, self.numberOfThreads.get()))]
        if self.maxRes.get() > 0:
            words += ["--max_resolution", str(min(0.5, particles.getSamplingRate() / self.maxRes.get()))]
        if self.correctCTF.get():
            words += ["--ctf", "--phaseFlipped"] if particles.isPhaseFlipped() else ["--ctf"]
        else:
            words += ["--no_ctf"]
        if self.useHalves.get():
            words += ["--half_maps", "--regularize"] if self.regularize.get() else ["--half_maps"]
            words += self._validationArguments()
            if self.doAudit.get():
                words += ["--reweight" if self.reweight.get() else "--audit"]
        if self.useGpu.get():
            # A queue shows the job only the GPUs that it granted, numbered from 0.
            ids = range(len(self._gpuIds())) if self.useQueue() else self._gpuIds()
            words += ["--backend", "gpu", "--device", *map(str, ids)]
        else:
            words += ["--backend", "cpu"]
        return words + self._extraOptions()

    def _validationArguments(self) -> list[str]:
        if not self.doValidate.get():
            return []
        words = [] if "--validate" in self._extraOptions() else ["--validate"]
        if (mask := self.inputMask.get()) is not None:
            words += ["--mask", mask.getFileName()]
        return [*words, "--local_resolution"] if self.localResolution.get() else words

    def _validationOutputs(self, sampling_angstrom: float) -> dict[str, Volume | FSC]:
        """Those that the run could make: half maps of noise give none."""
        path = self._getExtraPath("map_validation.json")
        if not os.path.exists(path):
            return {}
        with open(path, encoding="utf-8") as file:
            summary = json.load(file)
        outputs = {}
        for key, name in VALIDATION_MAPS.items():
            if summary["files"].get(key):
                outputs[name] = OUTPUTS[name](location=summary["files"][key])
                outputs[name].setSamplingRate(sampling_angstrom)
        if summary["masked"]:
            outputs["outputCorrectedFSC"] = self._readFsc("rlnGoldStandardFsc", "Half maps, masked and corrected")
        return outputs

    def _auditedParticles(self, path: str) -> SetOfParticles:
        """Those that the run used. Their rows are in the set's order."""
        given = self.inputParticles.get()
        audited = self._createSetOfParticles()
        audited.copyInfo(given)
        with open(path, encoding="utf-8") as file:
            rows = iter(Table.Reader(file, tableName="particles", guessType=False))
            row = next(rows, None)
            for particle in given:
                if row is None or int(row.rlnImageId) != particle.getObjId():
                    continue
                copy = particle.clone()
                for label in AUDIT_COLUMNS:
                    setattr(copy, f"_{label}", Float(getattr(row, label)))
                audited.append(copy)
                row = next(rows, None)
        return audited

    def _symmetry(self) -> str:
        return str(self.symmetryGroup.get() or "").strip()

    def _extraOptions(self) -> list[str]:
        return shlex.split(self.extraParams.get() or "")

    def _gpuIds(self) -> list[int]:
        try:
            return list(self.getGpuList()) if self.gpuList.get() else []
        except ValueError:
            return []

    def _ctfDescription(self) -> str:
        if not self.correctCTF.get():
            return "no CTF correction"
        particles = self.inputParticles.get()
        return (
            "CTF correction of phase-flipped images" if particles and particles.isPhaseFlipped() else "CTF correction"
        )

    def _readFsc(self, column: str, label: str) -> FSC:
        path = self._getExtraPath("map_fsc.star")
        shells = Table(fileName=path, tableName="fsc", guessType=False)
        curve = FSC(objLabel=label)
        curve.setData(
            [float(shell.rlnResolution) for shell in shells],
            [float(getattr(shell, column)) for shell in shells],
        )
        return curve
