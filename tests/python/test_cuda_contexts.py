"""The package beside other users of CUDA, each time in a new interpreter so that its exit is tested too."""

import pytest

pytest.importorskip("recfourier")
pytestmark = pytest.mark.gpu

# The driver's own functions, called as PyCUDA calls them.
DRIVER = '''
import ctypes, sys
from ctypes import byref, c_void_p
import numpy as np
import recfourier

driver = ctypes.CDLL("libcuda.so.1")

def call(name, *arguments):
    status = getattr(driver, name)(*arguments)
    assert status == 0, f"{name} returned {status}"

def handle(name, *arguments):
    made = c_void_p()
    call(name, byref(made), *arguments)
    return made

def current():
    return handle("cuCtxGetCurrent").value

def make_counter():
    """A kernel and its memory in the current context. Each call adds 1, and returns the total."""
    module = handle("cuModuleLoadData", b"""
        .version 7.0
        .target sm_75
        .address_size 64
        .visible .entry count(.param .u64 total) {
          .reg .u64 %address;
          ld.param.u64 %address, [total];
          red.add.u32 [%address], 1;
          ret;
        }""")
    kernel, memory = handle("cuModuleGetFunction", module, b"count"), handle("cuMemAlloc_v2", ctypes.c_size_t(4))
    call("cuMemsetD32_v2", memory, 0, ctypes.c_size_t(1))
    def count():
        total = ctypes.c_uint32()
        call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 1)(ctypes.addressof(memory)), None)
        call("cuMemcpyDtoH_v2", byref(total), memory, ctypes.c_size_t(4))
        return total.value
    return count

images, angles = np.random.default_rng(1).random((8, 16, 16), "f4"), np.full((8, 3), 40)

def every_call():
    """Pauses after each."""
    assert recfourier.devices()
    yield
    recfourier.reconstruct(sys.argv[1], backend="gpu")
    yield
    reconstructor = recfourier.Reconstructor(16, backend="gpu")
    yield
    reconstructor.insert(images, angles)
    yield
    result = reconstructor.finish(on_device=True)
    yield
    result.save("m.mrc")
    yield
    try:
        reconstructor.insert(images * np.nan, angles)
        reconstructor.finish()
    except recfourier.Error:
        yield
    del reconstructor
    yield
    del result
    yield

def end():
    alive = recfourier.Reconstructor(16, backend="gpu")
    alive.insert(images, angles)
    print("checked")
    if sys.argv[2] == "raises":
        raise KeyError("the last line")
    return alive
'''

OWN_CONTEXTS = """
call("cuInit", 0)
lower, upper = handle("cuCtxCreate_v2", 0, 0), handle("cuCtxCreate_v2", 0, 0)
count = make_counter()
for step, _ in enumerate(every_call(), 1):
    assert (current(), count()) == (upper.value, step)
assert step == 9
assert [handle("cuCtxPopCurrent_v2").value for _ in range(2)] == [upper.value, lower.value]
for _ in every_call():
    assert current() is None
call("cuCtxPushCurrent_v2", upper)
alive = end()
"""

FRAMEWORKS = """
import cupy, h5py, torch
ours, theirs = cupy.zeros(1000), torch.zeros(1000, device="cuda")
context = current()
for step, _ in enumerate(every_call(), 1):
    assert (current(), cupy.cuda.runtime.getDevice(), torch.cuda.current_device()) == (context, 0, 0)
    ours += 1
    theirs += 1
    assert round(float(cupy.fft.fft(ours)[0].real)) == round(float(torch.fft.fft(theirs)[0].real)) == 1000 * step

# OpenMP, FFTs and HDF5 on the host, beside those that PyTorch and h5py bring.
assert float((torch.ones(300, 300) @ torch.ones(300, 300)).mean()) == 300
on_cpu = recfourier.reconstruct(sys.argv[1], backend="cpu", output="m.h5").map
with h5py.File("m.h5") as file:
    assert np.array_equal(file["MDF/images/0/image"], on_cpu)
assert np.allclose(on_cpu, recfourier.reconstruct(sys.argv[1], backend="gpu").map, atol=1e-2)

reconstructor = recfourier.Reconstructor(16, backend="gpu")
reconstructor.insert(cupy.asarray(images), torch.tensor(angles, device="cuda"))
result = reconstructor.finish(on_device=True)
views = cupy.from_dlpack(result.map), torch.from_dlpack(result.map)
assert views[0].data.ptr == views[1].data_ptr()
alive = end()
"""


def check_ending(python, code, table, ending):
    done = python(code, table, ending, status=int(ending == "raises"), env={"PYTHONWARNINGS": "ignore"})
    assert done.stdout == "checked\n", done.stderr
    assert done.stderr.splitlines()[-1:] == (["KeyError: 'the last line'"] if ending == "raises" else [])


@pytest.mark.parametrize("ending", ["returns", "raises"])
def test_with_the_callers_own_contexts_pushed(python, small_set, ending):
    check_ending(python, DRIVER + OWN_CONTEXTS, small_set.star, ending)


@pytest.mark.parametrize(("imported_first", "ending"), [("recfourier", "returns"), ("torch, cupy", "raises")])
def test_with_cupy_and_pytorch_live(python, small_set, imported_first, ending):
    for name in ("cupy", "torch", "h5py"):
        pytest.importorskip(name)
    check_ending(python, f"import {imported_first}\n{DRIVER}{FRAMEWORKS}", small_set.star, ending)
