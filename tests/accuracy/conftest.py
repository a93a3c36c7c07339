import pytest


@pytest.fixture
def measured(request):
    """measured(name, value) returns the value, and prints it for `pytest -rP`."""

    def record(name, value):
        print(f"{request.node.name}: {name} {value:.4g}")
        return value

    return record
