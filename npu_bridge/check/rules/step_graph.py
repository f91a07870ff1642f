"""The part of a graph that one step runs, with the queries that the rules need."""

from __future__ import annotations

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable

import tensorflow.compat.v1 as tf

from npu_bridge.check.report import rank_steps
from npu_bridge.check.report.findings import Finding
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts, imported
from npu_bridge.graph.inlined import caller_of, is_boundary, shown
from npu_bridge.graph.nodes import data_inputs, node_name, tensor_name
from npu_bridge.graph.roles import Role
from npu_bridge.graph.source_lines import SourceLine
from npu_bridge.graph.traced_op import FORWARD
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import needed_by

#: Ops that feed the model or report on it. They, and what only they need, are outside it.
_OUTSIDE_MODEL = facts.REPORTS | facts.CHECKPOINTS | facts.FILLS_INPUT | facts.READS_INPUT
#: Ignored when ranks' graphs are compared, so that one rank may also fetch a variable's value.
_NO_WORK = facts.PASSES_ON | facts.VARIABLES | facts.Ops("Const NoOp ReadVariableOp")


class StepGraph:
    def __init__(self, subgraph: RunSubgraph) -> None:
        self.subgraph = subgraph
        self.device_graph = subgraph.device_graph
        self.signature = subgraph.signature
        self.roots = subgraph.roots
        self.roles = subgraph.device_graph.roles
        #: The user's nodes that the step runs, in the graph's order and with calls inlined.
        self.nodes = subgraph.ops
        self._users: dict[str, set[str]] = defaultdict(set)
        for name, node in self.nodes.items():
            for source in data_inputs(node):
                self._users[node_name(source)].add(name)
        #: The nodes that take the next batch from an input pipeline.
        self.readers = [node for node in self.nodes.values() if node.op in facts.READS_INPUT]

    @functools.cached_property
    def model(self) -> set[str]:
        """The nodes that a card would run."""
        return self.upstream(self.roots, lambda node: node.op in _OUTSIDE_MODEL)

    @functools.cached_property
    def is_training(self) -> bool:
        return any(Role.GRADIENT in self.roles[name] for name in self.nodes)

    @functools.cached_property
    def graph_has_gradients(self) -> bool:
        return any(
            Role.GRADIENT in self.roles[name] for name in list(self.device_graph.inlined.nodes)
        )

    @functools.cached_property
    def runs_model(self) -> bool:
        """Whether the step runs the model, unlike an initializer, a save or data preparation."""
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
            self.device_graph.schema.data_positions(self.nodes[name], dtype)[1]
            for name in mixed
            for dtype in (tf.float32, tf.float16, tf.float64)
        )

    @functools.cached_property
    def summary(self) -> rank_steps.StepSummary | None:
        """What is compared between ranks, or None if the step has no collective."""
        if not any(name in self.nodes for name in self.device_graph.inlined.collectives):
            return None
        run = self.upstream(self.roots, lambda node: node.op in facts.READS_INPUT)
        ignored = _NO_WORK
        if self.device_graph.graph.building_function:  # The root of a broadcast assigns nothing.
            ignored = _NO_WORK | facts.Ops("AssignVariableOp")
        ops = sorted(f"{n} {self.nodes[n].op}" for n in run if self.nodes[n].op not in ignored)
        roots = [
            rank_steps.Root(name, self.nodes[name].op, *(self.source_line(name) or (None, None)))
            for name in dict.fromkeys(map(node_name, self.roots))
            if name in self.nodes
        ]
        digest = hashlib.sha256(repr(ops).encode()).hexdigest()
        return rank_steps.StepSummary(digest, len(ops), roots)

    @functools.cached_property
    def shape_switches(self) -> list[str]:
        """The switches of v1 loops, and of v1 branches on a tensor of unknown shape."""
        return [name for name, node in self.nodes.items() if self._depends_on_shape(node)]

    def _depends_on_shape(self, node: tf.NodeDef) -> bool:
        if node.op not in facts.SWITCHES or is_boundary(node) or node.name not in self.model:
            return False
        if self.subgraph.traced(node.name).phase != FORWARD:
            return False
        if not tf.as_dtype(node.attr["T"].type).is_floating:  # As in the asserts of tf.losses.
            return False
        if node.name in self.device_graph.inlined.frames or self.is_in_function(node.name):
            return True
        return not self.tensor(node.name).shape.is_fully_defined()

    def gives_floats(self, name: str) -> bool:
        types = self.device_graph.schema.output_types(self.device_graph.inlined.nodes[name])
        return any(tf.as_dtype(dtype).is_floating for dtype in types)

    def source_line(self, name: str) -> SourceLine | None:
        return self.subgraph.source_line(name)

    def label(self, name: str) -> str:
        """Return an op's name and type, as the user knows them."""
        return f"{shown(name)} ({imported.shown_type(self.device_graph.inlined.original(name))})"

    def finding(self, name: str, kind: str, grade: str, message: str, remedy: str) -> Finding:
        """Return a finding about the op `name`, at the line that builds it."""
        return Finding(kind, grade, message, remedy, self.source_line(name), shown(name))

    def downstream(
        self, names: Iterable[str], stop: Callable[[str], bool] = lambda name: False
    ) -> set[str]:
        """Return `names` and the nodes that depend on their values, not going past a `stop`."""
        return reachable(names, lambda name: () if stop(name) else self._users[name])

    def uses(self, source: str) -> bool:
        return bool(self._users[node_name(source)])

    def upstream(self, roots: Iterable[str], stop: Callable[[tf.NodeDef], bool]) -> set[str]:
        """Return the nodes that `roots` depend on, short of those for which `stop` is true."""
        return needed_by(self.nodes, roots, self.signature.supplied, stop)

    def is_in_function(self, source: str) -> bool:
        """Whether a tensor is inside a function, so that the graph cannot look it up."""
        return bool(caller_of(node_name(source)))

    def tensor(self, source: str) -> tf.Tensor:
        return self.device_graph.graph.get_tensor_by_name(tensor_name(source))

    def can_fetch(self, tensor: tf.Tensor) -> bool:
        is_plain = tensor.dtype not in (tf.variant, tf.resource)
        return is_plain and self.device_graph.graph.is_fetchable(tensor.op)
