"""About a minute of the differential test. ``make differential`` is the long run."""

import pytest

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import card_ops
from tests.differential.programs import difference


@pytest.mark.parametrize("seed", range(100))
def test_the_device_agrees_with_a_stock_session(seed):
    assert difference(seed) is None


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (card_ops, "TABLE", {**card_ops.TABLE, "Mul": card_ops.TABLE["Log"]}),
        (Scope, "is_unsettled", lambda self, source: False),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    assert any(map(difference, range(100)))
