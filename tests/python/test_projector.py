"""project() and Projector on the host. test_device_arrays.py has the GPU's arrays."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import phantom

recfourier = pytest.importorskip("recfourier")
pytestmark = pytest.mark.filterwarnings("ignore::recfourier.Notice")

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "projection.md").read_text("utf-8")


def test_it_gives_the_exact_images_and_those_of_the_command(small_ctf_set, microscope, backend, tmp_path):
    data = small_ctf_set
    images = recfourier.Projector(data.truth, backend=backend, **microscope).project(
        data.angles, data.shifts, data.defocus
    )
    assert images.dtype == np.float32
    assert phantom.difference(images, data.images) < 0.005
    counts = []
    written = recfourier.project(
        data.truth_file, data.star, tmp_path / "out", backend=backend, progress=lambda *given: counts.append(given)
    )
    assert written == [tmp_path / "out.mrcs", tmp_path / "out.star"]
    assert counts[-1] == (200, 200)
    assert phantom.difference(phantom.read_map(written[0]), images) < 1e-5


def test_matrices_another_map_and_an_array_to_fill(small_set):
    projector = recfourier.Projector(np.zeros((24, 24, 24), int))
    assert not projector.project(small_set.angles).any()
    projector.set_map(np.asfortranarray(small_set.truth))
    out = np.full((200, 24, 24), np.nan, np.float32)
    assert projector.project(phantom.euler_matrix(small_set.angles), small_set.shifts, out=out) is out
    assert phantom.difference(out, small_set.images) < 0.005
    assert projector.project(np.zeros((0, 3))).shape == (0, 24, 24)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(projector.project, [small_set.angles] * 6)
    assert all(np.array_equal(first, other) for other in others)


def test_what_is_refused(small_ctf_set, microscope, tmp_path):
    truth, angles, ctf = small_ctf_set.truth, small_ctf_set.angles, small_ctf_set.defocus
    plain, with_ctf = recfourier.Projector(truth), recfourier.Projector(truth, **microscope)
    out = np.zeros((200, 24, 24), np.float32)
    files = small_ctf_set.truth_file, small_ctf_set.star, tmp_path / "out"
    for said, call in [
        ("box, box, box", lambda: recfourier.Projector(truth[1:])),
        ("NaN", lambda: recfourier.Projector(truth * np.nan)),
        ("does not take sym", lambda: recfourier.Projector(truth, sym="c2")),
        ("needs sampling", lambda: recfourier.Projector(truth, **microscope | {"sampling": None})),
        ("map must have the shape", lambda: plain.set_map(truth[1:, 1:, 1:])),
        ("ctf is given", lambda: plain.project(angles, ctf=ctf)),
        ("needs the ctf", lambda: with_ctf.project(angles)),
        ("defocus", lambda: with_ctf.project(angles, ctf=ctf / 1e4)),
        ("angles must have the shape", lambda: plain.project([0, 0, 0])),
        ("out must have the shape", lambda: plain.project(angles, out=out[1:])),
        ("C-contiguous", lambda: plain.project(angles, out=out[:, ::-1])),
        ("float32", lambda: plain.project(angles, out=out.astype(float))),
        ("written in place", lambda: plain.project(angles, out=np.broadcast_to(out, out.shape))),
        ("written in place", lambda: plain.project(angles, out=out.tolist())),
        ("own progress callback", lambda: plain.project(angles, progress=lambda *_: plain.set_map(truth))),
        ("pickled", lambda: pickle.dumps(plain)),
        ("does not take --sym", lambda: recfourier.project(*files, sym="c2")),
        ("--noise", lambda: recfourier.project(*files, noise=np.nan)),
    ]:
        with pytest.raises((recfourier.Error, TypeError), match=said):
            call()
    assert phantom.difference(with_ctf.project(angles, small_ctf_set.shifts, ctf), small_ctf_set.images) < 0.005
    assert not list(tmp_path.iterdir())


def test_a_cancelled_run_leaves_no_file(small_set, tmp_path):
    def cancel(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        recfourier.project(small_set.truth_file, small_set.star, tmp_path / "out", backend="reference", progress=cancel)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_the_manuals_iterative_method_gains(python, library):
    pytest.importorskip(library)
    (code,) = [code for code in re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL) if "cupy" in code]
    if library == "numpy":
        code = code.replace("import cupy", "import numpy").replace("on_device=True", "")
    errors = [float(line) for line in python(code).stdout.split()]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.8 * errors[0]
