import pytest

import acl
from tests.acl.calls import CAPACITY, ok, start_afresh


@pytest.fixture(autouse=True)
def fresh_process():
    start_afresh(device_count=2, device_memory=CAPACITY)
    yield
    start_afresh()


@pytest.fixture
def device():
    ok(acl.init())
    ok(acl.rt.set_device(0))


@pytest.fixture
def stream(device):
    return ok(acl.rt.create_stream())
