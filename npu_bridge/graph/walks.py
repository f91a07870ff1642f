"""Walks over the nodes of a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, node_name, tensor_name

#: The v1 loops around a node, outermost first.
Frames = tuple[bytes, ...]


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """`starts`, their neighbours, and so on."""
    found = set(starts)
    pending = list(found)
    while pending:
        for name in neighbours(pending.pop()):
            if name not in found:
                found.add(name)
                pending.append(name)
    return found


def needed_by(
    nodes: Nodes,
    roots: Iterable[str],
    fed: Collection[str] = (),
    stop: Callable[[tf.NodeDef], bool] | None = None,
) -> set[str]:
    """The nodes that must run to give `roots`, when the tensors `fed` are supplied.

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
    waiting = {node.name: node for node in nodes}
    ordered = []
    for name in list(waiting):
        path = [(node, iter(node.input))] if (node := waiting.pop(name, None)) else []
        while path:
            node, sources = path[-1]
            for source in map(node_name, sources):
                found = waiting.get(source)
                if found and not (node.op in facts.MERGES and found.op in facts.BACK_EDGES):
                    path.append((waiting.pop(source), iter(found.input)))
                    break
            else:
                ordered.append(path.pop()[0])
    return ordered


def origin_of(nodes: Nodes, source: str) -> tf.NodeDef:
    """The node whose output reaches `source` unchanged, such as the handle behind an ``Enter``."""
    node = nodes[node_name(source)]
    while node.op in facts.PASSES_ON and node.op not in facts.PLACEHOLDERS:
        node = nodes[node_name(node.input[0])]
    return node


def record_frames(nodes: Iterable[tf.NodeDef], frames: dict[str, Frames]) -> None:
    """Note the v1 loops around the outputs of each node that is in one. Inputs must come first."""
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
