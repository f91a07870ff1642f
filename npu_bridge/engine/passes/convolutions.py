"""Gives the gradients of convolutions the forms that TensorFlow computes fastest."""

from __future__ import annotations

import math

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered, control_inputs, make_const, make_node, user_name

MOST_ELEMENTS = 2**26
_GRADIENTS = ("Conv2DBackpropFilter", "Conv2DBackpropInput")


def as_product(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """With a filter of one pixel, each gradient is a matrix product."""
    if node.op not in _GRADIENTS or (op := _original(node, scope)) is None:
        return [node]
    is_for_filter = node.op == "Conv2DBackpropFilter"
    kernel = (op.outputs[0] if is_for_filter else op.inputs[1]).shape
    x, dy = (op.inputs[0] if is_for_filter else op.outputs[0]).shape, op.inputs[2].shape
    if not all(shape.rank == 4 and shape[1:].is_fully_defined() for shape in (kernel, x, dy)):
        return [node]
    (*pixel, channels, filters), image = kernel.as_list(), x.as_list()[1:3]
    is_plain = (
        (op.get_attr("T"), op.get_attr("data_format")) == (tf.float32, b"NHWC")
        and op.get_attr("padding") != b"EXPLICIT"
        and {*pixel, *op.get_attr("strides"), *op.get_attr("dilations")} == {1}
        and (x.as_list()[3], dy.as_list()[1:]) == (channels, [*image, filters])
    )
    if not (is_plain and channels * filters * math.prod(image)):
        return [node]

    prefix, added = f"{node.name}/_npu_product", list[tf.NodeDef]()

    def matrix(position: int, width: int) -> str:
        shape = make_const(f"{prefix}/shape_{position}", [-1, width], tf.int32)
        inputs = [scope.as_read_by(node, position, added), shape.name, *control_inputs(node)]
        added.extend([shape, _reshape(f"{prefix}/{position}", inputs)])
        return added[-1].name

    if is_for_filter:
        inputs, shape = [matrix(0, channels), matrix(2, filters)], node.input[1]
    else:
        inputs, shape = [matrix(2, filters), matrix(1, filters)], node.input[0]
    turns = {"transpose_a": is_for_filter, "transpose_b": not is_for_filter}
    product = make_node(prefix, "MatMul", inputs, T=tf.float32, **turns)
    return [*added, product, _reshape(node.name, [prefix, shape])]


def _reshape(name: str, inputs: list[str]) -> tf.NodeDef:
    return make_node(name, "Reshape", inputs, T=tf.float32, Tshape=tf.int32)


def _original(node: tf.NodeDef, scope: Scope) -> tf.Operation | None:
    """The user's op, which knows its shapes. A new constant needs a place outside loops."""
    if scope.is_function or scope.is_in_loop(node.name):
        return None
    return scope.outline.schema.graph.get_operation_by_name(user_name(node.name))


def in_parts(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """For a very large batch, oneDNN falls back to a kernel that is fifty times slower."""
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
