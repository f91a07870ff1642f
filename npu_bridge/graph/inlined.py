"""A view of a graph with each call inlined, so that an analysis need not know of functions.

The nodes of a body appear once for each call, as ``<call>/_npu_in_<part>/<node>``. Boundary nodes
connect them with the ops of v1 control flow, and the call becomes an ``IdentityN`` of its results.
The view is for reading only: what runs is still the call.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.distributed.collectives import COLLECTIVE_TAG
from npu_bridge.graph import facts, imported
from npu_bridge.graph.functions import Body, Library
from npu_bridge.graph.nodes import (
    OWN_MARK,
    altered,
    control_inputs,
    data_inputs,
    make_node,
    node_name,
    split_input,
    tensor_name,
    type_list,
)
from npu_bridge.graph.schema import Schema
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import Frames, inputs_first, origin_of, record_frames

_INSIDE = f"{OWN_MARK}in_"
_PART = re.compile(rf"{_INSIDE}(\w*)/")
_BOUNDARY_TAG = "_npu_boundary"


class Call(NamedTuple):
    node: tf.NodeDef
    #: By the part that each plays, such as ``then`` or ``body``.
    bodies: dict[str, Body]

    @property
    def is_loop(self) -> bool:
        return self.node.op in facts.LOOPING_CALLS

    @property
    def first_argument(self) -> int:
        """The position of the first input that is handed to the functions."""
        return int(self.node.op in facts.BRANCHING_CALLS)

    def prefix(self, part: str) -> str:
        return f"{self.node.name}{_INSIDE}{part}/"


class InlinedGraph:
    """The nodes of a graph and of its calls' bodies. It grows with the graph."""

    def __init__(self, library: Library, schema: Schema) -> None:
        self.library = library
        self.schema = schema
        #: Inputs come before their users, but for the back edges of loops.
        self.nodes: dict[str, tf.NodeDef] = {}
        self.positions: dict[str, int] = {}
        self.calls: dict[str, Call] = {}
        #: The v1 loops around each node that is in one, within its own graph or body.
        self.frames: dict[str, Frames] = {}
        #: The ``LoopCond`` of each v1 loop, by the prefix of its body and its frames.
        self.conditions: dict[tuple[str, Frames], str] = {}
        #: Those among several ranks, in the order in which the script made them.
        self.collectives: list[str] = []
        self._pushed: dict[str, list[str]] = {}
        self._popped: dict[str, list[str]] = {}

    def extend(self, nodes: Iterable[tf.NodeDef]) -> list[tf.NodeDef]:
        """Add nodes of the graph, and give all that the inlined graph has gained."""
        added = list(self._opened(inputs_first(nodes)))
        for node in added:
            self.nodes[node.name] = node
            self.positions.setdefault(node.name, len(self.positions))
            if is_collective(node):
                self.collectives.append(node.name)
            elif node.op == "LoopCond":
                self.conditions[prefix_of(node.name), self.frames.get(node.name, ())] = node.name
            elif node.op in facts.STACK_PUSHES:
                self._pushed.setdefault(self._stack_of(node), []).append(node.input[1])
            elif node.op in facts.STACK_POPS:
                self._popped[node.name] = list(self._pushed.get(self._stack_of(node), ()))
        return added

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self.positions.__getitem__)

    def original(self, name: str) -> tf.NodeDef:
        """Give the node as the user made it, so a call is not replaced."""
        return self.calls[name].node if name in self.calls else self.nodes[name]

    def contributors(self, roots: Iterable[str], fed: Collection[str]) -> set[str]:
        """Find the nodes that run even if calls are inlined and their unused parts dropped."""

        def sources_of(source: str) -> list[str]:
            name, index = split_input(source)
            node = self.nodes[name]
            if index is not None and tensor_name(source) in fed:
                return []
            if name not in self.calls:
                return list(node.input)
            count = len(self.schema.output_types(self.calls[name].node))
            rest = (s for s in node.input[count:] if not self._is_argument(s))
            return [*([] if index is None else [node.input[index]]), *rest]

        found = reachable(roots, sources_of)
        return {node_name(s) for s in found if s[0] == "^" or tensor_name(s) not in fed}

    def values_taken(self, node: tf.NodeDef) -> list[str]:
        """Give the tensors from whose values the node's own come."""
        if node.op in facts.SWITCHES:
            return [node.input[0]]
        return self._popped[node.name] if node.name in self._popped else data_inputs(node)

    def _is_argument(self, source: str) -> bool:
        node = self.nodes[node_name(source)]
        return source[0] == "^" and node.op == "Identity" and is_boundary(node)

    def _stack_of(self, node: tf.NodeDef) -> str:
        return str(origin_of(self.nodes, node.input[0]).name)

    def _opened(self, nodes: list[tf.NodeDef]) -> Iterator[tf.NodeDef]:
        record_frames(nodes, self.frames)
        for node in nodes:
            if functions := self.library.called_by(node):
                bodies = {part: self.library.body(name) for part, name in functions.items()}
                call = self.calls[node.name] = Call(node, bodies)
                yield from self._loop(call) if call.is_loop else self._branches(call)
            else:
                yield node

    def _branches(self, call: Call) -> Iterator[tf.NodeDef]:
        """Inline the branches of a call. A plain call has one."""
        for part in call.bodies:
            yield from self._inside(call, part, data_inputs(call.node)[call.first_argument :])
        results = []
        for index, dtype in enumerate(self.schema.output_types(call.node)):
            choices = [call.prefix(part) + b.results[index] for part, b in call.bodies.items()]
            results.append(f"{call.node.name}{_INSIDE}/{OWN_MARK[1:]}result_{index}")
            yield _boundary(results[-1], "Merge", choices, dtype)
        yield self._end(call, results)

    def _loop(self, call: Call) -> Iterator[tf.NodeDef]:
        body, prefix = call.bodies["body"], call.prefix("body")
        carried = [f"{prefix}{OWN_MARK[1:]}carried_{i}" for i in range(len(body.results))]
        starts = zip(carried, data_inputs(call.node), body.result_types, strict=True)
        for name, start, dtype in starts:
            yield _boundary(name, "Merge", [start, f"{name}/next"], dtype)
        yield from self._inside(call, "cond", carried)
        yield from self._inside(call, "body", carried)
        for name, result, dtype in zip(carried, body.results, body.result_types, strict=True):
            yield _boundary(f"{name}/next", "NextIteration", [prefix + result], dtype)
        yield self._end(call, carried)

    def _inside(self, call: Call, part: str, given: list[str]) -> Iterator[tf.NodeDef]:
        body, prefix = call.bodies[part], call.prefix(part)
        for (name, dtype), source in zip(body.arguments.items(), given, strict=True):
            yield _boundary(prefix + name, "Identity", [source], dtype)
        yield from self._opened(
            [
                altered(node, (prefixed(prefix, s) for s in node.input), prefix + node.name)
                for node in body.nodes
            ]
        )

    def _end(self, call: Call, results: list[str]) -> tf.NodeDef:
        """Make the node that takes a call's place, and needs all that the call needs."""
        node, choosers = call.node, slice(call.first_argument)
        waits = control_inputs(node)
        for part, body in call.bodies.items():
            kept = (*body.arguments, *body.effects, *(body.results if part == "cond" else ()))
            waits += (f"^{call.prefix(part)}{node_name(name)}" for name in kept)
        types = [*self.schema.output_types(node), *self.schema.input_types(node)[choosers]]
        inputs = [*results, *node.input[choosers], *waits]
        if not types:
            return make_node(node.name, "NoOp", inputs, **{_BOUNDARY_TAG: True})
        return make_node(
            node.name, "IdentityN", inputs, T=type_list(types), **{_BOUNDARY_TAG: True}
        )


def is_collective(node: tf.NodeDef) -> bool:
    """Whether `node` exchanges data. In a group of one the tag is on a mere ``Identity``."""
    return node.op == "IdentityN" and COLLECTIVE_TAG in node.attr


def is_boundary(node: tf.NodeDef) -> bool:
    return _BOUNDARY_TAG in node.attr


def prefixed(prefix: str, source: str) -> str:
    return f"^{prefix}{source[1:]}" if source.startswith("^") else prefix + source


def prefix_of(name: str) -> str:
    """Give what inlining has put before a node's own name. Empty outside functions."""
    call, mark, rest = name.rpartition(_INSIDE)
    return f"{call}{mark}{rest.partition('/')[0]}/" if mark else ""


def caller_of(name: str) -> str:
    """Give the call in whose body the node is. Empty outside functions."""
    return name.rpartition(_INSIDE)[0]


def shown(name: str) -> str:
    """Give a node's name for users, such as ``while/body/add`` or ``PartitionedCall/add``."""
    if imported.is_imported(name):
        return imported.decoded(name)
    return _PART.sub(lambda match: f"/{match[1]}/" if match[1] else "/", name)


def _boundary(name: str, op: str, inputs: list[str], dtype: int) -> tf.NodeDef:
    boundary = make_node(name, op, inputs, T=tf.as_dtype(dtype), **{_BOUNDARY_TAG: True})
    if op == "Merge":
        boundary.attr["N"].i = len(inputs)
    return boundary
