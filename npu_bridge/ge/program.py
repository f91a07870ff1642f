"""A graph as this package works on it: only the nodes it needs, and the shard of each."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, node_name
from npu_bridge.graph.traversal import post_order
from npu_bridge.graph.walks import forward_sources, needed_by
from npu_bridge.models.model import Port, shape_of


class Shard(NamedTuple):
    """One part of a sharded graph."""

    virtual_stage: int = 0
    stage: int = 0
    replica: int = 0
    rank: int = 0


class ShardLayout(NamedTuple):
    """How many parts there are in each direction, and on which devices."""

    devices: tuple[int, ...]
    virtual_stages: int = 1
    stages: int = 1
    replicas: int = 1
    ranks: int = 1

    def shards(self) -> list[Shard]:
        return [Shard(*shard) for shard in itertools.product(*map(range, self[1:]))]

    def device_of(self, shard: Shard) -> int:
        return self.devices[(shard.stage * self.replicas + shard.replica) * self.ranks + shard.rank]


class Input(NamedTuple):
    name: str
    placeholder: str
    #: Whether replicas divide its rows, so that it must have as many as the others.
    is_batch: bool = False


@dataclass(frozen=True)
class Program:
    """A graph with its inputs, outputs and shards. Sharded or not, TensorFlow can run its nodes."""

    #: Inputs come before their users, and are written in full, ``node:index``.
    nodes: Nodes
    #: The functions and versions, without nodes.
    header: tf.GraphDef
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    targets: tuple[str, ...]
    layout: ShardLayout = ShardLayout((0,))  # noqa: RUF009 - immutable
    #: A node that is not listed is in the first shard, unless it floats: see `GraphStructure`.
    shards: Mapping[str, Shard] = field(default_factory=dict)

    @property
    def roots(self) -> list[str]:
        """The nodes that must be kept. An input stays even if nothing reads it."""
        inputs = [argument.placeholder for argument in self.inputs]
        return [*map(node_name, self.outputs), *self.targets, *inputs]

    def ports(self) -> list[Port]:
        ports = []
        for name, placeholder, _ in self.inputs:
            attrs = self.nodes[placeholder].attr
            dtype = np.dtype(tf.as_dtype(attrs["dtype"].type).as_numpy_dtype)
            shape = shape_of(tf.TensorShape(attrs["shape"].shape))
            ports.append(Port(name, f"{placeholder}:0", dtype, shape))
        return ports

    def graph_def(self, nodes: Iterable[tf.NodeDef]) -> tf.GraphDef:
        return tf.GraphDef(node=nodes, library=self.header.library, versions=self.header.versions)


def in_working_order(nodes: Nodes, roots: list[str]) -> dict[str, tf.NodeDef]:
    """Return the nodes that `roots` need, each as late as it can be.

    The longest chain of inputs comes first, so what a layer alone needs lies next to that layer.
    """
    sources = {name: forward_sources(nodes, name) for name in needed_by(nodes, roots)}
    back_edges = [name for name in nodes if name in sources and nodes[name].op in facts.BACK_EDGES]
    depths: dict[str, int] = {}
    for name in post_order([*roots, *back_edges], sources.__getitem__):
        depths[name] = 1 + max([depths.get(source, 0) for source in sources[name]], default=0)

    def deepest_first(names: list[str]) -> list[str]:
        return sorted(names, key=depths.__getitem__, reverse=True)

    order = post_order(deepest_first(roots) + back_edges, lambda name: deepest_first(sources[name]))
    return {name: nodes[name] for name in order}
