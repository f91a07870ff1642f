"""Ops that read or write the elements at given indices. An index out of range is an error."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show
from npu_bridge.models.onnx.node import Node, UnsupportedError, op
from npu_bridge.models.onnx.ops.dimensions import Size, rank_of
from npu_bridge.models.onnx.ops.operands import (
    axis_of,
    integer,
    on_last_axis,
    size_of,
    sizes_of,
    vector,
)


@op("Gather", None)
def _gather(node: Node) -> tf.Tensor:
    x, axis = node.input(0), node.attribute("axis")
    return tf.gather(x, _indices(node, size_of(x, axis)), axis=axis)


@op("GatherElements", None)
def _gather_elements(node: Node) -> tf.Tensor:
    x = node.input(0)
    axis = axis_of(node, x)
    indices = on_last_axis(_indices(node, size_of(x, axis)), axis)
    # On the other axes, the indices may be shorter than the data.
    sizes = vector([*sizes_of(indices)[:-1], -1])
    rows = tf.slice(on_last_axis(x, axis), tf.zeros_like(sizes), sizes)
    last = rank_of(x) - 1
    return on_last_axis(tf.gather(rows, indices, axis=last, batch_dims=last), axis)


@op("GatherND", None)
def _gather_nd(node: Node) -> tf.Tensor:
    x, batch_dims = node.input(0), node.attribute("batch_dims", 0)
    return tf.gather_nd(x, _index_tuples(node, batch_dims), batch_dims=batch_dims)


@op("Scatter ScatterElements", "ScatterNdUpdate")
def _scatter_elements(node: Node) -> tf.Tensor:
    x = node.input(0)
    axis = axis_of(node, x)
    indices = _indices(node, size_of(x, axis))
    ranges = [tf.range(size, dtype=tf.int64) for size in sizes_of(indices)]
    places = tf.meshgrid(*ranges, indexing="ij")
    places[axis] = tf.cast(indices, tf.int64)
    return _scattered(node, tf.stack(places, -1))


@op("ScatterND", "ScatterNdUpdate")
def _scatter_nd(node: Node) -> tf.Tensor:
    return _scattered(node, _index_tuples(node, 0))


def _scattered(node: Node, places: tf.Tensor) -> tf.Tensor:
    scatters = {
        "none": tf.tensor_scatter_nd_update,
        "add": tf.tensor_scatter_nd_add,
        "max": tf.tensor_scatter_nd_max,
        "min": tf.tensor_scatter_nd_min,
        "mul": _scatter_product,
    }
    x, reduction = node.input(0), node.attribute("reduction", "none")
    if reduction not in scatters:
        raise UnsupportedError(f"reduction={show(reduction)}")
    if reduction != "none" and x.dtype == tf.bool:
        raise UnsupportedError("a reduction of bool")
    # TensorFlow takes no single tuple of indices.
    return scatters[reduction](x, places[None], node.input(2)[None])


def _scatter_product(x: tf.Tensor, places: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    elements = tf.gather_nd(tf.reshape(tf.range(tf.size(x)), tf.shape(x)), places)
    return x * tf.reshape(tf.unsorted_segment_prod(updates, elements, tf.size(x)), tf.shape(x))


def _index_tuples(node: Node, first_axis: int) -> tf.Tensor:
    """Give input 1, whose last axis holds an index for each axis of the data from `first_axis`."""
    depth = size_of(node.input(1), -1)
    return _indices(node, tf.shape(node.input(0), out_type=tf.int64)[first_axis:][:depth])


def _indices(node: Node, size: Size) -> tf.Tensor:
    """Give input 1 as indices that count from the front."""
    if (known := node.constant(1)) is not None:
        if isinstance(size, int) and (outside := known[(known < -size) | (known >= size)]).size:
            raise ValueError(must_be("an index", f"from {-size} to {size - 1}", outside[0].item()))
        if np.all(known >= 0):
            return node.input(1)
        if isinstance(size, int):
            return node.weight(1, known % size)
    return _from_front(tf.cast(node.input(1), tf.int64), size)


def _from_front(indices: tf.Tensor, size: Size) -> tf.Tensor:
    return tf.where_v2(indices < 0, indices + size, indices)


@op("OneHot", None)
def _one_hot(node: Node) -> tf.Tensor:
    depth, values = integer(node, 1), node.input(2)
    indices, axis = _from_front(tf.cast(node.input(0), tf.int64), depth), node.attribute("axis")
    axis = axis if axis >= -1 else axis + rank_of(indices) + 1
    return tf.one_hot(indices, tf.cast(depth, tf.int32), values[1], values[0], axis)


@op("NonZero", None)
def _non_zero(node: Node) -> tf.Tensor:
    x = tf.cast(node.input(0), tf.bool)
    return tf.transpose(tf.where_v2(x[None] if x.shape.rank == 0 else x))


@op("Compress", None)
def _compress(node: Node) -> tf.Tensor:
    (x, condition), axis = node.inputs, node.attribute("axis")
    if axis is None:
        x, axis = tf.reshape(x, [-1]), 0
    return tf.gather(x, tf.where_v2(condition[: size_of(x, axis)])[:, 0], axis=axis)
