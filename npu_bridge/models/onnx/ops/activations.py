"""Activation functions. One that the card's table lacks has the family of the nearest."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, op
from npu_bridge.models.onnx.ops.dimensions import rank_of
from npu_bridge.models.onnx.ops.operands import (
    axis_of,
    computed_in,
    on_last_axis,
    scalar,
    size_of,
    sizes_of,
    vector,
    wide_float,
)


@op("Relu", "Relu")
def _relu(node: Node) -> tf.Tensor:
    return tf.nn.relu(node.input(0))


@op("Sigmoid", "Sigmoid")
def _sigmoid(node: Node) -> tf.Tensor:
    return tf.sigmoid(node.input(0))


@op("Tanh", "Tanh")
def _tanh(node: Node) -> tf.Tensor:
    return tf.tanh(node.input(0))


@op("Softplus", "Softplus")
def _softplus(node: Node) -> tf.Tensor:
    return tf.nn.softplus(node.input(0))


@op("Softsign", "Softsign")
def _softsign(node: Node) -> tf.Tensor:
    return tf.nn.softsign(node.input(0))


@op("Mish", "Softplus")
def _mish(node: Node) -> tf.Tensor:
    x = node.input(0)
    return x * tf.tanh(tf.nn.softplus(x))


@op("LeakyRelu", "LeakyRelu")
def _leaky_relu(node: Node) -> tf.Tensor:
    return tf.nn.leaky_relu(node.input(0), node.attribute("alpha"))


@op("PRelu", "LeakyRelu")
def _prelu(node: Node) -> tf.Tensor:
    x, slope = node.inputs
    return tf.where_v2(x < 0, x * slope, x)


@op("ThresholdedRelu", "Relu")
def _thresholded_relu(node: Node) -> tf.Tensor:
    x = node.input(0)
    return tf.where_v2(x > node.attribute("alpha"), x, tf.zeros([], x.dtype))


@op("Shrink", "Relu")
def _shrink(node: Node) -> tf.Tensor:
    bias, limit = node.attribute("bias"), node.attribute("lambd")

    def shrink(x: tf.Tensor) -> tf.Tensor:
        upper = tf.where_v2(x > limit, x - bias, tf.zeros([], x.dtype))
        return tf.where_v2(x < -limit, x + bias, upper)

    return computed_in(wide_float(node.input(0).dtype), shrink, node.input(0))


@op("Elu", "Elu")
def _elu(node: Node) -> tf.Tensor:
    return _scaled_elu(node.input(0), node.attribute("alpha"))


@op("Selu", "Selu")
def _selu(node: Node) -> tf.Tensor:
    return node.attribute("gamma") * _scaled_elu(node.input(0), node.attribute("alpha"))


@op("Celu", "Elu")
def _celu(node: Node) -> tf.Tensor:
    x, alpha = node.input(0), node.attribute("alpha")
    return tf.where_v2(x < 0, alpha * tf.expm1(x / alpha), x)


def _scaled_elu(x: tf.Tensor, alpha: float) -> tf.Tensor:
    return tf.nn.elu(x) if alpha == 1 else tf.where_v2(x < 0, alpha * tf.expm1(x), x)


@op("HardSigmoid", "Relu6")
def _hard_sigmoid(node: Node) -> tf.Tensor:
    line = node.input(0) * node.attribute("alpha") + node.attribute("beta")
    return tf.clip_by_value(line, 0, 1)


@op("HardSwish", "Relu6")
def _hard_swish(node: Node) -> tf.Tensor:
    x = node.input(0)
    return x * tf.clip_by_value(x / 6 + 0.5, 0, 1)


@op("Clip", "ClipByValue")
def _clip_by_attributes(node: Node) -> tf.Tensor:
    x = node.input(0)
    # The defaults are float32's limits, and stand for no bound.
    low, high = (
        tf.constant(bound, x.dtype) if abs(bound) < np.finfo(np.float32).max * 0.999 else None
        for bound in (node.attribute("min"), node.attribute("max"))
    )
    return _clipped(x, low, high)


@op("Clip", "ClipByValue", since=11)
def _clip(node: Node) -> tf.Tensor:
    low, high = (scalar(node.input(i)) if node.has_input(i) else None for i in (1, 2))
    return _clipped(node.input(0), low, high)


def _clipped(x: tf.Tensor, low: tf.Tensor | None, high: tf.Tensor | None) -> tf.Tensor:
    """Clip `x`. Where the bounds cross, `high` wins, unlike in TensorFlow's own op."""
    known = [tf.get_static_value(bound) for bound in (low, high) if bound is not None]
    known = [bound for bound in known if bound is not None]
    if x.dtype == tf.float32 and len(known) == 2 and known[0] <= known[1]:
        return tf.raw_ops.ClipByValue(t=x, clip_value_min=low, clip_value_max=high)
    x = x if low is None else tf.maximum(x, low)
    return x if high is None else tf.minimum(x, high)


@op("Softmax", "Softmax")
def _softmax(node: Node) -> tf.Tensor:
    return _along_axis(node, tf.nn.softmax)


@op("LogSoftmax", "LogSoftmax")
def _log_softmax(node: Node) -> tf.Tensor:
    return _along_axis(node, tf.nn.log_softmax)


@op("Hardmax", "ArgMax")
def _hardmax(node: Node) -> tf.Tensor:
    def hardmax(x: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(tf.argmax(x, -1), tf.cast(size_of(x, -1), tf.int32), dtype=x.dtype)

    return _along_axis(node, hardmax)


def _along_axis(node: Node, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Apply a function of the last axis. Before opset 13, all from `axis` on count as one."""
    x = node.input(0)
    function = functools.partial(computed_in, wide_float(x.dtype), function)
    if node.attribute("axis") == -1 or (axis := axis_of(node, x)) == rank_of(x) - 1:
        return function(x)
    if node.opset >= 13:
        return on_last_axis(function(on_last_axis(x, axis)), axis)
    sizes = sizes_of(x)
    rows = tf.reshape(x, vector([*sizes[:axis], math.prod(sizes[axis:])]))
    return tf.reshape(function(rows), vector(sizes))
