import threading

import pytest

from npu_bridge import runtime


@pytest.fixture
def device():
    return runtime.get_device(0)


@pytest.fixture
def stream(device):
    return device.default_stream


@pytest.fixture
def latch():
    """An event for work to block on. It opens when the test ends, whatever happened."""
    event = threading.Event()
    yield event
    event.set()
