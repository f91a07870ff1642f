import pytest

from npu_bridge import runtime


@pytest.fixture(autouse=True)
def fresh_devices():
    runtime.reset()
    yield
    runtime.reset()
