"""What a check needs to know of the part of a graph that one step runs."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

import tensorflow.compat.v1 as tf

from npu_bridge.check import places
from npu_bridge.check.findings import Place
from npu_bridge.engine.planning.work import Work
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import data_inputs, node_name, tensor_name
from npu_bridge.graph.outline import caller_of
from npu_bridge.graph.roles import Role
from npu_bridge.graph.walks import needed_by, reachable


class StepGraph:
    def __init__(self, work: Work) -> None:
        self.mirror = work.mirror
        self.signature = work.signature
        self.roots = work.roots
        self.roles = work.mirror.roles
        #: The user's nodes that the step runs, in the graph's order and with calls opened up.
        self.nodes = work.ops
        self._users: dict[str, set[str]] = defaultdict(set)
        for name, node in self.nodes.items():
            for source in data_inputs(node):
                self._users[node_name(source)].add(name)
        #: The nodes that take the next batch from an input pipeline.
        self.readers = [node for node in self.nodes.values() if node.op in facts.READS_INPUT]

    @functools.cached_property
    def is_training(self) -> bool:
        return any(Role.GRADIENT in self.roles[name] for name in self.nodes)

    @functools.cached_property
    def graph_has_gradients(self) -> bool:
        return any(Role.GRADIENT in self.roles[name] for name in list(self.mirror.outline.nodes))

    @functools.cached_property
    def runs_model(self) -> bool:
        """False for initializers, saves, and runs that only prepare data."""
        if self.is_training:
            return True
        if not self.readers and not self.signature.fetches:
            return False
        if any(node.op in facts.CUBE for node in self.nodes.values()):
            return True
        data = {node.name for node in self.readers} | set(map(node_name, self.signature.feeds))
        weights = {
            name
            for name, node in self.nodes.items()
            if node.op in facts.VARIABLES and Role.LIVE in self.roles[name]
        }
        results = self.upstream(self.roots, lambda node: node.op in facts.STORES)
        mixed = self.downstream(data) & self.downstream(weights) & results
        return any(
            self.mirror.schema.retypable_positions(self.nodes[name], tf.float32, tf.float16)[1]
            for name in mixed
        )

    def place(self, name: str) -> Place | None:
        """For an op of the backward pass, the place of the op whose gradient it computes."""
        return places.of_op(self.mirror.graph, self.roles.forward_of(name) or name)

    def downstream(self, names: Iterable[str]) -> set[str]:
        """`names`, and the nodes that use their values."""
        return reachable(names, self._users.__getitem__)

    def uses(self, source: str) -> bool:
        return bool(self._users[node_name(source)])

    def upstream(self, roots: Iterable[str], stop: Callable[[tf.NodeDef], bool]) -> set[str]:
        """All that `roots` wait for, short of the nodes for which `stop` is true."""
        return needed_by(self.nodes, roots, self.signature.supplied, stop)

    def is_in_function(self, source: str) -> bool:
        """Such a tensor is not one of the graph's."""
        return bool(caller_of(node_name(source)))

    def tensor(self, source: str) -> tf.Tensor:
        return self.mirror.graph.get_tensor_by_name(tensor_name(source))

    def can_fetch(self, tensor: tf.Tensor) -> bool:
        is_plain = tensor.dtype not in (tf.variant, tf.resource)
        return is_plain and self.mirror.graph.is_fetchable(tensor.op)
