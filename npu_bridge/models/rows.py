"""Proves that a model treats each row of a batch on its own, so that requests may be merged."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.models.flat import needed_ops, origin
from npu_bridge.models.model import StoredModel

_ELEMENTWISE = facts.names(
    "Abs Add AddN AddV2 Cast CheckNumerics ClipByValue Elu Erf Exp Identity LeakyRelu Log Maximum "
    "Minimum Mul Neg Pow RealDiv Relu Relu6 Rsqrt Selu Sigmoid Softplus Sqrt Square "
    "SquaredDifference StopGradient Sub Tanh"
)
#: Their first input is the data, and the others are weights.
_LAYERS = facts.names(
    "AvgPool BiasAdd Conv2D DepthwiseConv2dNative FusedBatchNorm FusedBatchNormV3 LogSoftmax "
    "MatMul MaxPool ResizeBilinear ResizeNearestNeighbor Softmax"
)
#: Their last input names axes.
_ALONG_AXES = facts.names("ArgMax ArgMin ConcatV2 Max Mean Min Sum")
#: How scripts spell out the shape for a flattening.
_ON_SHAPES = facts.names("Identity Mul Pack StridedSlice")


def has_independent_rows(flat: StoredModel) -> bool:
    """Whether no op of a flattened model can mix rows."""
    inputs, outputs = flat.tensors()
    if not all(x.shape.rank and x.shape.as_list()[0] is None for x in inputs):
        return False
    # The tensors that have the rows, and those that may depend on their number.
    rows, shapes = {x.name for x in inputs}, set[str]()
    for op in needed_ops(flat):
        taken = {x.name for x in op.inputs}
        if taken and any(y.name in rows for y in op.outputs):  # It is fed, and yet it must run.
            return False
        if taken.isdisjoint(rows | shapes) or _takes_other_sizes(op, rows):
            continue
        if op.type == "Shape" or (op.type in _ON_SHAPES and taken.isdisjoint(rows)):
            shapes.add(op.outputs[0].name)
        elif (op.type == "Reshape" or taken.isdisjoint(shapes)) and _keeps_rows(op, rows):
            rows.add(op.outputs[0].name)
            if any(extra.consumers() for extra in op.outputs[1:]):
                return False
        else:
            return False
    return all(y.name in rows for y in outputs)


def _takes_other_sizes(op: tf.Operation, rows: set[str]) -> bool:
    """Whether `op` takes only sizes of a row from a shape. Merged requests agree in those."""
    if op.type not in ("GatherV2", "StridedSlice"):
        return False
    shape, picks = origin(op.inputs[0]).op, list(map(tf.get_static_value, op.inputs[1:]))
    if shape.type != "Shape" or shape.inputs[0].name not in rows or any(p is None for p in picks):
        return False
    first, rank = np.ravel(picks[0]), shape.inputs[0].shape.rank
    if op.type == "StridedSlice":
        masks = map(op.get_attr, ("begin_mask", "ellipsis_mask", "new_axis_mask"))
        if any(masks) or np.any(picks[2] < 0):
            return False
    return bool(np.all((first != 0) & (first > -rank)))


def _keeps_rows(op: tf.Operation, rows: set[str]) -> bool:
    if not op.outputs or any(x.shape.rank is None for x in (*op.inputs, op.outputs[0])):
        return False
    has_rows, y = [x.name in rows for x in op.inputs], op.outputs[0].shape
    x, attrs = op.inputs[0].shape, op.node_def.attr
    if op.type in _ELEMENTWISE or (op.type == "BatchMatMulV2" and y.rank > 2):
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
        paddings = origin(op.inputs[1])
        if paddings.op.type == "Pack" and paddings.op.get_attr("axis") == 0:
            first = tf.get_static_value(paddings.op.inputs[0])  # The others may follow from sizes.
            return first is not None and not first.any()
        whole = tf.get_static_value(paddings)
        return whole is not None and not whole[0].any()
    if op.type == "EnsureShape":
        return y.as_list()[0] is None
    if op.type == "Transpose":
        order = tf.get_static_value(op.inputs[1])
        return order is not None and order[0] == 0
    if op.type == "ExpandDims":
        axis = tf.get_static_value(op.inputs[1])
        return axis is not None and bool(axis % y.rank)
    if op.type == "Squeeze":
        axes = attrs["squeeze_dims"].list.i
        return bool(axes) and all(axis % x.rank for axis in axes)
    mixes = attrs["transpose_a"].b or attrs["is_training"].b
    window = [*attrs["ksize"].list.i[:1], *attrs["strides"].list.i[:1]]
    return op.type in _LAYERS and x.rank > 1 and not mixes and set(window) <= {1}
