import itertools

import pytest

from tomography.project import Maker


@pytest.fixture
def make_project(tmp_path):
    """make_project(layout, ...) writes a project in a folder of its own, below the working directory."""
    numbers = itertools.count(1)
    return lambda layout="angles", **features: Maker(layout, **features).make(tmp_path / f"project{next(numbers)}")


@pytest.fixture(scope="session")
def raw(tmp_path_factory):
    """A RELION 5 project with tilt images. Tests share it, so leave it unchanged."""
    return Maker("angles").make(tmp_path_factory.mktemp("raw"))


@pytest.fixture
def average(reconstruct):
    """average(project, *options) returns the map."""
    return lambda project, *options, **keywords: reconstruct(project.table, *project.options, *options, **keywords)
