import subprocess

import pytest

from trial_faults import remarks


@pytest.fixture(scope="session")
def simulated(program, tmp_path_factory):
    """simulated(*options) returns the table of a realistic set, by default 1,000 particles of box 48. It is shared."""
    made = {}

    def table(*options):
        if options not in made:
            folder = tmp_path_factory.mktemp("realistic")
            defaults = {"--box": 48, "--count": 1000, "--gaussians": 120}
            words = [word for pair in defaults.items() if pair[0] not in options for word in pair] + list(options)
            command = [program, "simulate", "-o", "set", "--realistic", *map(str, words)]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            made[options] = folder / ("set_optimisation_set.star" if "--tilts" in options else "set.star")
        return made[options]

    return table


@pytest.fixture
def verdict(run):
    """verdict(table, *options, status=0) returns stderr. The trial sees the images as they are, so the map is tiny."""

    def of_table(table, *options, **keywords):
        return run("-o", "map.mrc", "--box", 12, "--refine", 1, "-i", table, *options, **keywords).stderr

    return of_table


@pytest.fixture
def passes(verdict):
    """The same, and it asserts that there is neither a warning nor a notice."""

    def without_remark(table, *options, **keywords):
        said = verdict(table, *options, **keywords)
        assert remarks(said, "Warning") + remarks(said, "Notice") == []
        return said

    return without_remark
