"""The ranking of micrographs, the warning on a stack, and the report."""

import re

import numpy as np

import phantom
from audit.sets import BOX, COUNT, PIXEL, column, verdicts
from trial_faults import remarks


def test_each_fault_gets_its_name(run, tmp_path):
    box, rng = 64, np.random.default_rng(3)
    specimen = phantom.Gaussians.random(rng, 0.25 * box, 150, (0.8, 1.0))
    data = phantom.make_set(tmp_path, box=box, count=1000, pixel=1.2, with_ctf=True, gaussians=specimen)
    micrograph = np.arange(1000) // 50
    per_angstrom = np.hypot(np.fft.rfftfreq(box, 1.2), np.fft.fftfreq(box, 1.2)[:, None])
    signal, noise = np.fft.rfft2([data.images, rng.normal(0, 2 * data.images.std(), data.images.shape)])
    signal[micrograph == 3] *= 0.4
    signal[micrograph == 7] *= np.exp(-120 * per_angstrom**2 / 4)
    noise[micrograph == 11] *= 1 + np.exp(-(((per_angstrom - 1 / 3.7) / 0.01) ** 2))
    phantom.write_mrc(data.stack, np.fft.irfft2(signal + noise), 1.2)
    blocks = data.star_blocks()
    blocks["particles"]["rlnMicrographName"] = [f"<i>{m}" for m in micrograph]
    done = run("-i", phantom.write_star(data.star, blocks), "-o", "map.mrc", "--audit", "--report", "map.html")

    table = tmp_path / "map_micrographs.star"
    assert verdicts(table) == {"<i>3": "weak", "<i>7": "blurred", "<i>11": "ice"}
    names = phantom.read_star(table)["micrographs"]["rlnMicrographName"]
    assert names[:3] == ["<i>3", "<i>7", "<i>11"]
    assert abs(column(table, "rfScale", "micrographs")[0] - 0.4) < 0.06
    assert abs(column(table, "rfIceRingResolution", "micrographs")[2] - 3.7) < 0.15
    assert "Poor micrographs: 3 of 20: <i>3 (weak), <i>7 (blurred), <i>11 (ice)" in done.stdout

    page = (tmp_path / "map.html").read_text()
    assert "<i>3" not in page
    assert page.index("&#60;i&#62;3<") < page.index("&#60;i&#62;7<")
    assert 'aria-label="Scales of the particles"' in page
    shown = np.array(re.findall(r'alt="Image (?:of scale) (\S+)"', page), float)
    assert len(shown) == page.count('alt="Its projection"') == 12
    assert shown[:6].max() < 0.5 < 1 < shown[6:].min()


def test_a_stack_in_another_order_gets_a_warning(run, dirty, tmp_path):
    images = (dirty.signal + dirty.noise).reshape(20, -1, BOX, BOX)
    images[4] = np.roll(images[4], 1, axis=0) - images[4].mean(0)
    stacks = [phantom.write_mrc(tmp_path / f"stack{m}.mrcs", each, PIXEL) for m, each in enumerate(images)]
    blocks = dirty.blocks()
    blocks["particles"]["rlnImageName"] = [f"{i % 60 + 1}@{stacks[i // 60].name}" for i in range(COUNT)]
    done = run("-i", phantom.write_star(tmp_path / "set.star", blocks), "-o", "map.mrc", "--audit")
    (warning,) = remarks(done.stderr, "Warning")
    assert re.search(r"the images of 1 stack do not fit their rows: \S*stack4.mrcs", warning)
