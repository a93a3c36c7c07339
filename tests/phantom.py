"""Test data with a known answer: sums of Gaussians, their exact projections, and the files that hold them.

It shares no code with the product, so it can judge it. Arrays are indexed [z, y, x] or [image, y, x],
and index j has the coordinate j - box // 2.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

VOLTAGE_KV = 300.0
CS_MM = 2.7
AMPLITUDE_CONTRAST = 0.1


def euler_matrix(angles_deg):
    """For rows of (rot, tilt, psi), the matrices A such that the point r projects to (A r)[:2]."""
    angles = np.radians(np.asarray(angles_deg, float))
    cr, ct, cp = np.moveaxis(np.cos(angles), -1, 0)
    sr, st, sp = np.moveaxis(np.sin(angles), -1, 0)
    rows = [
        [cp * ct * cr - sp * sr, cp * ct * sr + sp * cr, -cp * st],
        [-sp * ct * cr - cp * sr, -sp * ct * sr + cp * cr, sp * st],
        [st * cr, st * sr, ct],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def turn_about_z(angle_deg):
    """The matrix that turns points anticlockwise."""
    return euler_matrix([-angle_deg, 0, 0])


def point_group(name):
    """The rotations of cN, or of dN with its two-fold axis on x."""
    fold = int(name[1:])
    turns = [turn_about_z(360 * step / fold) for step in range(fold)]
    return {"c": turns, "d": turns + [np.diag([1, -1, -1]) @ turn for turn in turns]}[name[0]]


def random_angles(rng, count, preferred=0.0):
    """Uniform views, except for the fraction `preferred`, which lie within 15 degrees of +z."""
    cap_height = np.where(rng.random(count) < preferred, 1 - np.cos(np.radians(15)), 2)
    tilt = np.degrees(np.arccos(1 - cap_height * rng.random(count)))
    return np.column_stack([rng.uniform(-180, 180, count), tilt, rng.uniform(-180, 180, count)])


def coordinates(box):
    return np.arange(box) - box // 2


@dataclass
class Gaussians:
    """Lengths are in voxels of the map. `step` is the distance between the samples asked for, in those voxels."""

    centres: np.ndarray  # rows of (x, y, z)
    sigmas: np.ndarray
    heights: np.ndarray

    @classmethod
    def random(cls, rng, radius, count=20, sigmas=(1.2, 1.8)):
        candidates = rng.uniform(-1, 1, (10 * count + 100, 3))
        centres = radius * candidates[np.linalg.norm(candidates, axis=1) < 1][:count]
        return cls(centres, rng.uniform(*sigmas, count), rng.uniform(0.5, 1.5, count))

    def copies(self, matrices, moves=0.0):
        """One copy for each matrix, each then displaced by its row of `moves`."""
        moves = np.broadcast_to(moves, (len(matrices), 3))
        centres = np.concatenate([self.centres @ m.T + move for m, move in zip(matrices, moves, strict=True)])
        return Gaussians(centres, np.tile(self.sigmas, len(matrices)), np.tile(self.heights, len(matrices)))

    def _profiles(self, positions, box, step):
        return np.exp(-((step * coordinates(box) - positions[..., None]) ** 2) / (2 * self.sigmas[:, None] ** 2))

    def volume(self, box, step=1.0):
        x, y, z = (self._profiles(axis, box, step) for axis in self.centres.T)
        return np.einsum("g,gz,gy,gx->zyx", self.heights, z, y, x, optimize=True)

    def project(self, angles_deg, shifts_px, box, step=1.0):
        """Line integrals. A shift is the displacement that centres its image."""
        seen = euler_matrix(angles_deg) @ self.centres.T
        x, y = (self._profiles(seen[:, k] - step * np.asarray(shifts_px)[:, k, None], box, step) for k in (0, 1))
        return np.swapaxes(y, 1, 2) @ (x * (np.sqrt(2 * np.pi) * self.sigmas * self.heights)[:, None])


def wavelength_angstrom(voltage_kv):
    return 12.2643247 / np.sqrt(1e3 * voltage_kv + 0.978466 * voltage_kv**2)


def ctf_phase(kx, ky, defocus, voltage_kv=VOLTAGE_KV, cs_mm=CS_MM, amplitude_contrast=AMPLITUDE_CONTRAST):
    """χ, whose sine is the CTF, at frequencies in 1/Å, for each row of (U in Å, V in Å, angle in degrees)."""
    u, v, angle = np.asarray(defocus, float).T[..., None, None]
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    along, across = cosine * kx + sine * ky, cosine * ky - sine * kx
    wavelength = wavelength_angstrom(voltage_kv)
    spherical = 0.5e7 * cs_mm * wavelength**2 * (kx**2 + ky**2) ** 2
    return np.pi * wavelength * (u * along**2 + v * across**2 - spherical) + np.arcsin(amplitude_contrast)


def random_defocus(rng, count, low=4000.0, high=12000.0):
    mean = rng.uniform(low, high, count)
    return np.column_stack([mean + 300, mean - 300, rng.uniform(0, 180, count)])


def crop(images, box):
    first = images.shape[-1] // 2 - box // 2
    return images[..., first : first + box, first : first + box]


@dataclass
class DataSet:
    """The files of a simulated set, and what went into them."""

    xmd: Path
    star: Path
    stack: Path
    truth_file: Path
    truth: np.ndarray
    images: np.ndarray
    angles: np.ndarray  # rows of (rot, tilt, psi), degrees
    shifts: np.ndarray  # rows of (x, y), pixels
    defocus: np.ndarray | None  # rows of (U, V, angle)
    pixel: float

    def image_names(self):
        return [f"{number}@{self.stack.name}" for number in range(1, len(self.images) + 1)]

    def xmd_columns(self):
        """A new dict for write_xmd, to change as a test needs."""
        columns = {"image": self.image_names(), "enabled": 1}
        columns |= zip(["angleRot", "angleTilt", "anglePsi"], self.angles.T, strict=True)
        columns |= zip(["shiftX", "shiftY"], self.shifts.T, strict=True)
        if self.defocus is not None:
            columns |= zip(["ctfDefocusU", "ctfDefocusV", "ctfDefocusAngle"], self.defocus.T, strict=True)
            columns |= {"ctfVoltage": VOLTAGE_KV, "ctfSphericalAberration": CS_MM, "ctfQ0": AMPLITUDE_CONTRAST}
        return columns

    def star_blocks(self):
        """A new dict for write_star, to change as a test needs."""
        particles = {"rlnImageName": self.image_names(), "rlnOpticsGroup": 1}
        particles |= zip(["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"], self.angles.T, strict=True)
        particles |= zip(["rlnOriginXAngst", "rlnOriginYAngst"], self.pixel * self.shifts.T, strict=True)
        particles["rlnRandomSubset"] = np.arange(len(self.images)) % 2 + 1
        if self.defocus is not None:
            particles |= zip(["rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle"], self.defocus.T, strict=True)
        return {"optics": optics_columns(self.images.shape[-1], self.pixel), "particles": particles}


def optics_columns(box, pixel, group=1):
    return {
        "rlnOpticsGroup": group,
        "rlnOpticsGroupName": f"group{group}",
        "rlnImageSize": box,
        "rlnImagePixelSize": pixel,
        "rlnImageDimensionality": 2,
        "rlnVoltage": VOLTAGE_KV,
        "rlnSphericalAberration": CS_MM,
        "rlnAmplitudeContrast": AMPLITUDE_CONTRAST,
    }


def make_set(
    folder,
    name="set",
    *,
    box=24,
    count=200,
    pixel=4.0,
    sym="c1",
    shift=1.0,
    with_ctf=False,
    snr=None,
    preferred=0.0,
    seed=1,
    gaussians=None,
    angles=None,
):
    """Writes NAME.mrcs, NAME.xmd, NAME.star and NAME_truth.mrc. The tables name the stack without a folder."""
    rng = np.random.default_rng(seed)
    if gaussians is None:
        gaussians = Gaussians.random(rng, radius=0.35 * box - 3).copies(point_group(sym))
    if angles is None:
        angles = random_angles(rng, count, preferred)
    shifts = rng.uniform(-shift, shift, (count, 2))
    defocus = random_defocus(rng, count) if with_ctf else None
    images = gaussians.project(angles, shifts, box)
    if with_ctf:
        # In a wider frame, so that what the CTF spreads beyond the box is lost and does not wrap around.
        frame = (2 * box, 2 * box)
        chi = ctf_phase(np.fft.rfftfreq(2 * box, pixel), np.fft.fftfreq(2 * box, pixel)[:, None], defocus)
        images = np.fft.irfft2(np.fft.rfft2(images, frame) * np.sin(chi), frame)[:, :box, :box]
    if snr is not None:
        images = images + rng.normal(0, images.std() / np.sqrt(snr), images.shape)

    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder) / (name + ending) for ending in (".xmd", ".star", ".mrcs", "_truth.mrc")]
    data = DataSet(*paths, gaussians.volume(box), images.astype(np.float32), angles, shifts, defocus, pixel)
    write_xmd(data.xmd, data.xmd_columns())
    write_star(data.star, data.star_blocks())
    write_mrc(data.stack, data.images, pixel)
    write_mrc(data.truth_file, data.truth, pixel, is_volume=True)
    return data


def take_rows(columns, kept):
    """The columns with only the rows that `kept` indexes."""
    cells = np.broadcast_arrays(*(np.atleast_1d(values) for values in columns.values()))
    return {label: values[kept] for label, values in zip(columns, cells, strict=True)}


def _loop(columns):
    """Labels and rows. A single value stands for a whole column."""
    cells = np.broadcast_arrays(*(np.atleast_1d(values) for values in columns.values()))
    texts = [[f"{v:.9g}" if isinstance(v, float) else str(v) for v in column.tolist()] for column in cells]
    return ["loop_", *(f"_{label}" for label in columns), *(" ".join(row) for row in zip(*texts, strict=True))]


def write_xmd(path, columns, block="noname"):
    Path(path).write_text("\n".join(["# XMIPP_STAR_1 *", "#", f"data_{block}", *_loop(columns), ""]), "utf-8")
    return Path(path)


def write_star(path, blocks):
    """`blocks` maps each block's name to its columns."""
    texts = ("\n".join(["# version 30001", f"data_{name}", *_loop(columns), "\n"]) for name, columns in blocks.items())
    Path(path).write_text("".join(texts), "utf-8")
    return Path(path)


MRC_TYPES = {0: "i1", 1: "<i2", 2: "<f4", 6: "<u2", 12: "<f2"}


def write_mrc(path, array, pixel=1.0, *, is_volume=False, mode=2):
    depth, height, width = np.shape(array)
    words = np.zeros(256, "<i4")
    reals = words.view("<f4")
    words[0:4] = width, height, depth, mode
    words[7:10] = width, height, depth if is_volume else 1
    reals[10:13] = pixel * words[7:10]
    reals[13:16] = 90
    words[16:19] = 1, 2, 3
    reals[[19, 20, 21, 54]] = 0, -1, -2, -1  # The statistics are not known.
    words[[22, 27]] = is_volume, 20141
    words[52:54] = np.frombuffer(b"MAP \x44\x44\0\0", "<i4")
    Path(path).write_bytes(words.tobytes() + np.asarray(array).astype(MRC_TYPES[mode]).tobytes())
    return Path(path)


def _read(path):
    suffix = Path(path).suffix.lower()
    if suffix in (".h5", ".hdf", ".hdf5"):
        import h5py  # Here, so that the other formats need only numpy.

        with h5py.File(path) as file:
            group = file["MDF/images/0"]
            return group["image"][()], float(np.ravel(group.attrs["EMAN.apix_x"])[0])
    content = Path(path).read_bytes()
    words, reals = np.frombuffer(content, "<i4", 64), np.frombuffer(content, "<f4", 64)
    if suffix in (".vol", ".spi"):
        return np.frombuffer(content, "<f4", offset=int(reals[21])).reshape(reals[[0, 1, 11]].astype(int)), reals[37]
    values = np.frombuffer(content, MRC_TYPES[words[3]], offset=1024 + words[23])
    return values.reshape(words[2::-1]), reals[10] / words[7]


def read_map(path):
    """An MRC map or stack, or a SPIDER or HDF5 map, as float64."""
    return _read(path)[0].astype(float)


def read_voxel_size(path):
    return float(_read(path)[1])


def read_star(path):
    """The loops of a STAR or .xmd file with no quoted values, as {block: {label: list of strings}}."""
    blocks = {}
    for words in (line.split() for line in Path(path).read_text("utf-8").splitlines()):
        if not words or words[0].startswith(("#", "loop_")):
            continue
        if words[0].startswith("data_"):
            columns = blocks[words[0][5:]] = {}
        elif words[0].startswith("_"):
            columns[words[0][1:]] = [word for word in words[1:2] if not word.startswith("#")]
        else:
            for column, word in zip(columns.values(), words, strict=True):
                column.append(word)
    return blocks


def radii(box):
    """Each voxel's distance from the centre."""
    return np.sqrt(sum(axis**2 for axis in np.meshgrid(*[coordinates(box)] * 3, sparse=True)))


def difference(found, expected):
    """Relative L2 difference over the whole box."""
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def error(found, truth, *, fit=False):
    """Relative L2 error inside the inscribed sphere. With `fit`, after the best overall scale and offset."""
    inside = radii(len(truth)) <= len(truth) // 2 - 1
    found, truth = found[inside], truth[inside]
    if fit:
        (scale, offset), *_ = np.linalg.lstsq(np.column_stack([truth, np.ones_like(truth)]), found, rcond=None)
        found = (found - offset) / scale
    return difference(found, truth)


def shell_products(a, b):
    """The total of Re(FFT(a) conj FFT(b)) in each shell from 0 to box // 2."""
    product = np.fft.fftshift(np.fft.fftn(a) * np.fft.fftn(b).conj()).real
    return np.bincount(np.rint(radii(len(a))).astype(int).ravel(), product.ravel())[: len(a) // 2 + 1]


def fsc(a, b):
    """As RELION's: every voxel of the half transform counts once."""
    shells = np.rint(np.fft.ifftshift(radii(len(a))))[..., : len(a) // 2 + 1].astype(int).ravel()
    fa, fb = np.fft.rfftn(a).ravel(), np.fft.rfftn(b).ravel()
    cross, power_a, power_b = (np.bincount(shells, (u * v.conj()).real) for u, v in ((fa, fb), (fa, fa), (fb, fb)))
    return (cross / np.sqrt(power_a * power_b))[: len(a) // 2 + 1]
