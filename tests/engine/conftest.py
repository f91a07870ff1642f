import pytest

from npu_bridge.ops import native
from tests.ops.support import using


@pytest.fixture(params=native.variants())
def each_variant(request):
    with using(request.param):
        yield
