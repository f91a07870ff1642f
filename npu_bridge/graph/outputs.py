"""Finds a graph's outputs, for a user who names none."""

from __future__ import annotations

from collections.abc import Container

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, node_name
from npu_bridge.graph.traversal import post_order

_NOT_COMPUTED = facts.VARIABLES | facts.Ops("Const NoOp ReadVariableOp")
_NOT_COMPUTED |= facts.CONTROL_FLOW - facts.MERGES - facts.EXITS
#: Without an ``Identity`` after them, these are an unused input and a loop's counter.
_LEFTOVERS = facts.EXITS | facts.Ops("Placeholder")


def default_outputs(nodes: Nodes, ignored: Container[str] = ()) -> list[str]:
    """Return the nodes that nothing reads, and that compute a value or hand an input back.

    They are in the graph's order. The results of the op types `ignored` are left out.
    """

    def copied(name: str) -> list[str]:
        node = nodes[name]
        return [node_name(source) for source in node.input[:1] if node.op == "Identity"]

    def is_output(name: str) -> bool:
        origin = nodes[next(post_order([name], copied))].op
        return not (nodes[name].op in _LEFTOVERS or origin in _NOT_COMPUTED or origin in ignored)

    read = {node_name(source) for node in nodes.values() for source in node.input}
    return [name for name in nodes if name not in read and is_output(name)]
