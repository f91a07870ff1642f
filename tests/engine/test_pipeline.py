"""The check that every other test applies to each pass can fail, and a fault names its pass."""

import pytest
import tensorflow as tf

from npu_bridge.engine.passes import layout
from npu_bridge.graph.nodes import altered, make_node
from tests.pipeline_contract import BrokenContract
from tests.support import device_session


def in_place(node):
    node.attr["_changed"].b = True
    return [node]


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        (lambda node: [], "keeps the name"),
        (lambda node: [node, make_node(f"{node.name}/helper", "NoOp")], "marked"),
        (lambda node: [node, make_node("a/_npu_b", "NoOp", [f"^{node.name}"])], "one name"),
        (lambda node: [altered(node, ["^x", *node.input])], "come last"),
        (lambda node: [altered(node, [*node.input, "^nothing"])], "exists"),
        (in_place, "changes no node"),
    ],
)
def test_a_pass_that_breaks_the_contract_is_named(graph, monkeypatch, fault, rule):
    monkeypatch.setattr(layout, "channels_last", lambda node, scope: fault(node))
    y = tf.constant(1.0, name="x") * 2
    with device_session() as session, pytest.raises(BrokenContract, match=f"'layout'.*{rule}"):
        session.run(y)


def test_a_pass_that_crashes_is_named(graph, monkeypatch):
    monkeypatch.setattr(layout, "channels_last", lambda node, scope: {}["key"])
    with device_session() as session, pytest.raises(RuntimeError, match="'layout' has failed on x"):
        session.run(tf.constant(1.0, name="x"))
