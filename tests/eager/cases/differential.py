"""A short run of the differential test for TensorFlow 2."""

import pytest

from npu_bridge.engine.backend.function_backend import FunctionBackend
from tests.differential.eager import difference

#: These programs draw seeded numbers, and dump one step.
DUMPING_RANDOM = [208, 263]


@pytest.mark.parametrize("seed", [*range(16), *DUMPING_RANDOM])
def test_the_device_agrees_with_stock_tensorflow(seed):
    assert difference(seed) is None


def test_a_planted_fault_is_found(monkeypatch):
    monkeypatch.setattr(FunctionBackend, "share_random_stream", lambda self, node, *_: [node])
    assert any(map(difference, DUMPING_RANDOM))
