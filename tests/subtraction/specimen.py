"""A body and a domain that lie apart, so that the images of each alone are known exactly."""

import numpy as np

import phantom

BOX = 32
CENTRE = np.array([6, -4, 3])  # the domain's, in voxels


def _part(seed, centre, radius, count):
    part = phantom.Gaussians.random(np.random.default_rng(seed), radius, count, (1.2, 1.4))
    return part.copies([np.eye(3)], centre)


def joined(*parts):
    return phantom.Gaussians(
        *(np.concatenate(values) for values in zip(*(vars(p).values() for p in parts), strict=True))
    )


DOMAIN = _part(1, CENTRE, 2, 5)
BODY = _part(2, [-5, 3, -3], 3.5, 10)
WHOLE = joined(BODY, DOMAIN)
CENTRED = DOMAIN.copies([np.eye(3)], -CENTRE)


def ball(centre=CENTRE, radius=5.5, box=BOX):
    """A mask with a soft edge of two voxels."""
    z, y, x = np.meshgrid(*[phantom.coordinates(box)] * 3, indexing="ij", sparse=True)
    distance = np.sqrt((x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2)
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((distance - radius) / 2, 0, 1))


def make_set(folder, name="set", gaussians=WHOLE, **keywords):
    """Sets that differ only in their Gaussians have the same poses and CTFs."""
    keywords = {"box": BOX, "count": 400, "with_ctf": True} | keywords
    return phantom.make_set(folder, name, gaussians=gaussians, **keywords)


def rows_of(table):
    return phantom.read_star(table)["particles"]


def numbers(rows, *labels):
    return np.array([rows[label] for label in labels], float).T


def each_image(table):
    names = [name.split("@") for name in rows_of(table)["rlnImageName"]]
    stacks = {path: phantom.read_map(table.parent / path) for path in {path for _, path in names}}
    return [stacks[path][int(number) - 1] for number, path in names]


def images_of(table):
    return np.array(each_image(table))


def remarks(done):
    """The warnings and notices, but for that of the missing GPU."""
    return [line for line in done.stderr.splitlines() if line.startswith(("Warning", "Notice")) and "GPU" not in line]


def assert_same_table(found, expected):
    found, expected = phantom.read_star(found), phantom.read_star(expected)
    assert found.keys() == expected.keys()
    for name, block in expected.items():
        assert found[name].keys() == block.keys()
        for label, cells in block.items():
            if found[name][label] != cells:
                assert abs(np.array(found[name][label], float) - np.array(cells, float)).max() < 1e-4, label
