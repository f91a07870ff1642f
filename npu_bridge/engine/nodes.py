"""Reading and walking ``NodeDef``s."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

Nodes = Mapping[str, tf.NodeDef]

VARIABLE_OPS = frozenset({"Variable", "VariableV2", "VarHandleOp"})
VARIABLE_READS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd"})
_DEPTH_CHANGE = {"Enter": 1, "RefEnter": 1, "Exit": -1, "RefExit": -1}


def split_input(source: str) -> tuple[str, int | None]:
    """The node and the output index that an input names. A control input has no index."""
    if source.startswith("^"):
        return source[1:], None
    name, _, index = source.partition(":")
    return name, int(index or 0)


def node_name(source: str) -> str:
    return source.lstrip("^").partition(":")[0]


def user_name(name: str) -> str:
    """The user's node that a node of the mirror stands for, or works for."""
    return name.partition("/_npu_")[0]


def tensor_name(source: str) -> str:
    """A data input in its full form, ``node:index``."""
    return source if ":" in source else f"{source}:0"


def needed_by(nodes: Nodes, roots: Iterable[str], fed: Collection[str] = ()) -> set[str]:
    """The nodes that must run to give `roots`, when the tensors `fed` are supplied."""
    needed: set[str] = set()
    pending = list(roots)
    while pending:
        source = pending.pop()
        name = node_name(source)
        if name not in needed and not (fed and tensor_name(source) in fed):
            needed.add(name)
            pending.extend(nodes[name].input)
    return needed


def inputs_first(nodes: list[tf.NodeDef]) -> list[tf.NodeDef]:
    """Sort `nodes` so that each follows its inputs, but for the back edges of v1 loops."""
    by_name = {node.name: node for node in nodes}
    forward = {name for name, node in by_name.items() if not node.op.endswith("NextIteration")}
    edges = {node.name: [n for n in map(node_name, node.input) if n in forward] for node in nodes}
    return [by_name[name] for name in graphlib.TopologicalSorter(edges).static_order()]


def record_loop_depths(nodes: Iterable[tf.NodeDef], depths: dict[str, int]) -> None:
    """Note in how many v1 loops the outputs of each node are. Inputs must come before users."""
    for node in nodes:
        outer = max((depths.get(node_name(source), 0) for source in node.input), default=0)
        depths[node.name] = outer + _DEPTH_CHANGE.get(node.op, 0)


def data_inputs(node: tf.NodeDef) -> list[str]:
    return [source for source in node.input if not source.startswith("^")]


def make_node(name: str, op: str, inputs: Iterable[str] = (), **attrs: Any) -> tf.NodeDef:
    """A node whose attributes are given as ``AttrValue``s, types, bools, ints or text."""
    return tf.NodeDef(
        name=name, op=op, input=inputs, attr={key: _attr(value) for key, value in attrs.items()}
    )


def make_const(name: str, value: Any, dtype: tf.DType, after: str | None = None) -> tf.NodeDef:
    """A constant. Inside a v1 loop it must come `after` a node of that loop.

    Elsewhere it must not: that node would then run even when its output is fed.
    """
    tensor = tf.AttrValue(tensor=tf.make_tensor_proto(value, dtype))
    return make_node(name, "Const", [f"^{after}"] if after else [], dtype=dtype, value=tensor)


def altered(node: tf.NodeDef, inputs: Iterable[str], name: str | None = None) -> tf.NodeDef:
    """A copy with other inputs. Graphs share their nodes, so none is changed in place."""
    copied = tf.NodeDef()
    copied.CopyFrom(node)
    copied.name, copied.input[:] = name or node.name, list(inputs)
    return copied


def copy_into(scope: str, node: tf.NodeDef, inputs: Iterable[str]) -> tf.NodeDef:
    """A copy that can run in the same graph as `node`, in a loop frame of its own."""
    copied = altered(node, inputs, f"{scope}/{node.name}")
    copied.attr.pop("_class", None)
    if "frame_name" in copied.attr:
        copied.attr["frame_name"].s += scope.encode()
    return copied


def type_list(types: Iterable[int]) -> tf.AttrValue:
    return tf.AttrValue(list=tf.AttrValue.ListValue(type=types))


def _attr(value: Any) -> tf.AttrValue:
    if isinstance(value, tf.DType):
        return tf.AttrValue(type=value.as_datatype_enum)
    if isinstance(value, bool):
        return tf.AttrValue(b=value)
    if isinstance(value, int):
        return tf.AttrValue(i=value)
    return tf.AttrValue(s=value.encode()) if isinstance(value, str) else value
