"""Usage: torch_slices.py MAP TABLE STACK. Prints, as JSON, the speed and the error of torch-projectors' slices.

The table is one of `simulate`, without CTFs. The map is padded twice and the slices are not, which is its best use.
"""

import importlib
import json
import statistics
import struct
import sys
import time
from pathlib import Path
from typing import Any

COMPARED_IMAGES = 20
PADDING = 2


def read_mrc(torch: Any, path: str, most_sections: int = sys.maxsize) -> Any:
    with open(path, "rb") as file:
        box, _, sections = struct.unpack_from("<3i", file.read(1024))
        values = bytearray(file.read(4 * min(sections, most_sections) * box * box))
    return torch.frombuffer(values, dtype=torch.float32).reshape(-1, box, box).cuda()


def read_loop(torch: Any, path: str, block: str, *labels: str) -> Any:
    lines = Path(path).read_text().split(f"data_{block}")[1].split("data_")[0].splitlines()
    names = [line.split()[0][1:] for line in lines if line.startswith("_")]
    rows = [cells for line in lines if len(cells := line.split()) == len(names) and line[0] not in "_#"]
    return torch.tensor([[float(row[names.index(label)]) for label in labels] for row in rows]).cuda()


def rotations(torch: Any, angles_deg: Any) -> Any:
    """From an image's frame to the map's: Rz(rot) Ry(tilt) Rz(psi)."""
    generators = torch.zeros(3, 3, 3, device="cuda")
    generators[::2, 1, 0] = generators[1, 0, 2] = 1
    turns = torch.linalg.matrix_exp(torch.deg2rad(angles_deg)[..., None, None] * (generators - generators.mT))
    return (turns[:, 0] @ turns[:, 1] @ turns[:, 2])[None].contiguous()


def measure(map_path: str, table: str, stack: str, repeats: int = 5) -> dict[str, float]:
    torch = importlib.import_module("torch")
    projectors = importlib.import_module("torch_projectors")
    volume, exact = read_mrc(torch, map_path), read_mrc(torch, stack, COMPARED_IMAGES)
    box = len(volume)
    poses = rotations(torch, read_loop(torch, table, "particles", "rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"))
    shifts_px = read_loop(torch, table, "particles", "rlnOriginXAngst", "rlnOriginYAngst")[: len(exact), :, None, None]
    shifts_px /= read_loop(torch, table, "optics", "rlnImagePixelSize")
    kx, ky = torch.fft.rfftfreq(box).cuda(), torch.fft.fftfreq(box).cuda()[:, None]
    phases = torch.exp(2j * torch.pi * (shifts_px[:, 0] * kx + shifts_px[:, 1] * ky))
    taper = torch.sinc((torch.arange(box).cuda() - box // 2) / (PADDING * box)) ** 2  # Of linear interpolation.

    figures = {}
    for kind, source in {"linear": volume / (taper[:, None, None] * taper[:, None] * taper), "cubic": volume}.items():
        padded = torch.nn.functional.pad(source, [(PADDING - 1) * box // 2] * 6)
        spectrum = torch.fft.rfftn(torch.fft.ifftshift(padded))[None].contiguous()
        seconds = []
        for _ in range(1 + repeats):
            torch.cuda.synchronize()
            start = time.perf_counter()
            slices = projectors.project_3d_to_2d_forw(
                spectrum, poses, output_shape=(box, box), interpolation=kind, oversampling=PADDING
            )
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        images = torch.fft.fftshift(torch.fft.irfft2(slices[0, : len(exact)] * phases), dim=(1, 2))
        figures[f"{kind} slices a second"] = poses.shape[1] / statistics.median(seconds[1:])
        figures[f"{kind} error"] = float((images - exact).norm() / exact.norm())
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], sys.argv[3])))
