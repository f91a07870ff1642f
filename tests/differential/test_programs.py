"""About a minute of the differential test. ``make differential`` is the long run."""

import pytest

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import card_ops
from tests.differential.programs import difference
from tests.support import mostly_long


@pytest.mark.parametrize("seed", mostly_long(range(100), 40))
def test_the_device_agrees_with_a_stock_session(seed):
    assert difference(seed) is None


@pytest.mark.parametrize(
    ("owner", "name", "fault", "first_seed"),
    [
        (card_ops, "table", lambda chip: {**card_ops.TABLE, "Mul": card_ops.TABLE["Log"]}, 28),
        (Scope, "depends_on_timing", lambda self, source: False, 42),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, owner, name, fault, first_seed):
    """It starts at a program that is known to show the fault."""
    monkeypatch.setattr(owner, name, fault)
    assert any(map(difference, range(first_seed, 100)))
