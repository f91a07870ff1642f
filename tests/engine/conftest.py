import pytest

from npu_bridge.ops import native


@pytest.fixture(params=native.variants())
def each_variant(request):
    before = native.variant()
    native.set_variant(request.param)
    yield
    native.set_variant(before)
