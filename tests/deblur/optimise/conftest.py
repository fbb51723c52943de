import pytest

from blur3d.deblur.pipeline.run import _serial_libraries


@pytest.fixture(autouse=True)
def serial():
    """As in a whole fit, for the tests that run only a part of one."""
    with _serial_libraries():
        yield
