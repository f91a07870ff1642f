"""Proves that a model treats each row of a batch on its own, so that requests may be merged."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.traversal import reachable
from npu_bridge.models.model import StoredModel

_ELEMENTWISE = facts.names(
    "Abs Add AddV2 Cast CheckNumerics Elu Erf Exp Identity LeakyRelu Log Maximum Minimum Mul Neg "
    "Pow RealDiv Relu Relu6 Rsqrt Selu Sigmoid Softplus Sqrt Square SquaredDifference StopGradient "
    "Sub Tanh"
)
#: Their first input is the data, and the others are weights.
_LAYERS = facts.names(
    "AvgPool BiasAdd Conv2D DepthwiseConv2dNative FusedBatchNorm FusedBatchNormV3 LogSoftmax "
    "MatMul MaxPool Softmax"
)
#: Their last input names axes.
_ALONG_AXES = facts.names("ArgMax ArgMin ConcatV2 Max Mean Min Sum")
#: How scripts spell out the shape for a flattening.
_ON_SHAPES = facts.names("Pack StridedSlice")


def row_ops(model: StoredModel) -> list[tf.Operation] | None:
    """Return the ops that work on rows, inputs first, or None if any op may mix rows."""
    inputs, outputs = model.tensors()
    if not all(x.shape.rank and x.shape.as_list()[0] is None for x in inputs):
        return None
    rows, shapes, found = {x.name for x in inputs}, set[str](), []
    for op in _needed(outputs, rows):
        taken = {x.name for x in op.inputs}
        if taken and any(y.name in rows for y in op.outputs):  # It is fed, and yet it must run.
            return None
        if taken.isdisjoint(rows | shapes):
            continue
        if op.type == "Shape" or (op.type in _ON_SHAPES and taken.isdisjoint(rows)):
            shapes.add(op.outputs[0].name)
        elif (op.type == "Reshape" or taken.isdisjoint(shapes)) and _keeps_rows(op, rows):
            rows.add(op.outputs[0].name)
            found.append(op)
            if any(extra.consumers() for extra in op.outputs[1:]):
                return None
        else:
            return None
    return found if all(y.name in rows for y in outputs) else None


def _needed(outputs: list[tf.Tensor], fed: set[str]) -> list[tf.Operation]:
    """Return the ops that must run, in the graph's order, which has inputs first but in loops."""

    def producers(tensors: Iterable[tf.Tensor]) -> list[tf.Operation]:
        return [tensor.op for tensor in tensors if tensor.name not in fed]

    needed = reachable(producers(outputs), lambda op: producers(op.inputs) + op.control_inputs)
    return [op for op in outputs[0].graph.get_operations() if op in needed]


def _keeps_rows(op: tf.Operation, rows: set[str]) -> bool:
    if not op.outputs or any(x.shape.rank is None for x in (*op.inputs, op.outputs[0])):
        return False
    has_rows, y = [x.name in rows for x in op.inputs], op.outputs[0].shape
    x, attrs = op.inputs[0].shape, op.node_def.attr
    if op.type in _ELEMENTWISE:
        return all(
            each.shape.rank == y.rank
            if is_data
            else each.shape.rank < y.rank or each.shape.as_list()[0] == 1
            for each, is_data in zip(op.inputs, has_rows, strict=True)
        )
    if op.type in _ALONG_AXES:
        axes = tf.get_static_value(op.inputs[-1])
        return all(has_rows[:-1]) and axes is not None and bool(np.all(axes % x.rank))
    if op.type in ("GatherV2", "ResourceGather"):
        axis = tf.get_static_value(op.inputs[2]) if op.type == "GatherV2" else 0
        return has_rows[:2] == [False, True] and axis == 0 and not attrs["batch_dims"].i
    if any(has_rows[1:]) or not has_rows[0]:
        return False
    if op.type == "Reshape":
        size = x[1:].num_elements()
        return bool(size) and y.as_list()[:1] == [None] and size == y[1:].num_elements()
    if op.type in ("MirrorPad", "Pad", "PadV2"):
        paddings = tf.get_static_value(op.inputs[1])
        return paddings is not None and not paddings[0].any()
    if op.type == "Squeeze":
        axes = attrs["squeeze_dims"].list.i
        return bool(axes) and all(axis % x.rank for axis in axes)
    mixes = attrs["transpose_a"].b or attrs["is_training"].b
    window = [*attrs["ksize"].list.i[:1], *attrs["strides"].list.i[:1]]
    return op.type in _LAYERS and x.rank > 1 and not mixes and set(window) <= {1}
