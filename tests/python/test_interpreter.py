"""Threads, signals, forks, and the start and end of the interpreter."""

import ast
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")

with_and_without_a_gpu = pytest.mark.parametrize("machine", ["any", pytest.param("gpu", marks=pytest.mark.gpu)])


def test_progress_comes_on_the_calling_thread(small_set, fast_backend):
    def work(_):
        calls = []
        result = recfourier.reconstruct(
            small_set.xmd, backend=fast_backend, progress=lambda *count: calls.append((threading.get_ident(), *count))
        )
        assert calls == sorted(calls)
        assert {(thread, total) for thread, _, total in calls} == {(threading.get_ident(), 200)}
        assert calls[-1][1] == 200
        return result.map

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(work, range(3))
    assert all(np.array_equal(first, other) for other in others)


def test_a_callbacks_exception_cancels_the_run(long_table, tmp_path):
    calls = []

    def progress(done, total):
        calls.append(done)
        if done > 0:
            raise LookupError("enough")

    with pytest.raises(LookupError, match="enough"):
        recfourier.reconstruct(long_table, output=tmp_path / "m.mrc", backend="cpu", progress=progress)
    assert len(calls) == 2
    assert os.listdir(tmp_path) == []


def test_a_cancelled_run_resumes_from_its_checkpoint(small_set, tmp_path):
    def stop_halfway(done, total):
        if done >= total // 2:
            raise KeyboardInterrupt

    keywords = {"backend": "cpu", "checkpoint": tmp_path / "state.h5"}
    with pytest.raises(KeyboardInterrupt):
        recfourier.reconstruct(small_set.xmd, progress=stop_halfway, **keywords)
    resumed = recfourier.reconstruct(small_set.xmd, **keywords)
    assert "resuming" in resumed.notices[-1]
    assert np.allclose(resumed.map, recfourier.reconstruct(small_set.xmd, backend="cpu").map, atol=1e-4)


def test_the_gil_is_released(small_set):
    results = []
    worker = threading.Thread(target=lambda: results.append(recfourier.reconstruct(small_set.xmd, backend="cpu")))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now this thread runs only when the worker gives way of its own accord.
    try:
        worker.start()
        assert recfourier._calls._calls.running
        assert not results
    finally:
        sys.setswitchinterval(interval)
        worker.join()
    assert results


@pytest.mark.allow("symmetry")
def test_ctrl_c_stops_a_run_that_has_no_callback(python, long_table, tmp_path):
    code = """
        import os, signal, sys, threading, recfourier
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            recfourier.reconstruct(sys.argv[1], sym="c97", backend="cpu", output="m.mrc")
        except KeyboardInterrupt:
            print("stopped")
    """
    assert python(code, long_table).stdout == "stopped\n"
    assert os.listdir(tmp_path) == []


def test_a_process_can_fork_after_a_run(python, small_set):
    code = """
        import multiprocessing, sys, recfourier
        def total(_):
            return recfourier.reconstruct(sys.argv[1], backend="cpu", thr=3).map.sum()
        first = total(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(total, range(2)) == [first, first]
    """
    python(code, small_set.xmd)


def test_an_uncaught_exception_ends_cleanly_with_work_under_way(python, fast_backend):
    code = """
        import ctypes, sys, threading, numpy as np, recfourier
        images, angles = np.random.default_rng(1).random((64, 16, 16), "f4"), np.full((64, 3), 40)
        def make():
            reconstructor = recfourier.Reconstructor(16, backend=sys.argv[1])
            reconstructor.insert(images, angles)
            return reconstructor
        def work_for_ever():
            reconstructor = make()
            while True:
                started.set()
                reconstructor.insert(images, angles)
                reconstructor.finish()
        started = threading.Event()
        threading.Thread(target=work_for_ever, daemon=True).start()
        started.wait()
        alive = make()
        result = alive.finish(on_device=sys.argv[1] == "gpu")
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([result, make()]))  # As a leak in another library would.
        raise KeyError("the last line")
    """
    lines = python(code, fast_backend, status=1).stderr.splitlines()
    assert lines[0] == "Traceback (most recent call last):"
    assert lines[-1] == "KeyError: 'the last line'"


@with_and_without_a_gpu
def test_importing_does_not_even_look_for_the_driver(python, machine):
    code = """
        import sys, recfourier
        assert "libcuda.so" not in open("/proc/self/maps").read()
        print("imported", file=sys.stderr, flush=True)
        print(recfourier.devices())
    """
    done = python(code, env={"LD_DEBUG": "libs"})
    before, after = done.stderr.split("imported\n")
    assert "libcuda.so" not in before
    assert "libcuda.so" in after or "without CUDA" in done.stdout


@with_and_without_a_gpu
def test_devices_is_the_command_lines(run, machine):
    done, devices = run("devices", status=None), recfourier.devices()
    assert f"{devices}\n" == done.stdout
    assert bool(devices) == (done.returncode == 0) == (devices.problem is None)
    for gpu in devices.gpus:
        assert (
            "GPU {}: {}, compute capability {}.{}".format(gpu.index, gpu.name, *gpu.compute_capability) in done.stdout
        )


def test_a_driver_that_is_too_old_gives_an_exception(python, run, tmp_path):
    if "without CUDA" in str(recfourier.devices()) or not shutil.which("cc"):
        pytest.skip("it needs a build with CUDA, and a C compiler")
    (tmp_path / "old.c").write_text("int cuDriverGetVersion(int* version) { *version = 11040; return 0; }")
    subprocess.run(["cc", "-shared", "-fPIC", "old.c", "-o", "libcuda.so.1"], cwd=tmp_path, check=True)
    env = {"LD_LIBRARY_PATH": os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")])}
    code = "import recfourier; print(recfourier.devices()); recfourier.Reconstructor(16, backend='gpu')"
    done = python(code, status=1, env=env)
    assert done.stdout == run("devices", status=1, env=env).stdout
    assert "recfourier.Error: no usable GPU: the NVIDIA driver supports CUDA 11.4, which is older" in done.stderr


def test_the_module_exports_one_symbol():
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", recfourier._native.__file__], text=True)
    assert [line.split()[-1] for line in listing.splitlines()] == ["PyInit__native"]


def test_the_versions_agree(run):
    assert run("--version").stdout.split()[-1] == recfourier.__version__


def test_the_stubs_match_the_module(python):
    pytest.importorskip("mypy")
    code = "import sys, mypy.stubtest; sys.exit(mypy.stubtest.main())"
    assert "Success" in python(code, "recfourier", env={"MYPYPATH": str(Path(recfourier.__file__).parents[1])}).stdout


def test_the_stubs_name_the_modules_parameters():
    """stubtest cannot read nanobind's signatures."""
    stub = ast.parse(Path(recfourier.__file__).with_name("_native.pyi").read_text("utf-8"))
    classes = [node for node in stub.body if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
    checked = 0
    for owner, function in [(node, member) for node in classes for member in node.body]:
        method = getattr(getattr(recfourier._native, owner.name), function.name)
        for signature, *_ in getattr(method, "__nb_signature__", ()):
            assert re.findall(r"(\w+): ", signature) == [each.arg for each in function.args.args[1:]], signature
            checked += 1
    assert checked > 10
