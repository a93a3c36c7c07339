"""A run that fails or is stopped says why, leaves nothing behind, and keeps what was there."""

import contextlib
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import phantom

EVERY_OUTPUT = ["-o", "m.mrc", "--half_maps", "--report", "m.html", "--timings", "m.json", "--save_sums", "sums.h5"]


@pytest.fixture
def data(tmp_path):
    """A set in the working directory, beside the outputs of an earlier run."""
    for name in ["m.mrc", "m_half1.mrc", "m.html"]:
        (tmp_path / name).write_text("earlier")
    return phantom.make_set(tmp_path, box=16, count=40)


@contextlib.contextmanager
def unchanged(folder, but=None):
    def contents():
        return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir() if path != but}

    before = contents()
    yield
    assert contents() == before


@contextlib.contextmanager
def long_run(program, data, **keywords):
    """A process that has passed its checks, and has minutes of work ahead."""
    words = ["-i", data.star, *EVERY_OUTPUT, "--backend", "reference", "--sym", "c99", "--bufferSize", "1"]
    blocks = data.star_blocks()
    blocks["particles"] = {label: np.tile(np.broadcast_to(v, 40), 50) for label, v in blocks["particles"].items()}
    phantom.write_star(data.star, blocks)
    folder = data.star.parent
    with (
        unchanged(folder, but=data.stack),
        subprocess.Popen([program, *words], cwd=folder, stderr=subprocess.PIPE, text=True, **keywords) as process,
    ):
        try:
            assert any(line.startswith("Backend") for line in process.stderr)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("option", [[], ["--cross_check"]])
def test_a_bad_pixel_is_traced_to_its_file_row_and_image(run, data, tmp_path, backend, value, option):
    data.images[6, 3, 4] = value
    phantom.write_mrc(data.stack, data.images, data.pixel)
    phantom.write_xmd(data.xmd, {label: np.flip(values) for label, values in data.xmd_columns().items()})
    with unchanged(tmp_path):
        message = run("-i", data.xmd, *EVERY_OUTPUT, "--backend", backend, *option, status=1).stderr.splitlines()[-1]
    for part in ["image 7 ", "set.mrcs", "set.xmd", "row 34", "NaN or infinity"]:
        assert part in message


def test_a_bad_image_of_weight_zero_is_not_read(reconstruct, data):
    data.images[0] = np.nan
    phantom.write_mrc(data.stack, data.images, data.pixel)
    phantom.write_xmd(data.xmd, data.xmd_columns() | {"weight": np.arange(40) / 40})
    assert np.isfinite(reconstruct(data.xmd, "--weight")).all()


@pytest.mark.parametrize(
    "words",
    [
        "-o set.mrcs:mrc",
        "-o link.mrc",
        "-o hard.mrc",
        "-o h.mrc --half_maps",
        "--report set.xmd",
        "--timings ./set.xmd",
        "--save_sums set.mrcs",
        "--checkpoint set.mrcs",
        "--sym two.sym --timings two.sym",
        "-o m.h5 --save_sums m.h5",
        "--report twice --timings twice",
        "-o r_1_recons.vol --prepare_fsc r",
        "-o absent/deeper/m.mrc",
        "--report absent/deeper/m.html",
        "--prepare_fsc absent/deeper/r",
        "-o folder.mrc",
    ],
)
def test_an_output_that_clashes_or_cannot_be_written_stops_the_run_before_it_starts(run, data, tmp_path, words):
    (tmp_path / "link.mrc").symlink_to(data.stack)
    (tmp_path / "h_half2.mrc").symlink_to(data.xmd)
    os.link(data.stack, tmp_path / "hard.mrc")
    (tmp_path / "two.sym").write_text("rot_axis 2 0 0 1\n")
    (tmp_path / "folder.mrc").mkdir()
    with unchanged(tmp_path):
        done = run("-i", data.xmd, *words.split(), status=1)
    assert done.stderr.startswith("reconstruct-fourier: error:")


@pytest.mark.parametrize(("column", "others", "options"), [("enabled", -1, []), ("ref", 2, ["--class", 1])])
def test_no_output_replaces_a_stack_of_rows_that_are_left_out(run, data, tmp_path, column, others, options):
    phantom.write_mrc(tmp_path / "other.mrc", data.images[:2], data.pixel)
    columns = data.xmd_columns() | {column: [others] * 2 + [1] * 38}
    columns["image"][:2] = ["1@other.mrc:mrcs", "2@other.mrc:mrcs"]
    phantom.write_xmd(data.xmd, columns)
    with unchanged(tmp_path):
        assert "would overwrite the input" in run("-i", data.xmd, *options, "-o", "other.mrc", status=1).stderr


def test_a_missing_table_is_named(run, tmp_path):
    with unchanged(tmp_path):
        assert "absent.star" in run("-i", "absent.star", status=1).stderr


# At 20,000 bytes the maps fit, and only the later files fail.
@pytest.mark.parametrize("limit_bytes", [8_000, 20_000])
def test_a_write_that_fails_keeps_every_earlier_output(run, data, tmp_path, limit_bytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))

    for outputs in (EVERY_OUTPUT, ["-o", "m.h5", "--half_maps", "--save_sums", "sums.h5"]):
        with unchanged(tmp_path):
            assert "file size limit" in run("-i", data.xmd, *outputs, preexec_fn=limit, status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_run_cleanly(program, data, number):
    with long_run(program, data, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.send_signal(number)
        assert process.wait(timeout=60) == -number
        assert "no output was written" in process.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_that_the_parent_ignores_stays_ignored(program, data, number):
    with long_run(program, data, preexec_fn=lambda: signal.signal(number, signal.SIG_IGN)) as process:
        process.send_signal(number)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=0.3)
        status = Path(f"/proc/{process.pid}/status").read_text()
        assert int(re.search(r"SigIgn:\s*(\w+)", status)[1], 16) >> (number - 1) & 1
        process.terminate()
        assert process.wait(timeout=60) == -signal.SIGTERM


def test_a_stack_cut_short_during_the_run(program, data):
    with long_run(program, data) as process:
        os.truncate(data.stack, 1024)
        assert process.wait(timeout=60) == 1
        assert "set.mrcs" in process.stderr.read()


def test_closed_or_broken_streams_do_not_harm_the_map(program, reconstruct, data, tmp_path):
    expected = reconstruct(data.xmd)
    command = [program, "-i", data.xmd, "--half_maps", "-o"]
    subprocess.run([*command, "closed.mrc"], cwd=tmp_path, preexec_fn=lambda: os.closerange(0, 3), check=True)
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run([*command, "broken.mrc"], cwd=tmp_path, stdout=writing, stderr=writing, check=True)
    os.close(writing)
    for name in ["closed.mrc", "broken.mrc"]:
        assert phantom.difference(phantom.read_map(tmp_path / name), expected) < 1e-4


def test_a_plan_that_cannot_be_printed_is_a_failure(program, data, tmp_path):
    with open("/dev/full", "w") as full:
        done = subprocess.run([program, "inspect", data.xmd], cwd=tmp_path, stdout=full, check=False)
    assert done.returncode == 1


@pytest.mark.parametrize("words", ["--backend gpu", "--device 0"])
def test_a_gpu_that_was_asked_for_is_not_replaced_by_the_cpu(run, data, tmp_path, words):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    cause = run("devices", env=hidden, status=1).stdout.splitlines()[0].split(": ", 1)[1]
    with unchanged(tmp_path):
        assert cause in run("-i", data.xmd, *words.split(), env=hidden, status=1).stderr
    assert f"using the CPU, since no GPU is usable: {cause}\n" in run("-i", data.xmd, env=hidden).stderr
