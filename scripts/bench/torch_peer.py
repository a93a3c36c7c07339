"""Usage: torch_peer.py BOX. Prints the seconds that torch-projectors takes to insert one image and its weights.

This is its cheapest mode: trilinear, with no padding, from spectra that are already on the GPU.
"""

import importlib
import statistics
import sys
import time


def seconds_per_image(box: int, count: int = 4096, repeats: int = 5) -> float:
    torch = importlib.import_module("torch")
    projectors = importlib.import_module("torch_projectors")
    spectra = torch.randn(1, count, box, box // 2 + 1, dtype=torch.complex64, device="cuda")
    weights = torch.ones(spectra.shape, device="cuda")
    # Q is orthogonal, and in three dimensions multiplying it by its determinant makes it a rotation.
    q = torch.linalg.qr(torch.randn(1, count, 3, 3)).Q
    rotations = (q * torch.linalg.det(q)[..., None, None]).contiguous().cuda()
    seconds = []
    for _ in range(1 + repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        projectors.backproject_2d_to_3d_forw(spectra, rotations, weights=weights, interpolation="linear")
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]) / count


if __name__ == "__main__":
    print(seconds_per_image(int(sys.argv[1])))
