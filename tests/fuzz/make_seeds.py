"""Writes the fuzzers' first inputs, and the files that their tables name, into the working directory."""

from pathlib import Path

import numpy as np

import input_files
import phantom

files, tables, headers = (Path(name) for name in ("files", "table", "header"))
for folder in (files, tables, headers):
    folder.mkdir(exist_ok=True)
data = phantom.make_set(files, "a", box=12, count=3, with_ctf=True)
phantom.write_mrc(files / "b.mrcs", np.zeros((1, 7, 7)), 2.5)
(files / "a.ctfparam").write_text("data_\n_ctfDefocusU 9000\n_ctfVoltage 300\n_ctfSamplingRate 2\n")
for name in ("a.mtf", "b.mtf"):
    phantom.write_star(files / name, {"mtf": {"rlnResolutionInversePixel": [0, 0.5], "rlnMtfValue": [1, 0.3]}})

scratch = files / "scratch"
extras = {"flip": [0, 1, 0], "scale": 1.1, "weight": 2, "ref3d": [1, 2, 1], "ctfVPPphaseshift": 1, "ctfEnvR0": 0.1}
models = {"image": ["1@a.mrcs:mrcs", "'b.mrcs'"], "rot": 1, "tilt": "20,5", "ctfModel": "a.ctfparam"}
star = data.star_blocks()
star["optics"] |= {"rlnOpticsGroup": [1, 2], "rlnMtfFileName": ["a.mtf", "b.mtf"], "rlnOddZernike": "[1,2]"}
star["optics"] |= {"rlnMicrographOriginalPixelSize": 1, "rlnMagMat01": 0.01, "rlnBeamTiltX": 1}
star["particles"] |= {"rlnOpticsGroup": [1, 2, 1], "rlnPhaseShift": 10, "rlnClassNumber": 1, "rlnCtfBfactor": 5}
fields = input_files.cs_fields(data)
classes = {name.replace("3D/", "3D_multi/"): values for name, values in fields.items()}
classes["alignments3D_multi/class_posterior"] = np.ones((3, 2), "<f4")
classes["ctf/tilt_A"] = np.ones((3, 2), "<f4")
input_files.write_cs(files / "passthrough.cs", fields)
texts = [
    phantom.write_xmd(scratch, data.xmd_columns() | extras, "particles").read_bytes(),
    phantom.write_xmd(scratch, models).read_text().encode("utf-16"),
    phantom.write_xmd(scratch, models).read_bytes(),
    phantom.write_star(scratch, star).read_bytes(),
    b" ; Headerinfo columns: rot (1), tilt (2), psi (3)\n ; 1@a.mrcs\n 1 3 10 20 30\n",
    b"data_p\n_image b.mrcs\n_angleRot 1\n_angleTilt 50\n",
    input_files.write_cs(scratch, fields).read_bytes(),
    input_files.write_cs(scratch, classes).read_bytes(),
    input_files.write_csdat(scratch, fields).read_bytes(),
]
for number, text in enumerate(texts):
    for options in (0, 13, 35):
        (tables / f"seed{number}_{options}").write_bytes(bytes([options]) + text)

for order in "<>":
    input_files.write_mrc(headers / f"mrc{ord(order)}", data.images, order=order, pixel=2, space_group=401)
    input_files.write_spider(headers / f"spider{ord(order)}", data.images, order)
    input_files.write_imagic(headers / f"imagic{ord(order)}", scratch, data.images, order=order)
