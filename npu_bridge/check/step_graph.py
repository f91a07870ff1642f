"""What a check needs to know of the part of a graph that one step runs."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.check import places
from npu_bridge.check.findings import Place
from npu_bridge.engine import op_lists
from npu_bridge.engine.functions import called_functions
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import VARIABLE_OPS, data_inputs, node_name, tensor_name, user_name
from npu_bridge.engine.roles import Role
from npu_bridge.engine.signature import Signature

_GIVES_INPUT = re.compile(r"IteratorGetNext(Sync)?$|QueueDequeue|(Ordered)?(Map)?Unstage")


class StepGraph:
    def __init__(self, mirror: Mirror, signature: Signature) -> None:
        self.mirror = mirror
        self.signature = signature
        self.roles = mirror.roles
        needed = set(map(user_name, mirror.needed_by(signature)))
        #: The user's nodes that the step runs, in the graph's order.
        self.nodes = {name: node for name, node in mirror.originals.items() if name in needed}
        self._users: dict[str, set[str]] = defaultdict(set)
        for name, node in self.nodes.items():
            for source in data_inputs(node):
                self._users[node_name(source)].add(name)
        #: The nodes that take the next batch from an input pipeline.
        self.readers = [node for node in self.nodes.values() if is_reader(node)]

    @functools.cached_property
    def is_training(self) -> bool:
        return any(Role.GRADIENT in self.roles[name] for name in self.nodes)

    @functools.cached_property
    def graph_has_gradients(self) -> bool:
        return any(Role.GRADIENT in self.roles[name] for name in list(self.mirror.originals))

    @functools.cached_property
    def runs_model(self) -> bool:
        """False for initializers, saves, and runs that only prepare data."""
        if self.is_training:
            return True
        if not self.readers and not self.signature.fetches:
            return False
        inner = (inner for node in self.nodes.values() for inner in self.with_bodies(node))
        if any(op_lists.family(node.op) in op_lists.CUBE for node in inner):
            return True
        data = {node.name for node in self.readers} | set(map(node_name, self.signature.feeds))
        weights = {
            name
            for name, node in self.nodes.items()
            if node.op in VARIABLE_OPS and Role.LIVE in self.roles[name]
        }
        mixed = self.downstream(data) & self.downstream(weights)
        return any(
            Role.UPKEEP not in self.roles[name]
            and self.mirror.schema.retypable_positions(self.nodes[name], tf.float32, tf.float16)[1]
            for name in mixed & self.nodes.keys()
        )

    def place(self, name: str) -> Place | None:
        """For an op of the backward pass, the place of the op whose gradient it computes."""
        return places.of_op(self.mirror.graph, self.roles.forward_of.get(name, name))

    def with_bodies(self, node: tf.NodeDef) -> Iterator[tf.NodeDef]:
        """`node`, and the nodes of the functions that it calls."""
        yield node
        for name, _ in called_functions(node, self.mirror.schema):
            for inner in self.mirror.functions[name].node_def:
                yield from self.with_bodies(inner)

    def downstream(self, names: Iterable[str]) -> set[str]:
        """`names`, and the nodes that use their values."""
        found = set(names)
        pending = list(found)
        while pending:
            users = self._users[pending.pop()] - found
            found |= users
            pending += users
        return found

    def uses(self, source: str) -> bool:
        return bool(self._users[node_name(source)])

    def upstream(self, names: Iterable[str], stop: Callable[[tf.NodeDef], bool]) -> set[str]:
        """`names` and all that they wait for, short of the nodes for which `stop` is true."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            node = self.nodes.get(pending.pop())
            if node is not None and node.name not in found and not stop(node):
                found.add(node.name)
                pending += map(node_name, node.input)
        return found

    def tensor(self, source: str) -> tf.Tensor:
        return self.mirror.graph.get_tensor_by_name(tensor_name(source))

    def can_fetch(self, tensor: tf.Tensor) -> bool:
        is_plain = tensor.dtype not in (tf.variant, tf.resource)
        return is_plain and self.mirror.graph.is_fetchable(tensor.op)


def is_reader(node: tf.NodeDef) -> bool:
    return _GIVES_INPUT.match(node.op) is not None
