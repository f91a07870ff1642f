"""Conversions between floats and the integers of a quantized model."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, op
from npu_bridge.models.onnx.ops.dimensions import rank_of
from npu_bridge.models.onnx.ops.interpolation import quotient


@op("QuantizeLinear", None, since=10)
def quantize_linear(node: Node) -> tf.Tensor:
    steps = tf.round(quotient(tf.cast(node.input(0), tf.float32), _along_axis(node, 1)))
    if not node.has_input(2):
        return tf.saturate_cast(steps, tf.uint8)
    zero = _along_axis(node, 2)
    return tf.saturate_cast(steps + tf.cast(zero, tf.float32), zero.dtype)


@op("DequantizeLinear", None, since=10)
def dequantize_linear(node: Node) -> tf.Tensor:
    steps = tf.cast(node.input(0), tf.float32)
    if node.has_input(2):
        steps -= tf.cast(_along_axis(node, 2), tf.float32)
    return steps * _along_axis(node, 1)


def _along_axis(node: Node, position: int) -> tf.Tensor:
    """Give a scale or a zero point, which is one number or has one for each place on `axis`."""
    values, axis = node.input(position), node.attribute("axis", 1)
    if values.shape.num_elements() == 1:
        return tf.reshape(values, [])
    rank = rank_of(node.input(0))
    return tf.reshape(values, [-1, *[1] * (rank - 1 - range(rank)[axis])])
