"""Keeps convolutions away from the cases in which oneDNN is slow, or crashes."""

from __future__ import annotations

import math

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered, control_inputs, make_const, make_node, user_name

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


def pointwise_as_product(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Compute the gradient of a 1 x 1 filter as one matrix product, which reorders no image."""
    if node.op != "Conv2DBackpropFilter" or node.attr["T"].type != tf.float32:
        return [node]
    op = _original(node, scope)
    if op is None or op.type != node.op or not (channels := _pointwise_channels(op)):
        return [node]
    prefix = f"{node.name}/_npu_product"
    added: list[tf.NodeDef] = []
    for position, count in zip((0, 2), channels, strict=True):
        shape = make_const(f"{prefix}/shape_{position}", [-1, count], tf.int32)
        inputs = [scope.as_read_by(node, position, added), shape.name, *control_inputs(node)]
        added += [shape, make_node(f"{prefix}/{position}", "Reshape", inputs, T=tf.float32)]
    rows = [f"{prefix}/0", f"{prefix}/2"]
    product = make_node(prefix, "MatMul", rows, T=tf.float32, transpose_a=True)
    return [*added, product, make_node(node.name, "Reshape", [prefix, node.input[1]], T=tf.float32)]


def _pointwise_channels(op: tf.Operation) -> tuple[int, int] | None:
    """Give the channels in and out, if the shapes leave only the batch open and all is plain."""
    shapes = [op.inputs[0].shape[1:], op.inputs[2].shape[1:], op.outputs[0].shape]
    if not all(shape.num_elements() for shape in shapes) or op.get_attr("padding") == b"EXPLICIT":
        return None
    x, dy, kernel = (shape.as_list() for shape in shapes)
    axis = 0 if op.get_attr("data_format") == b"NCHW" else -1
    channels = x.pop(axis), dy.pop(axis)
    is_dense = op.get_attr("strides") == op.get_attr("dilations") == [1, 1, 1, 1]
    return channels if is_dense and x == dy and kernel == [1, 1, *channels] else None
