import pytest

from npu_bridge.compat.tf1.internals import eager_mode


@pytest.fixture
def eager():
    with eager_mode():
        yield
