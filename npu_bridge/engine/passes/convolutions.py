"""Keeps convolutions away from the cases in which oneDNN is very slow, or crashes."""

from __future__ import annotations

import math

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered, make_const, make_node, user_name

MOST_ELEMENTS = 2**26


def _original(node: tf.NodeDef, scope: Scope) -> tf.Operation | None:
    """Give the user's op, which knows its shapes, unless it is in a function or a loop."""
    if scope.is_function or scope.is_in_loop(node.name):
        return None
    return scope.inlined.schema.graph.get_operation_by_name(user_name(node.name))


def unfused(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Keep a depthwise convolution with explicit padding from being fused with its bias.

    oneDNN's fused kernel has no such padding, and aborts the process.
    """
    if node.op != "DepthwiseConv2dNative" or node.attr["padding"].s != b"EXPLICIT":
        return [node]
    inner = altered(node, node.input, f"{node.name}/_npu_unfused")
    # TensorFlow's optimizer would remove an Identity.
    return [inner, make_node(node.name, "Snapshot", [inner.name], T=node.attr["T"])]


def in_parts(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Split a filter gradient's batch. On a very large one, oneDNN is fifty times slower."""
    if node.op != "Conv2DBackpropFilter" or (op := _original(node, scope)) is None:
        return [node]
    x, _, dy = (tensor.shape for tensor in op.inputs)
    if not (x.is_fully_defined() and dy.is_fully_defined() and x[0] == dy[0]):
        return [node]
    rows = int(x[0])
    count = min(rows, math.ceil(max(x.num_elements(), dy.num_elements()) / MOST_ELEMENTS))
    if count < 2:
        return [node]

    prefix, dtype = f"{node.name}/_npu_parts", node.attr["T"]
    sizes = make_const(f"{prefix}/sizes", [(rows + i) // count for i in range(count)], tf.int32)
    axis = make_const(f"{prefix}/axis", 0, tf.int32)
    added = [sizes, axis]
    for position in (0, 2):
        inputs = [scope.as_read_by(node, position, added), sizes.name, axis.name]
        attrs = {"T": dtype, "Tlen": tf.int32, "num_split": count}
        added.append(make_node(f"{prefix}/{position}", "SplitV", inputs, **attrs))
    parts = [
        altered(
            node,
            [f"{prefix}/0:{i}", node.input[1], f"{prefix}/2:{i}", *node.input[3:]],
            f"{prefix}/gradient_{i}",
        )
        for i in range(count)
    ]
    total = make_node(node.name, "AddN", [part.name for part in parts], T=dtype, N=count)
    return [*added, *parts, total]
