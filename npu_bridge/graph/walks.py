"""Walks over the nodes of a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, node_name, tensor_name
from npu_bridge.graph.traversal import post_order, reachable

#: The v1 loops around a node, outermost first.
Frames = tuple[bytes, ...]


def needed_by(
    nodes: Nodes,
    roots: Iterable[str],
    fed: Collection[str] = (),
    stop: Callable[[tf.NodeDef], bool] | None = None,
) -> set[str]:
    """Return the nodes that must run to give `roots`, when the tensors `fed` are supplied.

    A node for which `stop` holds is left out, and so is what only it needs.
    """

    def producers(sources: Iterable[str]) -> Iterator[str]:
        for source in sources:
            name = node_name(source)
            if not (fed and tensor_name(source) in fed) and not (stop and stop(nodes[name])):
                yield name

    return reachable(producers(roots), lambda name: producers(nodes[name].input))


def inputs_first(nodes: Iterable[tf.NodeDef]) -> list[tf.NodeDef]:
    """Keep the order, but move each node ahead of its users. Back edges of v1 loops stay."""
    by_name = {node.name: node for node in nodes}
    return [by_name[n] for n in post_order(by_name, lambda name: forward_sources(by_name, name))]


def forward_sources(nodes: Nodes, name: str) -> list[str]:
    """Return the producers of a node's inputs that are in `nodes`, without a loop's back edge."""
    sources = [source for source in map(node_name, nodes[name].input) if source in nodes]
    if nodes[name].op in facts.MERGES:
        return [source for source in sources if nodes[source].op not in facts.BACK_EDGES]
    return sources


def origin_of(nodes: Nodes, source: str) -> tf.NodeDef:
    """Find the node whose output reaches `source` unchanged, as a handle through an ``Enter``."""
    node = nodes[node_name(source)]
    while node.op in facts.PASSES_ON and node.op not in facts.PLACEHOLDERS:
        node = nodes[node_name(node.input[0])]
    return node


def record_frames(nodes: Iterable[tf.NodeDef], frames: dict[str, Frames]) -> None:
    """Add to `frames` the v1 loops around each node that is in one. Inputs must come first."""
    for node in nodes:
        around: Frames = ()
        if frames:
            around = max((frames.get(node_name(s), ()) for s in node.input), key=len, default=())
        if node.op in facts.ENTERS:
            around = (*around, node.attr["frame_name"].s)
        elif node.op in facts.EXITS:
            around = around[:-1]
        if around:
            frames[node.name] = around
