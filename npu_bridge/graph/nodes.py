"""Reading and making ``NodeDef``s."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

Nodes = Mapping[str, tf.NodeDef]

#: What follows this in a name is the engine's own.
OWN_MARK = "/_npu_"
_ABRIDGED_TAG = "_npu_abridged"
_LARGE_CONSTANT_BYTES = 1 << 16


def split_input(source: str) -> tuple[str, int | None]:
    """The node and the output index that an input names. A control input has no index."""
    if source.startswith("^"):
        return source[1:], None
    name, _, index = source.partition(":")
    return name, int(index or 0)


def node_name(source: str) -> str:
    return source.lstrip("^").partition(":")[0]


def user_name(name: str) -> str:
    """The user's node that a node of the device graph stands for, or works for."""
    return name.partition(OWN_MARK)[0]


def tensor_name(source: str) -> str:
    """A data input in its full form, ``node:index``."""
    return source if ":" in source else f"{source}:0"


def data_inputs(node: tf.NodeDef) -> list[str]:
    return [source for source in node.input if not source.startswith("^")]


def control_inputs(node: tf.NodeDef) -> list[str]:
    return [source for source in node.input if source.startswith("^")]


def make_node(name: str, op: str, inputs: Iterable[str] = (), **attrs: Any) -> tf.NodeDef:
    """Make a node whose attributes are given as ``AttrValue``s, types, bools, ints or text."""
    return tf.NodeDef(
        name=name, op=op, input=inputs, attr={key: _attr(value) for key, value in attrs.items()}
    )


def make_const(name: str, value: Any, dtype: tf.DType, after: str | None = None) -> tf.NodeDef:
    """Make a constant. Inside a v1 loop it must come `after` a node of that loop.

    Elsewhere it must not: that node would then run even when its output is fed.
    """
    tensor = tf.AttrValue(tensor=tf.make_tensor_proto(value, dtype))
    return make_node(name, "Const", [f"^{after}"] if after else [], dtype=dtype, value=tensor)


def make_placeholder(name: str, dtype: int | tf.DType, shape: Any = None) -> tf.NodeDef:
    declared = tf.AttrValue(shape=tf.TensorShape(shape).as_proto())
    return make_node(name, "Placeholder", dtype=tf.as_dtype(dtype), shape=declared)


def altered(node: tf.NodeDef, inputs: Iterable[str], name: str | None = None) -> tf.NodeDef:
    """Copy a node with other inputs. Graphs share their nodes, so none is changed in place."""
    copied = tf.NodeDef()
    copied.CopyFrom(node)
    copied.name, copied.input[:] = name or node.name, list(inputs)
    return copied


def largest_finite(constant: tf.NodeDef) -> float:
    """The largest finite magnitude in a float32 constant."""
    # A literal that repeats one value is stored once, whatever its shape.
    literal = constant.attr["value"].tensor
    packed = np.frombuffer(literal.tensor_content, np.float32)
    values = packed if packed.size else np.array(literal.float_val, np.float32)
    finite = np.isfinite(values)
    return float(max(values.max(initial=0, where=finite), -values.min(initial=0, where=finite)))


def abridged(node: tf.NodeDef) -> tf.NodeDef:
    """Reduce a large constant to its type, its shape and its `largest_finite` value."""
    if node.op != "Const" or node.ByteSize() < _LARGE_CONSTANT_BYTES:
        return node
    attrs = {key: value for key, value in node.attr.items() if key != "value"}
    short = tf.NodeDef(name=node.name, op="Const", input=node.input, device=node.device, attr=attrs)
    short.attr[_ABRIDGED_TAG].b = True
    literal, summary = node.attr["value"].tensor, short.attr["value"].tensor
    summary.dtype = literal.dtype
    summary.tensor_shape.CopyFrom(literal.tensor_shape)
    if literal.dtype == tf.float32.as_datatype_enum:
        summary.float_val.append(largest_finite(node))
    return short


def is_abridged(node: tf.NodeDef) -> bool:
    return _ABRIDGED_TAG in node.attr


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
