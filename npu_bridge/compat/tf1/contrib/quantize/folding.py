"""Moves each batch norm into the weights of the layer before it, as inference will have them."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.contrib.graph_editor.editing import reroute_ts
from npu_bridge.compat.tf1.contrib.quantize import ranges
from npu_bridge.compat.tf1.contrib.quantize.layers import ADDS, LAYERS


class _Average(NamedTuple):
    value: tf.Tensor
    #: The op that multiplies the distance to the batch's value by the rate.
    update: tf.Operation


class _Norm(NamedTuple):
    x: tf.Tensor
    y: tf.Tensor
    gamma: Any
    beta: tf.Tensor
    epsilon: Any
    mean: tf.Tensor
    variance: tf.Tensor
    #: The moving mean and variance, if `mean` and `variance` are the batch's.
    averages: list[_Average]


def fold_batch_norms(graph: tf.Graph, freeze_after: int | None) -> None:
    """Fold each batch norm into the layer before it.

    After `freeze_after` steps, the moving averages stop changing and replace the batch statistics.
    """
    for op in graph.get_operations():
        norm = _fused(op) or _unfused(op)
        if norm and norm.y.consumers() and (path := _path_from_layer(norm.x)):
            with graph.name_scope(ranges.scope_of(path[0].name)):
                reroute_ts(_folded(norm, path, freeze_after), norm.y)


def _fused(op: tf.Operation) -> _Norm | None:
    if op.type not in ("FusedBatchNorm", "FusedBatchNormV3"):
        return None
    x, gamma, beta, mean, variance = op.inputs
    y, averages = op.outputs[0], []
    if x.op.type == "Reshape":  # The kernel takes four axes.
        reshapes = [consumer for consumer in y.consumers() if consumer.type == "Reshape"]
        if not reshapes:
            return None
        x, y = x.op.inputs[0], reshapes[0].outputs[0]
    if op.get_attr("is_training"):
        averages = _averages_of(*op.outputs[1:3])
        if not (averages and _path_from_layer(x)):
            return None
        # The kernel's own statistics have no gradient.
        channels = 1 if op.get_attr("data_format") == b"NCHW" else x.shape.rank - 1
        mean, variance = tf.nn.moments(x, [i for i in range(x.shape.rank) if i != channels])
    return _Norm(x, y, gamma, beta, op.get_attr("epsilon"), mean, variance, averages)


def _unfused(op: tf.Operation) -> _Norm | None:
    """Match slim's batch norm of plain ops: ``x * scale + (beta - mean * scale)``."""
    if op.type not in ADDS or "BatchNorm/batchnorm" not in op.name:
        return None
    product, shift = (tensor.op for tensor in op.inputs)
    if (product.type, shift.type) != ("Mul", "Sub"):
        return None
    (x, scale), (beta, moved) = product.inputs, shift.inputs
    root, gamma = scale.op.inputs if scale.op.type == "Mul" else (scale, 1.0)
    mean, (variance, epsilon) = moved.op.inputs[0], root.op.inputs[0].op.inputs
    averages = _averages_of(mean, variance)
    return _Norm(x, op.outputs[0], gamma, beta, epsilon, mean, variance, averages)


def _averages_of(*statistics: tf.Tensor) -> list[_Average]:
    found = [
        _Average(distance.inputs[0], update)
        for statistic in statistics
        for distance in statistic.consumers()
        if distance.type == "Sub" and distance.inputs[1] is statistic
        for update in distance.outputs[0].consumers()
        if update.type == "Mul"
    ]
    return found if len(found) == len(statistics) else []


def _path_from_layer(x: tf.Tensor) -> list[tf.Operation]:
    """The layer that gives `x`, and the op that undoes its dilation if it has one."""
    op = x.op.inputs[0].op if x.op.type == "Identity" else x.op
    path = [op.inputs[0].op, op] if op.type == "BatchToSpaceND" else [op]
    return path if path[0].type in LAYERS else []


def _folded(norm: _Norm, path: list[tf.Operation], freeze_after: int | None) -> tf.Tensor:
    layer = path[0]
    x, weights = layer.inputs
    scale = norm.gamma * tf.rsqrt(norm.variance + norm.epsilon)
    bias = norm.beta - norm.mean * scale

    # The weights take the moving variance, which jumps less from step to step.
    moving = norm.averages[1].value if norm.averages else norm.variance
    moving_scale = norm.gamma * tf.rsqrt(moving + norm.epsilon)
    if layer.type == "DepthwiseConv2dNative":
        factors = tf.reshape(moving_scale, weights.shape[2:])
    elif layer.type == "MatMul" and layer.get_attr("transpose_b"):
        factors = moving_scale[:, None]
    else:
        factors = moving_scale
    y = _copy(layer, [x, tf.multiply(weights, factors, "mul_fold")])
    for op in path[1:]:
        y = _copy(op, [y, *op.inputs[1:]])

    def by_channel(values: tf.Tensor) -> tf.Tensor:
        is_first = layer.type != "MatMul" and layer.get_attr("data_format") == b"NCHW"
        return values[:, None, None] if is_first else values

    if norm.averages:
        ratio = tf.sqrt(moving + norm.epsilon) * tf.rsqrt(norm.variance + norm.epsilon)
        offset = tf.zeros_like(bias)
        if freeze_after is not None:
            frozen = tf.cast(ranges.step() >= freeze_after, bias.dtype)
            ratio = frozen + (1 - frozen) * ratio
            offset = frozen * (norm.mean * scale - norm.averages[0].value * moving_scale)
            for _, update in norm.averages:
                reroute_ts(update.inputs[1] * (1 - frozen), update.inputs[1], [update])
        y = tf.multiply(by_channel(ratio), y, "post_conv_mul")
        y = tf.add(y, by_channel(offset), "correction_add")
    return tf.add(y, by_channel(bias), "add_fold")


def _copy(op: tf.Operation, inputs: list[tf.Tensor]) -> tf.Tensor:
    name = op.name.rpartition("/")[2] + "_Fold"
    return op.graph.create_op(op.type, inputs, name=name, attrs=dict(op.node_def.attr)).outputs[0]
