"""Tells which roundings a loop need not repeat in each iteration."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.inlined import InlinedGraph, caller_of, prefix_of
from npu_bridge.graph.nodes import is_abridged, node_name
from npu_bridge.graph.roles import Role, Roles

#: A looping call's name, or the prefix of a v1 loop's body and its frame.
_Loop = tuple[str, bytes]
_MAY_UPDATE = facts.UPDATES_VARIABLE | facts.CALLS_PYTHON


class SteadyLoops:
    """Knows the loops in which no variable is updated."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._updating: set[_Loop | None] = set()

    def extend(self, nodes: Iterable[tf.NodeDef]) -> None:
        self._updating.update(self._outermost(n.name) for n in nodes if n.op in _MAY_UPDATE)

    def keep_weight(self, name: str, source: str) -> bool:
        """Whether the node `name` is in such a loop, and its input `source` is a variable."""
        role, loop = self._roles[source], self._outermost(name)
        # A reference variable may change in place between two calls of one function.
        may_change = Role.REFERENCE in role and bool(caller_of(name))
        is_steady = loop is not None and loop not in self._updating
        return is_steady and Role.VARIABLE in role and not may_change

    def _outermost(self, name: str) -> _Loop | None:
        inlined, loop = self._roles.inlined, None
        while name:
            if frames := inlined.frames.get(name):
                loop = prefix_of(name), frames[0]
            if (name := caller_of(name)) and inlined.calls[name].is_loop:
                loop = name, b""
        return loop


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
