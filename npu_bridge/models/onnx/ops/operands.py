"""Reads the axes, sizes and indices that ops take, as plain numbers wherever they are known.

Open sizes are int64 here, as in ONNX, since they meet the values of a node's inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.models.onnx.node import Node
from npu_bridge.models.onnx.ops.dimensions import Size, rank_of


def from_front(axis: int, rank: int) -> int:
    """Give an axis as counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(must_be("axis", f"from {-rank} to {rank - 1}", axis))
    return axis % rank


def axis_of(node: Node, x: tf.Tensor) -> int:
    return from_front(node.attribute("axis"), rank_of(x))


def size_of(x: tf.Tensor, axis: int) -> Size:
    size = None if x.shape.rank is None else x.shape.as_list()[axis]
    return tf.shape(x, out_type=tf.int64)[axis] if size is None else size


def sizes_of(x: tf.Tensor) -> list[Size]:
    return [size_of(x, axis) for axis in range(rank_of(x))]


def vector(sizes: list[Size]) -> tf.Tensor:
    return tf.convert_to_tensor(sizes, tf.int64)


def integers(node: Node, position: int, attribute: str = "") -> list[int] | tf.Tensor | None:
    """Give an input as a list if it is known, else as an int64 vector.

    Without that input, give the attribute that older opsets have in its place, or None.
    """
    if not node.has_input(position):
        return node.attribute(attribute)
    if (known := node.constant(position)) is not None:
        return known.astype(np.int64).ravel().tolist()
    return tf.reshape(tf.cast(node.input(position), tf.int64), [-1])


def known_integers(node: Node, position: int, attribute: str = "") -> list[int] | None:
    """Do as `integers`, and refuse an input that is not constant."""
    if node.has_input(position):
        node.required_constant(position)
    return integers(node, position, attribute)


def integer(node: Node, position: int) -> Size:
    values = integers(node, position)
    assert values is not None
    return values[0]


def scalar(x: tf.Tensor) -> tf.Tensor:
    """Give a scalar, where exporters also write a vector of one element."""
    return x if x.shape.rank == 0 else tf.reshape(x, [])


def on_last_axis(x: tf.Tensor, axis: int) -> tf.Tensor:
    """Swap `axis` with the last one. A second call swaps them back."""
    order = list(range(rank_of(x)))
    order[axis], order[-1] = order[-1], order[axis]
    return x if order == sorted(order) else tf.transpose(x, order)


def computed_in(dtype: tf.DType, function: Callable[..., Any], *inputs: tf.Tensor) -> tf.Tensor:
    """Call `function` on `inputs` cast to `dtype`, and give its result in the first one's type."""
    return tf.cast(function(*(tf.cast(x, dtype) for x in inputs)), inputs[0].dtype)


def wide_float(dtype: tf.DType) -> tf.DType:
    """Give the type for the steps of a formula: float32 for short floats, float64 for integers."""
    return tf.float32 if dtype.is_floating and dtype != tf.float64 else tf.float64
