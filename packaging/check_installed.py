"""Uses an installed recfourier in one process with other packages that bring their own HDF5, OpenMP or CUDA.

Usage: check_installed.py cpu|gpu MODULE...
The modules are imported in that order, and one of them is recfourier. The folder must hold set.star and set_truth.mrc.
"""

import importlib
import sys
import warnings
from pathlib import Path
from typing import Any

BOX = 32


def check_close(found: Any, expected: Any, most: float, what: str) -> None:
    error = float((((found - expected) ** 2).sum() / (expected**2).sum()) ** 0.5)
    print(f"{what}: error {error:.2g}")
    if not error < most:
        sys.exit(f"{what}: the error should be below {most}")


def main(backend: str, names: list[str]) -> None:
    modules = {name: importlib.import_module(name) for name in names}
    recfourier, numpy = modules["recfourier"], importlib.import_module("numpy")
    warnings.simplefilter("ignore", recfourier.Notice)
    print(recfourier.devices())
    truth = numpy.fromfile("set_truth.mrc", "<f4", offset=1024).reshape(BOX, BOX, BOX)
    result = recfourier.reconstruct("set.star", backend=backend)
    check_close(result.map, truth, 0.05, "from the table")

    if h5py := modules.get("h5py"):
        with h5py.File("other.h5", "w") as other:  # Each HDF5 has a file open while the other works.
            other["truth"] = truth
            result.save("map.h5")
            with h5py.File("map.h5") as saved:
                check_close(saved["MDF/images/0/image"][()], result.map, 1e-7, "as h5py reads it")

    spectrum = numpy.fft.rfftn(result.map)
    if torch := modules.get("torch"):
        there = torch.from_numpy(result.map).to("cuda" if backend == "gpu" else "cpu")
        check_close(abs(torch.fft.rfftn(there).cpu().numpy()), abs(spectrum), 1e-5, "PyTorch's FFT")
    if (cupy := modules.get("cupy")) and backend == "gpu":
        check_close(abs(cupy.fft.rfftn(cupy.asarray(result.map)).get()), abs(spectrum), 1e-5, "CuPy's FFT")
    check_close(recfourier.reconstruct("set.star", backend=backend).map, result.map, 1e-4, "once more, after them")

    try:
        recfourier.reconstruct("no such table.star")
    except recfourier.Error:
        pass
    else:
        sys.exit("a missing table should raise recfourier.Error")

    loaded = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    cuffts = [path for path in loaded if "/libcufft.so" in path]
    if len(cuffts) != 1 or not Path(cuffts[0]).is_relative_to(Path(sys.prefix).resolve()):
        sys.exit(f"there should be one cuFFT in the process, that of {sys.prefix}: {cuffts}")
    if len([path for path in loaded if "/libstdc++" in path]) > 1:
        sys.exit("there are two shared C++ runtimes in the process")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
