"""Normalizations, as a model applies them in inference."""

from __future__ import annotations

import math

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, Results, UnsupportedError, op
from npu_bridge.models.onnx.ops.dimensions import rank_of, sizes_of


@op("BatchNormalization", "FusedBatchNorm", since=9)
def batch_normalization(node: Node) -> tf.Tensor:
    if any(map(node.has_output, range(1, node.output_count))):
        raise UnsupportedError("the outputs of training")
    node.attribute("momentum")  # Only training uses it.
    x = node.input(0)
    # Like those of TensorFlow's batch normalization, constant statistics are never rounded.
    constants = [node.constant(position) for position in range(1, 5)]
    given = [node.input(i) if value is None else value for i, value in enumerate(constants, 1)]
    scale, bias, mean, variance = (tf.cast(each, _wide(x.dtype)) for each in given)
    factor = scale * tf.rsqrt(variance + node.attribute("epsilon"))
    y = _widened(x) * _by_channel(factor, x) + _by_channel(bias - mean * factor, x)
    return tf.cast(y, x.dtype)


@op("InstanceNormalization", "InstanceNormalization", since=6)
def instance_normalization(node: Node) -> tf.Tensor:
    x, scale, bias = node.inputs
    y, *_ = _standardized(node, x, list(range(2, rank_of(x))))
    return y * _by_channel(scale, x) + _by_channel(bias, x)


@op("LayerNormalization", "LayerNormalization", since=17)
def layer_normalization(node: Node) -> Results:
    x, axis = node.input(0), node.attribute("axis")
    if not -rank_of(x) <= axis < rank_of(x):
        raise ValueError(f"axis must be one of the input's {rank_of(x)} axes, not {axis}")
    y, *statistics = _standardized(node, x, list(range(rank_of(x)))[axis:])
    y = y * node.input(1) + node.input(2) if node.has_input(2) else y * node.input(1)
    return [y, *(tf.cast(each, tf.float32) for each in statistics)]


@op("GroupNormalization", "InstanceNormalization", since=18)
def group_normalization(node: Node) -> tf.Tensor:
    x, scale, bias = node.inputs
    batch, channels, *sizes = sizes_of(x)
    groups = node.attribute("num_groups")
    grouped = tf.reshape(x, [batch, groups, channels // groups * math.prod(sizes)])
    y, *_ = _standardized(node, grouped, [2])
    # In this opset the scale and the bias have a value for each group, not for each channel.
    return tf.reshape(y * scale[:, None] + bias[:, None], [batch, channels, *sizes])


@op("LRN", "LRN")
def local_response_normalization(node: Node) -> tf.Tensor:
    x, size = _widened(node.input(0)), node.attribute("size")
    channels = sizes_of(x)[1]
    pads = [[0, 0], [(size - 1) // 2, size // 2], *[[0, 0]] * (rank_of(x) - 2)]
    squares = tf.pad(tf.square(x), pads)
    total = tf.add_n([squares[:, start : start + channels] for start in range(size)])
    divisor = node.attribute("bias") + node.attribute("alpha") / size * total
    return tf.cast(x / divisor ** node.attribute("beta"), node.input(0).dtype)


@op("LpNormalization", "LpNormalization")
def lp_normalization(node: Node) -> tf.Tensor:
    if (p := node.attribute("p")) not in (1, 2):
        raise UnsupportedError(f"p={p}")
    x = node.input(0)
    return tf.div_no_nan(x, tf.norm(x, p, node.attribute("axis"), keepdims=True))


def _standardized(
    node: Node, x: tf.Tensor, axes: list[int]
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Give `x` with mean 0 and variance 1 over `axes`, its mean, and 1 over its deviation."""
    wide = _widened(x)
    mean = tf.reduce_mean(wide, axes, keepdims=True)
    centred = wide - mean
    variance = tf.reduce_mean(tf.square(centred), axes, keepdims=True)
    inverse = tf.rsqrt(variance + node.attribute("epsilon"))
    return tf.cast(centred * inverse, x.dtype), mean, inverse


def _wide(dtype: tf.DType) -> tf.DType:
    return dtype if dtype == tf.float64 else tf.float32


def _widened(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, _wide(x.dtype))


def _by_channel(values: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, *[1] * (rank_of(x) - 2)])
