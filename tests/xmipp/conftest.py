import functools

import pytest


@pytest.fixture
def adapter(run, bin_dir):
    """Like `run`, for xmipp_recfourier."""
    if not (bin_dir / "xmipp_recfourier").exists():
        pytest.skip("the adapter is not built: scripts/test gets xmippCore for it")
    return functools.partial(run, name="xmipp_recfourier", env={"XMIPP_COLOR_OFF": "1"})
