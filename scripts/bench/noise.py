"""Makes a large noisy set from a few exact images, many times faster than simulate would."""

import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HEADER_BYTES = 1024
CHUNK_BYTES = 32 << 20


def write_noisy_stacks(exact: Path, box: int, counts: dict[Path, int], snr: float, float16: bool) -> None:
    """Image i of all the stacks is image i % n of the n in `exact`, with a window of its own from one pool of noise."""
    pixels = box * box
    images = np.memmap(exact, np.float32, "r", HEADER_BYTES).reshape(-1, pixels)
    rng = np.random.default_rng(1)
    pool = rng.standard_normal(256 * pixels, np.float32) * np.float32(images[:32].std() / np.sqrt(snr))
    offsets = rng.integers(0, len(pool) - pixels, sum(counts.values()))
    stored = np.dtype(np.float16 if float16 else np.float32)
    image_bytes = pixels * stored.itemsize
    with exact.open("rb") as model:
        header = bytearray(model.read(HEADER_BYTES))

    def fill(path: Path, first: int, count: int, first_row: int) -> None:
        # Mapped, since the writes to one file would take turns.
        out = np.memmap(path, stored, "r+", HEADER_BYTES + first * image_bytes, (count, pixels))
        for row, image in enumerate(np.asarray(out), first_row):
            np.add(images[row % len(images)], pool[offsets[row] :][:pixels], out=image)

    with ThreadPoolExecutor() as threads:
        chunks, rows, step = [], 0, max(1, CHUNK_BYTES // image_bytes)
        for path, count in counts.items():
            struct.pack_into("<2i", header, 8, count, 12 if float16 else 2)
            with path.open("wb") as file:
                file.write(header)
                file.truncate(HEADER_BYTES + count * image_bytes)
            chunks += [threads.submit(fill, path, i, min(step, count - i), rows + i) for i in range(0, count, step)]
            rows += count
        for chunk in chunks:
            chunk.result()
