"""Cuts a graph of its own out of a program, and puts such graphs together again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import tensorflow.compat.v1 as tf

from npu_bridge.ge.program import Program
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.ge.tensors import Tensors
from npu_bridge.graph.nodes import altered, make_node, make_placeholder, node_name

#: On a placeholder, the tensor of another part that it is fed.
_FROM_TAG = "_npu_from"
#: The nodes of other parts that must have run first.
_AFTER_TAG = "_npu_after"


def receiver_name(tensor: str) -> str:
    return tensor.replace(":", "/npu_received_")


def sender_name(tensor: str) -> str:
    return tensor.replace(":", "/npu_sent_")


def sender(tensor: str, tensors: Tensors) -> tf.NodeDef:
    """Make the node that a run fetches. Grappler drops a batch norm's outputs that none reads."""
    dtype = tensors.of(tensor).dtype.base_dtype
    return make_node(sender_name(tensor), "Identity", [tensor], T=dtype)


def cut_out(
    program: Program,
    structure: GraphStructure,
    tensors: Tensors,
    names: Sequence[str],
    piece_of: Mapping[str, object],
) -> list[tf.NodeDef]:
    """Copy the nodes `names` with the floating ones they need, and cut edges between pieces."""
    nodes = {name: program.nodes[name] for name in structure.floating_sources(names)}
    for name in names:
        node, inputs, after = program.nodes[name], [], []
        for source in node.input:
            if piece_of.get(node_name(source), piece_of[name]) == piece_of[name]:
                inputs.append(source)
            elif source.startswith("^"):
                after.append(source[1:].encode())
            else:
                receiver = _receiver(source, tensors)
                nodes.setdefault(receiver.name, receiver)
                inputs.append(f"{receiver.name}:0")
        nodes[name] = altered(node, inputs)
        if after:
            nodes[name].attr[_AFTER_TAG].list.s.extend(after)
    return list(nodes.values())


def join(pieces: Iterable[tf.NodeDef]) -> dict[str, tf.NodeDef]:
    """Undo `cut_out`."""
    nodes = {node.name: node for node in pieces}
    sent = {f"{n}:0": v.attr[_FROM_TAG].s.decode() for n, v in nodes.items() if _FROM_TAG in v.attr}
    joined = {}
    for name, node in nodes.items():
        after = node.attr[_AFTER_TAG].list.s if _AFTER_TAG in node.attr else ()
        inputs = [sent.get(source, source) for source in node.input]
        joined[name] = altered(node, [*inputs, *(f"^{other.decode()}" for other in after)])
        joined[name].attr.pop(_AFTER_TAG, None)
    return joined


def _receiver(tensor: str, tensors: Tensors) -> tf.NodeDef:
    info = tensors.of(tensor)
    node = make_placeholder(receiver_name(tensor), info.dtype.base_dtype, info.shape)
    node.attr[_FROM_TAG].s = tensor.encode()
    return node
