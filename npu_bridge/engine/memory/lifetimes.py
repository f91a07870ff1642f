"""Estimates a plan's peak activation memory from the lifetimes of its tensors.

Nodes run one at a time, in the order in which the script made them. A buffer lives from the node
that fills it to the last node that reads it. Tensors go by the names that inputs use: ``node``
for a first output, else ``node:index``.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.memory.needs import TensorSize, largest
from npu_bridge.engine.memory.sizes import TensorSizes
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.nodes import data_inputs, make_node, node_name, tensor_name
from npu_bridge.graph.roles import Role, Roles
from npu_bridge.graph.tags import HOST_TAG
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import needed_by

#: Input pipelines and checkpoints are the host's work, and so is whatever only they need.
_NOT_COMPUTED = facts.DATASETS | facts.FILLS_INPUT | facts.CHECKPOINTS | facts.Ops("Const")
#: A node whose results are no larger runs as soon as it can, as an update or a learning rate does.
_NEGLIGIBLE_BYTES = 64


class Peak(NamedTuple):
    nbytes: int = 0
    #: The largest of the tensors that are alive then.
    tensors: tuple[TensorSize, ...] = ()


@dataclass(slots=True)
class _Buffer:
    name: str
    nbytes: int
    #: The first and the last moment at which it is alive.
    start: int
    end: int
    #: The buffers that it may take over, and the one that it does.
    donors: Sequence[_Buffer] = ()
    taken_over: _Buffer | None = None


def estimate_peak(subgraph: RunSubgraph, element_counts: Mapping[str, int]) -> Peak:
    """Estimate the peak of a run's activations, in time linear in the number of its nodes."""
    signature, sizes = subgraph.signature, TensorSizes(subgraph.device_graph, element_counts)
    computed = needed_by(
        subgraph.ops, signature.roots, signature.supplied, lambda node: node.op in _NOT_COMPUTED
    )
    running = _running(subgraph, computed)
    nodes = [node for name, node in subgraph.ops.items() if name in computed]
    nodes = [node if node.name in running else _only_waiting(node) for node in nodes]
    read = {*map(_short, signature.fetches), *(source for node in nodes for source in node.input)}
    schedule = _Schedule(subgraph.device_graph.roles, sizes)
    for name in signature.feeds:
        if _short(name) in read:
            schedule.feed(name, sizes.of(name))
    for node in nodes:
        schedule.run(node)
    return _peak(schedule.finish(signature.fetches), schedule.now)


def _running(subgraph: RunSubgraph, computed: set[str]) -> set[str]:
    """Give the nodes whose values are used, and not only waited for as unused gradients are."""
    starts = [name for name in computed if subgraph.ops[name].op in facts.HAS_EFFECT]
    return reachable(
        [*starts, *map(node_name, subgraph.roots)],
        lambda name: map(node_name, data_inputs(subgraph.ops[name])) if name in computed else (),
    )


def _only_waiting(node: tf.NodeDef) -> tf.NodeDef:
    return make_node(node.name, "NoOp", (f"^{node_name(source)}" for source in node.input))


def _short(tensor: str) -> str:
    return tensor.removesuffix(":0")


class _Schedule:
    """Takes nodes with inputs before their users, and notes when each buffer is alive."""

    def __init__(self, roles: Roles, sizes: TensorSizes) -> None:
        self.now = 0
        self._roles = roles
        self._sizes = sizes
        #: When each tensor, or control input, is ready.
        self._moments: dict[str, int] = {}
        self._nbytes: dict[str, int] = {}
        self._buffers: list[_Buffer] = []
        self._buffer_of: dict[str, _Buffer] = {}
        self._initial_values: list[_Buffer] = []
        self._fed: set[str] = set()

    def feed(self, tensor: str, nbytes: int) -> None:
        self._fed.add(_short(tensor))
        self._nbytes[_short(tensor)] = nbytes
        self._allocate(_Buffer(_short(tensor), nbytes, 0, 0))

    def run(self, node: tf.NodeDef) -> None:
        name, op, sources = node.name, node.op, node.input[:]
        buffer_of, moments = self._buffer_of, self._moments
        sizes = enumerate(() if op == "NoOp" else self._sizes.of_outputs(name))
        outputs = {f"{name}:{index}" if index else name: size for index, size in sizes}
        self._nbytes.update(outputs)
        nbytes = sum(outputs.values())
        is_view = self._shares_buffers(op, sources, outputs) or op == "ReadVariableOp"
        if is_view or (nbytes and HOST_TAG in node.attr):
            nbytes = 0

        if nbytes > _NEGLIGIBLE_BYTES:
            moment = self.now = self.now + 1
        else:
            moment = max([moments.get(source, 0) for source in sources], default=0)
        for source in (*outputs, f"^{name}"):
            moments[source] = moment

        read = [buffer_of[source] for source in sources if source in buffer_of]
        if op not in facts.READS_NO_VALUES:
            for buffer in read:
                buffer.end = max(buffer.end, moment)
        if op in facts.ASSIGNS and (
            sources[1] in self._fed or Role.LIVE not in self._roles[sources[1]]
        ):
            self._initial_values += read
        if nbytes:
            donors = read if op in facts.WORKS_IN_PLACE else ()
            for output, size in outputs.items():
                self._allocate(_Buffer(output, size, moment, moment, donors))
            self._allocate(_Buffer(f"{name}:scratch", self._sizes.of_scratch(node), moment, moment))

    def finish(self, fetches: tuple[str, ...]) -> list[_Buffer]:
        for tensor in map(_short, fetches):
            if tensor in self._buffer_of:
                self._buffer_of[tensor].end = self.now + 1
        for buffer in self._buffers:
            for donor in buffer.donors:
                if donor.start < donor.end == buffer.start and donor.nbytes == buffer.nbytes:
                    donor.end -= 1
                    buffer.taken_over = donor
                    break
        while self._initial_values:
            buffer = self._initial_values.pop()
            if buffer.nbytes and buffer.taken_over is not None:
                self._initial_values.append(buffer.taken_over)
            buffer.nbytes = 0  # An initial value is made in its variable's memory.
        return self._buffers

    def _shares_buffers(self, op: str, sources: list[str], outputs: dict[str, int]) -> bool:
        """If `outputs` are views, give them the buffers of their inputs."""
        if op == "IdentityN":
            bases = sources
        elif op in facts.VIEWS or (
            op in facts.VIEWS_IF_WHOLE and sum(outputs.values()) == self._nbytes.get(sources[0])
        ):
            bases = sources[:1] * len(outputs)
        else:
            return False
        for view, base in zip(outputs, bases, strict=False):
            if base in self._buffer_of:
                self._buffer_of[view] = self._buffer_of[base]
        return True

    def _allocate(self, buffer: _Buffer) -> None:
        if buffer.nbytes:
            self._buffers.append(buffer)
            self._buffer_of[buffer.name] = buffer


def _peak(buffers: list[_Buffer], last_moment: int) -> Peak:
    changes = [0] * (last_moment + 3)
    for buffer in buffers:
        changes[buffer.start] += buffer.nbytes
        changes[buffer.end + 1] -= buffer.nbytes
    totals = list(itertools.accumulate(changes))
    moment = totals.index(max(totals))
    alive = ((shown(tensor_name(b.name)), b.nbytes) for b in buffers if b.start <= moment <= b.end)
    return Peak(totals[moment], largest(alive))
