"""The page of --report."""

import base64
import json
import os
import re
import struct
import zlib
from html.parser import HTMLParser

import numpy as np
import pytest

import phantom


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text, self.open_tags = [], "", []
        self.feed(path.read_text("utf-8"))
        assert not self.open_tags

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag not in ("meta", "img"):
            self.open_tags.append(tag)

    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag

    def handle_data(self, data):
        self.text += data + " "

    def all(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


def decode_png(uri):
    """An unfiltered 8-bit grey picture, with its lowest row first."""
    content = base64.b64decode(uri.removeprefix("data:image/png;base64,"), validate=True)
    assert content[:8] == b"\x89PNG\r\n\x1a\n"
    chunks, at = {}, 8
    while at < len(content):
        (length,) = struct.unpack_from(">I", content, at)
        body = content[at + 4 : at + 8 + length]
        assert struct.unpack_from(">I", content, at + 8 + length) == (zlib.crc32(body),)
        chunks[body[:4]] = body[4:]
        at += 12 + length
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    return np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, width + 1)[::-1, 1:]


def test_page_shows_the_map_that_was_written(run, tmp_path):
    data = phantom.make_set(tmp_path, box=25, with_ctf=True, snr=0.3)
    done = run("-i", data.star, "-o", "map.mrc", "--half_maps", "--refine", 3, "--report", "report.html")
    page, volume = Page(tmp_path / "report.html"), phantom.read_map(tmp_path / "map.mrc")

    expected = [volume.take(12, axis) for axis in range(3)] + [volume.sum(axis) for axis in range(3)]
    for image, plane in zip(page.all("img"), expected, strict=True):
        assert np.corrcoef(decode_png(image["src"]).ravel(), plane.ravel())[0, 1] > 0.999

    (curve,) = page.all("polyline")
    heights = [-float(point.split(",")[1]) for point in curve["points"].split()]
    fsc = phantom.fsc(*(phantom.read_map(tmp_path / f"map_half{half}.mrc") for half in (1, 2)))
    assert np.corrcoef(heights, fsc[1:])[0, 1] > 0.9999

    resolution = page.text.split("Resolution at FSC 0.143")[1].split()[0]
    assert resolution in done.stdout
    # The notice is the one about CTFs that no option applies.
    for words in ("Distribution of views", "Particles 200", "--refine 3", "Notices", "--ctf", "Timings", "map.mrc"):
        assert words in page.text


def test_views_land_in_their_cell(run, tmp_path):
    data = phantom.make_set(tmp_path, box=12, count=10, gaussians=phantom.Gaussians.random(np.random.default_rng(1), 2))
    # The same direction as rot 95, tilt 63.
    table = phantom.write_xmd(tmp_path / "one.xmd", data.xmd_columns() | {"angleRot": 275, "angleTilt": -63})
    run("-i", table, "-o", "map.mrc", "--report", "report.html")
    page = Page(tmp_path / "report.html")
    fills = np.array([path["fill"] for path in page.all("path") if "fill" in path][: 18 * 36]).reshape(18, 36)
    assert np.argwhere(fills != fills[0, 0]).tolist() == [[int(9 * (1 - np.cos(np.radians(63)))), (95 + 180) // 10]]
    assert "Add --half_maps" in page.text


@pytest.mark.parametrize("name", ["<script>alert(1)<", "<img src=x onerror=alert(1)>", "a\"b'c&amp; {0} é"])
def test_file_names_stay_text_and_nothing_is_fetched(run, small_set, name, tmp_path):
    table = phantom.write_star(tmp_path / f"{name}.star", small_set.star_blocks())
    run("-i", table.name, "--datadir", small_set.stack.parent, "-o", f"{name}.mrc", "--report", "report.html")
    page = Page(tmp_path / "report.html")
    assert f"{name}.star" in page.text
    assert f"{name}.mrc" in page.text
    assert not page.all("script") + page.all("link")
    assert [image["src"][:5] for image in page.all("img")] == ["data:"] * 6


def test_every_class_has_a_section(run, small_set, tmp_path):
    blocks = small_set.star_blocks()
    blocks["particles"]["rlnClassNumber"] = np.repeat([1, 4], [120, 80])
    table = phantom.write_star(tmp_path / "classes.star", blocks)
    options = ["--datadir", small_set.stack.parent, "--class", "all", "--half_maps"]
    run("-i", table, "-o", "map.mrc", *options, "--report", "report.html")
    page = Page(tmp_path / "report.html")
    assert (len(page.all("img")), len(page.all("polyline"))) == (24, 2)
    for words in ("Class 1 120", "Class 4 80", "map_class004.mrc"):
        assert words in page.text
    assert [link["href"] for link in page.all("a")] == [f"#{s['id']}" for s in page.all("section") if "id" in s]


def test_classes_side_by_side_share_one_grey_scale(run, small_set, tmp_path):
    phantom.write_mrc(tmp_path / "set.mrcs", small_set.images * np.repeat([1, 0.6], 100)[:, None, None])
    blocks = small_set.star_blocks()
    blocks["particles"]["rlnClassNumber"] = np.repeat([1, 2], 100)
    table = phantom.write_star(tmp_path / "classes.star", blocks)
    run("-i", table, "-o", "map.mrc", "--class", "all", "--report", "report.html")
    maps = [phantom.read_map(tmp_path / f"map_class00{number}.mrc") for number in (1, 2)]
    for kind, view in [("central slices", lambda volume, axis: volume.take(12, axis)), ("projections", np.sum)]:
        images = [image for image in Page(tmp_path / "report.html").all("img") if f", {kind}:" in image["alt"]]
        greys = np.ravel([decode_png(image["src"]) for image in images])
        assert np.corrcoef(greys, np.ravel([view(volume, axis) for volume in maps for axis in range(3)]))[0, 1] > 0.999


def test_page_is_utf8_whatever_bytes_a_name_holds(run, small_set, tmp_path):
    name = os.fsdecode(b"caf\xe9.\xc2\x9b\xed\xa0\x80\xc3\xa9.star")
    phantom.write_star(tmp_path / name, small_set.star_blocks())
    run("-i", name, "--datadir", small_set.stack.parent, "-o", "map.mrc", "--report", "report.html", "-v", 0)
    assert "caf\ufffd." + "\ufffd" * 4 + "é.star" in Page(tmp_path / "report.html").text


def test_a_validation_opens_the_page_and_fills_it(run, tmp_path):
    data = phantom.make_set(tmp_path, box=32, count=600, pixel=2, snr=0.3, preferred=0.95)
    words = ["--local_resolution", 12, "--reslog", "--b_factor", -70, "--report", "report.html"]
    run("-i", data.star, "-o", "map.mrc", *words)
    page, figures = Page(tmp_path / "report.html"), json.loads((tmp_path / "map_validation.json").read_text())
    in_order = ["anisotropic", f"0.143 {figures['resolution_angstrom']:.2f} Å", "B factor -70 Å²", "Corrected"]
    in_order += ["Guinier plot", "Resolution by direction", "Distribution of views", "Sharpened map"]
    in_order += ["Local resolution", "reuse the poses", "Central slices"]
    places = [page.text.index(words) for words in in_order]
    assert places == sorted(places)

    sharp, mask = (phantom.read_map(tmp_path / f"map_{name}.mrc") for name in ("sharp", "mask"))
    pictures = [image["src"] for image in page.all("img") if image["alt"].startswith("Sharpened")]
    outlines = [path["d"] for path in page.all("path") if set(path) == {"d"}]
    for axis, (picture, outline) in enumerate(zip(pictures, outlines, strict=True)):
        assert np.corrcoef(decode_png(picture).ravel(), sharp.take(16, axis).ravel())[0, 1] > 0.99
        x, down = np.array(re.findall(r"([\d.]+) ([\d.]+)", outline), float).T.astype(int)
        assert mask.take(16, axis)[31 - down, x] == pytest.approx(0.5, abs=0.2)
    assert len([image for image in page.all("img") if image["alt"].startswith("Local resolution")]) == 3
