"""Writers for the input formats that phantom.py lacks, made from the formats' descriptions and not from the product."""

import json
import struct
from pathlib import Path

import numpy as np

import phantom


def write_mrc(path, images, *, mode=2, order="<", pixel=0.0, extended=0, space_group=0, axes=(1, 2, 3)):
    """A header as bare as some programs leave it: no MAP tag, machine stamp or statistics."""
    count, height, width = images.shape
    words = np.zeros(256, order + "i4")
    words[0:4] = width, height, count, mode
    words[7:10] = width, height, count
    words.view(order + "f4")[10:13] = pixel * words[7:10]
    words[16:19] = axes
    words[22:24] = space_group, extended
    pixels = images.astype(np.dtype(phantom.MRC_TYPES[mode]).newbyteorder(order))
    Path(path).write_bytes(words.tobytes() + b"\xff" * extended + pixels.tobytes())


def write_spider(path, images, order="<"):
    """A stack, or a single image if `images` has two axes."""
    height, width = images.shape[-2:]
    records = -(-256 // width)
    header = np.zeros(records * width, order + "f4")
    header[[0, 1, 2, 4, 11, 12]] = 1, height, records + height, 1, width, records
    header[[21, 22]] = 4 * records * width, 4 * width
    if images.ndim == 3:
        header[[23, 25]] = 2, len(images)
    parts = [header.tobytes() + image.astype(order + "f4").tobytes() for image in images.reshape(-1, height, width)]
    Path(path).write_bytes((header.tobytes() if images.ndim == 3 else b"") + b"".join(parts))


def write_imagic(header_path, pixel_path, images, kind="REAL", order="<"):
    records = np.zeros((len(images), 256), order + "i4")
    records[:, 0] = np.arange(len(images)) + 1
    records[0, 1] = len(images) - 1
    records[:, 12:14] = images.shape[1:]
    records[:, 14] = np.frombuffer(kind.encode(), order + "i4")[0]
    Path(header_path).write_bytes(records.tobytes())
    Path(pixel_path).write_bytes(images.astype(order + {"REAL": "f4", "INTG": "i2", "PACK": "u1"}[kind]).tobytes())


def rotation_vectors(angles_deg):
    """cryoSPARC's poses: each Euler matrix is the transpose of the rotation about its vector."""
    rotations = np.swapaxes(phantom.euler_matrix(angles_deg), 1, 2)
    twice_sine = (rotations - np.swapaxes(rotations, 1, 2))[:, [2, 0, 1], [1, 2, 0]]
    length = np.linalg.norm(twice_sine, axis=1)
    return twice_sine * (np.arctan2(length, np.trace(rotations, axis1=1, axis2=2) - 1) / length)[:, None]


def angles_of(matrices):
    """The inverse of phantom.euler_matrix, away from tilt 0 and 180."""
    rot = np.arctan2(matrices[:, 2, 1], matrices[:, 2, 0])
    psi = np.arctan2(matrices[:, 1, 2], -matrices[:, 0, 2])
    return np.degrees(np.column_stack([rot, np.arccos(matrices[:, 2, 2]), psi]))


def cs_fields(data, aligned_pixel=None):
    """A phantom.DataSet as cryoSPARC's fields, a row for each image. Its uids differ only beyond a double's digits."""
    count, box = data.images.shape[:2]
    aligned_pixel = aligned_pixel or data.pixel
    reals = {
        "blob/psize_A": np.full(count, data.pixel),
        "blob/sign": np.full(count, -1),
        "alignments3D/pose": rotation_vectors(data.angles),
        "alignments3D/shift": data.shifts * data.pixel / aligned_pixel,
        "alignments3D/psize_A": np.full(count, aligned_pixel),
        "alignments3D/weight": np.zeros(count),
    }
    if data.defocus is not None:
        u, v, angle = data.defocus.T
        reals |= {"ctf/df1_A": u, "ctf/df2_A": v, "ctf/df_angle_rad": np.radians(angle)}
        reals["ctf/accel_kv"] = np.full(count, phantom.VOLTAGE_KV)
        reals["ctf/cs_mm"] = np.full(count, phantom.CS_MM)
        reals["ctf/amp_contrast"] = np.full(count, phantom.AMPLITUDE_CONTRAST)
    return {
        "uid": np.arange(count, dtype="<u8") + np.uint64(2**63),
        "blob/path": np.full(count, data.stack.name.encode()),
        "blob/idx": np.arange(count, dtype="<u4"),
        "blob/shape": np.full((count, 2), box, "<u4"),
        "alignments3D/split": np.arange(count, dtype="<u4") % 2,
    } | {name: values.astype("<f4") for name, values in reals.items()}


def write_cs(path, fields):
    """The .npy container."""
    types = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    records = np.zeros(len(fields["uid"]), types)
    for name, values in fields.items():
        records[name] = values
    with Path(path).open("wb") as file:
        np.save(file, records)
    return Path(path)


def _lz4_literals(raw):
    """An LZ4 block with no matches."""
    rest = len(raw) - 15
    return (bytes([len(raw) << 4]) if rest < 0 else b"\xf0" + b"\xff" * (rest // 255) + bytes([rest % 255])) + raw


def write_csdat(path, fields):
    """The container of compressed columns, where a string is an offset into the bytes at the end."""
    strings, types, columns = b"\0", [], []
    for name, values in fields.items():
        raw, kind = values.tobytes(), values.dtype.str
        if values.dtype.kind == "S":
            distinct, which = np.unique(values, return_inverse=True)
            offsets = np.cumsum([len(strings), *(len(text) + 1 for text in distinct)])
            strings += b"".join(text + b"\0" for text in distinct)
            raw, kind = offsets[which].astype("<u8").tobytes(), "|O"
        types.append([name, kind, values.shape[1:]] if values.ndim > 1 else [name, kind])
        columns.append(raw if name == "uid" else _lz4_literals(raw))
    compressed = [name for name in fields if name != "uid"]
    header = {"length": len(fields["uid"]), "dtype": types, "compression": "lz4", "compressed_fields": compressed}
    parts = (struct.pack("<I", len(part)) + part for part in [json.dumps(header).encode(), *columns])
    Path(path).write_bytes(b"\x95CSDAT" + b"".join(parts) + strings)
    return Path(path)
