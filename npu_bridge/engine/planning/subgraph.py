"""The part of a graph that one signature needs."""

from __future__ import annotations

import functools

import tensorflow.compat.v1 as tf

from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.engine.planning.signature import Signature
from npu_bridge.graph import facts, imported, source_lines, tags, traced_op
from npu_bridge.graph.nodes import node_name, tensor_name
from npu_bridge.graph.roles import Role
from npu_bridge.graph.walks import needed_by

_COMPUTES_NOTHING = facts.MOVES | facts.STATEFUL | facts.Ops("Cast Const NoOp Placeholder")


class RunSubgraph:
    def __init__(self, device_graph: DeviceGraph, signature: Signature) -> None:
        self.device_graph = device_graph
        self.signature = signature

    @property
    def roots(self) -> list[str]:
        """The signature's roots that are the user's nodes, and not an overlay's."""
        return [r for r in self.signature.roots if node_name(r) in self.device_graph.inlined.nodes]

    @functools.cached_property
    def ops(self) -> dict[str, tf.NodeDef]:
        """The user's nodes that the run needs, with those inside functions, inputs first."""
        inlined = self.device_graph.inlined
        needed = needed_by(inlined.nodes, self.roots, self.signature.supplied)
        return {name: inlined.nodes[name] for name in inlined.in_order(needed)}

    @functools.cached_property
    def nodes(self) -> dict[str, tf.NodeDef]:
        """The nodes that run, in no order."""
        nodes, supplied = self.device_graph.nodes, self.signature.supplied
        if precision := self.device_graph.precision:
            supplied |= set(precision.float32_copies_of(supplied).values())
        return {name: nodes[name] for name in needed_by(nodes, self.signature.roots, supplied)}

    def source_line(self, name: str) -> source_lines.SourceLine | None:
        """Give the line that made an op or, for an op of the backward pass, its forward op."""
        return source_lines.source_line_of(
            self.device_graph.graph, self.device_graph.roles.gradients.forward_of(name) or name
        )

    def traced(self, name: str) -> traced_op.TracedOp:
        """Describe one of `ops` for dumps and checks."""
        node, role = self.ops[name], self.device_graph.roles[name]
        phase = traced_op.BACKWARD if Role.GRADIENT in role else traced_op.FORWARD
        if Role.AFTER_GRADIENT in role or node.op in facts.STORES:
            phase = traced_op.UPDATE
        inputs = list(map(tensor_name, self.device_graph.inlined.values_taken(node)))
        own = self.device_graph.inlined.nodes[imported.owner(name)]
        return traced_op.TracedOp(
            name,
            tags.acting_type(own) if imported.entry_of(own) else node.op,
            inputs,
            phase,
            name in map(node_name, self.signature.fetches),
        )

    @functools.cached_property
    def is_step(self) -> bool:
        """Whether the run is a step of a model, and not an initializer, a save or a mere read.

        A step needs a gradient or a cube op, or computes on fed or iterated data.
        """
        roles, ops = self.device_graph.roles, self.ops.values()
        if any(node.op in facts.CUBE or Role.GRADIENT in roles[node.name] for node in ops):
            return True
        # What a saver is fed is a file's name.
        fed = map(self.device_graph.graph.get_tensor_by_name, self.signature.supplied)
        has_data = any(tensor.dtype != tf.string for tensor in fed) or any(
            node.op in facts.READS_INPUT for node in ops
        )
        return (
            has_data
            and not any(node.op in facts.FILLS_INPUT for node in ops)
            and any(n.op not in _COMPUTES_NOTHING and Role.LIVE in roles[n.name] for n in ops)
        )
