"""Finds the values that the gradient of a v1 loop hands on, which need no second rounding."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.nodes import is_abridged, node_name
from npu_bridge.graph.roles import Role, Roles


def carried_by_gradient(roles: Roles, source: str) -> list[str]:
    """Give the tensors whose values the gradient of a v1 loop hands on as `source`, if it does.

    Those are what the forward loop has pushed, or the last value of a sum that starts at zero.
    """
    inlined = roles.inlined
    node = _producer(inlined, source)
    if node.op in facts.STACK_POPS:
        return inlined.values_taken(node)
    if node.op != "Switch" or Role.GRADIENT not in roles[source]:
        return []
    merge = _producer(inlined, node.input[0])
    if merge.op != "Merge":
        return []
    start, *later = (_producer(inlined, each) for each in inlined.values_taken(merge))
    is_sum = start.op == "Enter" and _is_zero(inlined, start.input[0])
    return [each.name for each in later] if is_sum else []


def _producer(inlined: InlinedGraph, source: str) -> tf.NodeDef:
    return inlined.nodes[node_name(source)]


def _is_zero(inlined: InlinedGraph, source: str) -> bool:
    node = _producer(inlined, source)
    if node.op == "Fill":
        return _is_zero(inlined, node.input[1])
    if node.op != "Const" or is_abridged(node):
        return False
    literal = node.attr["value"].tensor
    return not any(literal.tensor_content) and not any(literal.float_val)
