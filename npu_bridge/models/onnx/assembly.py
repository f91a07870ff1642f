"""Turns what the ops' functions have built into a frozen graph, as `graph.imported` lays it out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts, imported
from npu_bridge.graph.nodes import data_inputs, make_node, node_name, tensor_name, type_list
from npu_bridge.graph.walks import needed_by
from npu_bridge.models.onnx.node import UNROUNDED_TAG, Array
from npu_bridge.ops.layers.activations import CARD_OP_TAG, INSIDE


class BuiltNode(NamedTuple):
    type: str
    card_family: str | None


def assemble(
    graph: tf.Graph, built: Mapping[str, BuiltNode], weights: dict[str, Array], ends: Sequence[str]
) -> tf.GraphDef:
    """Give what `ends` need of `graph`, in which `weights` are placeholders. They are used up."""
    whole = graph.as_graph_def()
    nodes = {node.name: node for node in whole.node}
    needed = needed_by(nodes, ends)
    groups: dict[str, list[tf.NodeDef]] = defaultdict(list)
    for name, node in nodes.items():
        if name in needed:
            groups[imported.owner(name)].append(node)

    frozen = tf.GraphDef(versions=whole.versions, library=whole.library)
    for name in sorted(groups, key={name: i for i, name in enumerate(nodes)}.__getitem__):
        if name in built:
            frozen.node.extend(_tagged(graph, groups[name], built[name]))
        elif name in weights:
            _write_constant(frozen.node.add(name=name, op="Const"), weights.pop(name))
        else:
            frozen.node.extend(groups[name])
    return frozen


def _write_constant(node: tf.NodeDef, array: Array) -> None:
    """Fill `node` in place, since each copy of a message copies its weights."""
    value = node.attr["value"].tensor
    node.attr["dtype"].type = value.dtype = tf.as_dtype(array.dtype).as_datatype_enum
    value.tensor_shape.CopyFrom(tf.TensorShape(array.shape).as_proto())
    value.tensor_content = array.tobytes()


def _tagged(graph: tf.Graph, group: list[tf.NodeDef], built: BuiltNode) -> list[tf.NodeDef]:
    *parts, own = group
    sources = _sources(group, own.name)
    readers = [node for node in group if UNROUNDED_TAG not in node.attr]
    data = _sources(readers, own.name)
    floats = [s for s in data if graph.get_tensor_by_name(s).dtype == tf.float32]
    if only := _only_op(graph, parts, own, built):
        parts.remove(only)
        only.name, own = own.name, only
    elif built.card_family and floats:
        entry = _entry(own.name, floats, readers)
        parts.insert(0, entry)
        for node in (entry, own):
            node.attr[imported.ENTRY_TAG].s = entry.name.encode()
            node.attr[CARD_OP_TAG].s = built.card_family.encode()
    for node in (*parts, own):
        node.attr[imported.TYPE_TAG].s = built.type.encode()
        if node is not own and CARD_OP_TAG not in node.attr:
            node.attr[CARD_OP_TAG].s = INSIDE.encode()
    own.attr[imported.INPUTS_TAG].list.SetInParent()
    own.attr[imported.INPUTS_TAG].list.s.extend(source.encode() for source in sources)
    return [*parts, own]


def _sources(nodes: list[tf.NodeDef], owner: str) -> list[str]:
    """Give the tensors that `nodes` take from outside the node `owner` and its parts."""
    taken = (tensor_name(source) for node in nodes for source in data_inputs(node))
    return [s for s in dict.fromkeys(taken) if imported.owner(node_name(s)) != owner]


def _only_op(
    graph: tf.Graph, parts: list[tf.NodeDef], own: tf.NodeDef, built: BuiltNode
) -> tf.NodeDef | None:
    """Give the one op that does all the work, and so can be the own node, if there is one."""
    working = [node for node in parts if node.op != "Const"]
    if len(working) != 1:
        return None
    only = working[0]
    outputs = [tensor.name for tensor in graph.get_operation_by_name(only.name).outputs]
    is_same_op = facts.family(only.op) == built.card_family or (
        built.card_family is None and (only.op in facts.MOVES or only.op == "Cast")
    )
    return only if is_same_op and list(map(tensor_name, own.input)) == outputs else None


def _entry(name: str, floats: list[str], readers: list[tf.NodeDef]) -> tf.NodeDef:
    """Make the entry of the node `name`, and have `readers` take `floats` from there."""
    types = type_list([tf.float32.as_datatype_enum] * len(floats))
    entry = make_node(f"{name}{imported.PART_MARK}_entry", "IdentityN", floats, T=types)
    passed = {source: f"{entry.name}:{index}" for index, source in enumerate(floats)}
    for node in readers:
        node.input[:] = [passed.get(tensor_name(source), source) for source in node.input]
    return entry
