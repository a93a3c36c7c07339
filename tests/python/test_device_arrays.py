"""Arrays on a GPU. Without one, the last test runs the others on the CUDA emulator, whose memory is the host's."""

import contextlib
import ctypes
import os
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import phantom

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("error::recfourier.Notice")

EMULATED = "emulated_python" in recfourier.__file__
BOX = 24


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        source = """extern "C" __global__ void spin() {
            for (long long start = clock64(); clock64() - start < 500000000;) {}
        }"""
        self.spin = self.module.RawKernel(source, "spin")
        self.spin.compile()
        self.upload = self.module.asarray

    def download(self, exporter):
        return self.module.from_dlpack(exporter).get()

    @contextlib.contextmanager
    def busy_stream(self):
        self.module.cuda.Device().synchronize()
        stream = self.module.cuda.Stream(non_blocking=True)
        with stream:
            self.spin((1,), (1,), ())
            yield lambda: stream.done
        stream.synchronize()


class PyTorch:
    def __init__(self):
        self.module = pytest.importorskip("torch")

    def upload(self, array):
        return self.module.tensor(array, device="cuda")

    def download(self, exporter):
        return self.module.from_dlpack(exporter).cpu().numpy()

    @contextlib.contextmanager
    def busy_stream(self):
        self.module.cuda.synchronize()
        stream = self.module.cuda.Stream()
        with self.module.cuda.stream(stream):
            self.module.cuda._sleep(500_000_000)
            yield stream.query
        stream.synchronize()


def relabel(capsule, device_type):
    """Changes the device type of a DLPack tensor, which follows its data pointer."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor")
    ctypes.c_int32.from_address(pointer + 8).value = device_type
    return capsule


class EmulatedArray:
    """Host memory that claims to be on a GPU."""

    def __init__(self, array, gpu=0):
        self.array, self.gpu = array, gpu

    def __getitem__(self, index):
        return EmulatedArray(self.array[index])

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, *, stream):
        return relabel(self.array.__dlpack__(), 2)


class Emulator:
    def upload(self, array):
        return EmulatedArray(np.array(array))

    def download(self, exporter):
        class OnHost:
            def __dlpack__(self, **keywords):
                return relabel(exporter.__dlpack__(stream=1), 1)

        return np.from_dlpack(OnHost())


REAL = [pytest.param(each, marks=pytest.mark.gpu) for each in (CuPy, PyTorch)]


@pytest.fixture(params=[Emulator] if EMULATED else REAL)
def library(request):
    return request.param()


def on_gpu(**keywords):
    return recfourier.Reconstructor(BOX, backend="gpu", **keywords)


def few(data):
    """The emulator is slow."""
    count = 12 if EMULATED else None
    return data.images[:count], data.angles[:count], data.shifts[:count]


def map_of(*arrays, **keywords):
    reconstructor = on_gpu(**keywords)
    reconstructor.insert(*arrays)
    return reconstructor.finish().map


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16", "uint8"])
def test_device_images_give_the_bits_that_host_images_do(library, small_set, dtype):
    images, angles, shifts = few(small_set)
    images = (200 * images / images.max()).astype(dtype)
    found = map_of(library.upload(images)[1:], angles[1:], shifts[1:])
    assert np.array_equal(found, map_of(images[1:], angles[1:], shifts[1:]))


def test_a_projector_takes_and_fills_device_arrays(library, small_ctf_set, microscope):
    images, angles, shifts = few(small_ctf_set)
    truth, rows = small_ctf_set.truth.astype(np.float32, "C"), (angles, shifts, small_ctf_set.defocus[: len(images)])
    expected = recfourier.Projector(truth, backend="gpu", **microscope).project(*rows)
    assert phantom.difference(expected, images) < 0.005
    projector = recfourier.Projector(library.upload(truth), **microscope)
    out = library.upload(np.full_like(expected, np.nan))
    assert projector.project(*map(library.upload, rows), out=out) is out
    assert np.array_equal(library.download(out), expected)
    if not EMULATED:
        made = projector.project(*rows)
        assert type(made) is type(out)
        assert np.array_equal(library.download(made), expected)
    with pytest.raises(TypeError, match="map must be float32, not float64"):
        projector.set_map(library.upload(small_ctf_set.truth))
    with pytest.raises(recfourier.UsageError, match="map is on GPU 0, and this Projector works on the CPU"):
        recfourier.Projector(library.upload(truth), backend="cpu")


@pytest.mark.parametrize("framework", REAL)
def test_a_projector_waits_for_the_callers_stream(framework, small_set):
    library = framework()
    truth = library.upload(small_set.truth.astype(np.float32, "C"))
    volume = 0 * truth
    projector = recfourier.Projector(volume)
    out = projector.project(small_set.angles)
    with library.busy_stream():
        volume += truth
        projector.set_map(volume)
    with library.busy_stream():
        out += 1
        projector.project(small_set.angles, small_set.shifts, out=out)
    assert phantom.difference(library.download(out), small_set.images) < 0.005


def test_every_array_can_be_on_the_device_and_the_map_can_stay(library, small_ctf_set, microscope, tmp_path):
    images, angles, shifts = few(small_ctf_set)
    count = len(images)
    table = np.column_stack([angles, shifts, small_ctf_set.defocus[:count], np.linspace(0.5, 1, count)])
    arrays = [images, table, np.arange(count) % 2 + 1]

    def finish(images, table, halves, backend, **keywords):
        reconstructor = recfourier.Reconstructor(BOX, half_maps=True, backend=backend, **microscope)
        reconstructor.insert(images, table[:, :3], table[:, 3:5], table[:, 5:8], table[:, 8], halves=halves)
        return reconstructor.finish(**keywords)

    expected = finish(*arrays, "reference")
    result = finish(*map(library.upload, arrays), "gpu", on_device=True)
    result.save(tmp_path / "m.mrc")
    assert phantom.difference(result.halves[1], expected.halves[1]) < 1e-3  # The backends agree that far.
    device_map = result.map
    del result
    assert (device_map.shape, device_map.__dlpack_device__()) == ((BOX, BOX, BOX), (2, 0))
    assert phantom.difference(library.download(device_map), expected.map) < 1e-3
    assert np.array_equal(library.download(device_map), phantom.read_map(tmp_path / "m.mrc"))
    with pytest.raises(TypeError, match="from_dlpack"):
        np.asarray(device_map)


def test_many_batches_in_one_call(library, small_set):
    reconstructor, calls = on_gpu(max_memory="24M"), []
    step = reconstructor._accumulator.batch_size
    order = np.arange(2 * step + 5) % 199
    arrays = [small_set.images[order], small_set.angles[order], small_set.shifts[order]]
    reconstructor.insert(library.upload(arrays[0]), *arrays[1:], progress=lambda done, total: calls.append(done))
    assert calls == [step, 2 * step, len(order)]
    expected = recfourier.Reconstructor(BOX, backend="cpu")
    expected.insert(*arrays)
    assert phantom.difference(reconstructor.finish().map, expected.finish().map) < 1e-3


def test_wrong_device_arrays_are_named(library, small_set):
    images, angles, _ = few(small_set)
    reconstructor = on_gpu()
    for wrong, kind, message in [
        (library.upload(images.astype("f8")), TypeError, "images on a GPU must be float32, .* not float64"),
        (library.upload(images)[::2], ValueError, "images on a GPU must be C-contiguous"),
        (library.upload(np.repeat(images, 2, -1))[..., :BOX], ValueError, "images on a GPU must be C-contiguous"),
        (library.upload(images)[0], ValueError, r"images must have the shape \(n, 24, 24\)"),
        (EmulatedArray(images, gpu=5), ValueError, "images are on GPU 5, and this Reconstructor works on GPU 0"),
    ]:
        with pytest.raises(kind, match=message):
            reconstructor.insert(wrong, angles)
    with pytest.raises(TypeError, match=r"angles must hold .* not complex64"):
        reconstructor.insert(images, library.upload(angles.astype("c8")))
    with pytest.raises(ValueError, match="works on the CPU"):
        recfourier.Reconstructor(BOX, backend="cpu").insert(library.upload(images), angles)

    spoiled = images.copy()
    spoiled[3, 5, 5] = np.nan
    with pytest.raises(recfourier.Error, match=r"image 3 .* holds NaN"):  # noqa: PT012
        reconstructor.insert(library.upload(spoiled), angles)
        reconstructor.finish()
    with pytest.raises(recfourier.Error, match="undefined"):
        reconstructor.finish(on_device=True)


@pytest.mark.parametrize("late", [0, 1], ids=["images", "angles"])
@pytest.mark.parametrize("make_library", REAL)
def test_arrays_are_read_in_the_order_of_the_callers_stream(make_library, small_set, late):
    library, arrays = make_library(), list(few(small_set))
    expected = map_of(*arrays)
    source, target = library.upload(arrays[late]), library.upload(arrays[late])
    # Each of these steps waits for the whole device the first time, which would hide a wrong order.
    target[...] = source
    target *= 0
    reconstructor = on_gpu()
    reconstructor.insert(*arrays)
    time.sleep(1)

    arrays[late] = target
    with library.busy_stream() as is_done:
        target[...] = source
        assert not is_done()
        reconstructor.insert(*arrays)
        target *= 0
    assert phantom.difference(reconstructor.finish().map, expected) < 1e-4  # Every image twice gives the same map.


@pytest.mark.gpu
def test_other_tensors_of_pytorch(small_set):
    torch = pytest.importorskip("torch")
    images, angles, shifts = map(torch.tensor, few(small_set))
    assert np.array_equal(map_of(images.pin_memory(), angles, shifts), map_of(*few(small_set)))
    with pytest.raises(TypeError, match=r"images cannot be read.*detach"):
        map_of(images.cuda().requires_grad_(), angles)
    with pytest.raises(TypeError, match="not bfloat16"):
        map_of(images.cuda().bfloat16(), angles)


def test_the_producer_is_told_which_stream_reads(library, small_set):
    class Watched:
        def __init__(self, array):
            self.array = library.upload(array)
            self.__dlpack_device__ = self.array.__dlpack_device__

        def __dlpack__(self, *, stream):
            self.stream = stream
            return self.array.__dlpack__(stream=stream)

    images, angles = Watched(small_set.images[:1]), Watched(small_set.angles[:1])
    reconstructor = on_gpu()
    reconstructor.insert(images, angles)
    assert (images.stream, angles.stream) == (reconstructor._accumulator.stream, 1)  # 1 is the default stream.


def test_a_tensors_gpu_is_current_while_it_is_exported(monkeypatch):
    """With a stand-in for PyTorch, since the real one would take two GPUs."""
    current = ["cuda:1"]

    class Tensor(EmulatedArray):
        device = "cuda:0"

        def __dlpack__(self, *, stream):
            if current[-1] != self.device:
                raise BufferError("another GPU is current")
            return super().__dlpack__(stream=stream)

    @contextlib.contextmanager
    def device(name):
        current.append(name)
        yield
        current.pop()

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device=device)))
    assert recfourier._arrays._borrow("images", Tensor(np.zeros((2, 3))), 1).shape == [2, 3]
    assert current == ["cuda:1"]


@pytest.mark.skipif(EMULATED, reason="this is the run on the emulator")
def test_on_the_emulator(python, bin_dir):
    folder = bin_dir.parent / "tests" / "emulated_python"
    if not any(folder.glob("recfourier/_native*.so")):
        pytest.skip("the target emulated_python is not built")
    code = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    env = {"RECFOURIER_PYTHON_DIR": str(folder), "RECFOURIER_BIN_DIR": str(bin_dir)}
    done = python(code, os.path.abspath(__file__), "-q", "-m", "not gpu", "-p", "no:cacheprovider", env=env)
    assert " passed" in done.stdout
