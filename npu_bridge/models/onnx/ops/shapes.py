"""Ops that read a shape, give values another shape, or make a tensor of some shape."""

from __future__ import annotations

import math

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.models.onnx.node import Node, Results, UnsupportedError, op
from npu_bridge.models.onnx.ops.dimensions import rank_of
from npu_bridge.models.onnx.ops.elementwise import element_type
from npu_bridge.models.onnx.ops.operands import (
    computed_in,
    from_front,
    integer,
    integers,
    known_integers,
    scalar,
    size_of,
    sizes_of,
    vector,
)


@op("Identity", None)
def _identity(node: Node) -> tf.Tensor:
    return node.input(0)


@op("Dropout", None)
def _dropout(node: Node) -> Results:
    if node.has_input(2) and node.required_constant(2).any():
        raise UnsupportedError("training_mode=True")
    node.attribute("ratio")  # Only training uses these two.
    node.attribute("seed")
    x = node.input(0)
    mask_type = tf.bool if node.opset >= 10 else x.dtype
    return x, tf.ones_like(x, mask_type) if node.has_output(1) else None


@op("Shape", None)
def _shape(node: Node) -> tf.Tensor:
    shape = tf.shape(node.input(0), out_type=tf.int64)
    start, end = node.attribute("start"), node.attribute("end")
    return shape[start:end] if start or end is not None else shape


@op("Size", None)
def _size(node: Node) -> tf.Tensor:
    return tf.size(node.input(0), out_type=tf.int64)


@op("Reshape", None)
def _reshape(node: Node) -> tf.Tensor:
    x, shape = node.input(0), integers(node, 1)
    if node.attribute("allowzero"):
        return tf.reshape(x, shape)
    # A 0 stands for the input's size on the same axis.
    if isinstance(shape, list):
        return tf.reshape(x, vector([size or size_of(x, i) for i, size in enumerate(shape)]))
    own = tf.concat([tf.shape(x, out_type=tf.int64), tf.zeros_like(shape)], 0)[: tf.size(shape)]
    return tf.reshape(x, tf.where_v2(tf.equal(shape, 0), own, shape))


@op("Flatten", None)
def _flatten(node: Node) -> tf.Tensor:
    x, axis = node.input(0), node.attribute("axis")
    if abs(axis) > (rank := rank_of(x)):
        raise ValueError(must_be("axis", f"from {-rank} to {rank}", axis))
    sizes = sizes_of(x)
    return tf.reshape(x, vector([math.prod(sizes[:axis]), math.prod(sizes[axis:])]))


@op("Squeeze", None)
def _squeeze(node: Node) -> tf.Tensor:
    if (axes := known_integers(node, 1, "axes")) == []:  # None to ONNX, but all to ONNX Runtime.
        raise UnsupportedError("an empty list of axes")
    return tf.squeeze(node.input(0), axes)


@op("Unsqueeze", None)
def _unsqueeze(node: Node) -> tf.Tensor:
    x, axes = node.input(0), known_integers(node, 1, "axes") or []
    if len(axes) > 1:
        axes = sorted(from_front(axis, rank_of(x) + len(axes)) for axis in axes)
    for axis in axes:
        x = tf.expand_dims(x, axis)
    return x


@op("ConstantOfShape", None)
def _constant_of_shape(node: Node) -> tf.Tensor:
    value = node.attribute("value", np.zeros(1, np.float32))
    return tf.fill(node.input(0), value.reshape(()))


@op("Range", "Range")
def _range(node: Node) -> tf.Tensor:
    def steps(start: tf.Tensor, limit: tf.Tensor, delta: tf.Tensor) -> tf.Tensor:
        # TensorFlow refuses a limit that lies behind the start.
        limit = tf.where_v2(delta > 0, tf.maximum(start, limit), tf.minimum(start, limit))
        return tf.range(start, limit, delta)

    dtype = node.input(0).dtype
    return computed_in(tf.int64 if dtype.is_integer else dtype, steps, *map(scalar, node.inputs))


@op("EyeLike", None)
def _eye_like(node: Node) -> tf.Tensor:
    x, code = node.input(0), node.attribute("dtype")
    ones = tf.equal(_diagonals(x), node.attribute("k"))
    return tf.cast(ones, x.dtype if code is None else element_type(code))


@op("Trilu", None)
def _trilu(node: Node) -> tf.Tensor:
    x, k = node.input(0), integer(node, 1) if node.has_input(1) else 0
    is_kept = _diagonals(x) >= k if node.attribute("upper") else _diagonals(x) <= k
    return tf.where_v2(is_kept, x, tf.zeros([], x.dtype))


def _diagonals(x: tf.Tensor) -> tf.Tensor:
    """Give how far above the main diagonal each element of the last two axes lies."""
    rows, columns = (tf.range(size_of(x, axis), dtype=tf.int64) for axis in (-2, -1))
    return columns - rows[:, None]
