"""Ops that sum, search or sort along axes."""

from __future__ import annotations

import functools
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, Results, op
from npu_bridge.models.onnx.ops.operands import (
    axis_of,
    computed_in,
    from_front,
    integer,
    integers,
    on_last_axis,
    size_of,
    wide_float,
)

Reduction = Callable[..., tf.Tensor]


def _l1(x: tf.Tensor, **how: object) -> tf.Tensor:
    return tf.reduce_sum(x if x.dtype.is_unsigned else tf.abs(x), **how)


def _sum_square(x: tf.Tensor, **how: object) -> tf.Tensor:
    return tf.reduce_sum(tf.square(x), **how)


def _l2(x: tf.Tensor, **how: object) -> tf.Tensor:
    return tf.sqrt(_sum_square(x, **how))


def _log_sum(x: tf.Tensor, **how: object) -> tf.Tensor:
    return tf.log(tf.reduce_sum(x, **how))


#: By ONNX type: the card's family, the function, and whether it can work on integers.
_REDUCTIONS: dict[str, tuple[str, Reduction, bool]] = {
    "ReduceL1": ("Sum", _l1, True),
    "ReduceL2": ("EuclideanNorm", _l2, False),
    "ReduceLogSum": ("Log", _log_sum, False),
    "ReduceLogSumExp": ("Log", tf.reduce_logsumexp, False),
    "ReduceMax": ("Max", tf.reduce_max, True),
    "ReduceMean": ("Mean", tf.reduce_mean, True),
    "ReduceMin": ("Min", tf.reduce_min, True),
    "ReduceProd": ("Prod", tf.reduce_prod, True),
    "ReduceSum": ("Sum", tf.reduce_sum, True),
    "ReduceSumSquare": ("Sum", _sum_square, True),
}


def _reduce(node: Node) -> tf.Tensor:
    x = node.input(0)
    _, reduction, takes_integers = _REDUCTIONS[node.type]
    how = {"axis": _reduced_axes(node, x), "keepdims": bool(node.attribute("keepdims"))}
    dtype = x.dtype if x.dtype.is_integer and takes_integers else wide_float(x.dtype)
    return computed_in(dtype, functools.partial(reduction, **how), x)


for _type, (_family, *_) in _REDUCTIONS.items():
    op(_type, _family)(_reduce)


def _reduced_axes(node: Node, x: tf.Tensor) -> list[int] | tf.Tensor | None:
    """Give the axes, or None for all of them."""
    axes, none_means_all = integers(node, 1, "axes"), not node.attribute("noop_with_empty_axes")
    if isinstance(axes, tf.Tensor):
        if not none_means_all or axes.shape.num_elements():
            return axes
        count = tf.where_v2(tf.size(axes) > 0, 0, tf.rank(x))
        return tf.concat([axes, tf.range(count, dtype=tf.int64)], 0)
    if not axes:
        return None if none_means_all else []
    return axes if x.shape.rank is None else sorted({from_front(a, x.shape.rank) for a in axes})


@op("ArgMax", "ArgMax")
def _arg_max(node: Node) -> tf.Tensor:
    return _position(node, tf.argmax)


@op("ArgMin", "ArgMin")
def _arg_min(node: Node) -> tf.Tensor:
    return _position(node, tf.argmin)


def _position(node: Node, find: Reduction) -> tf.Tensor:
    x, axis = node.input(0), node.attribute("axis")
    if node.attribute("select_last_index"):
        found = size_of(x, axis) - 1 - find(tf.reverse(x, [axis]), axis)
    else:
        found = find(x, axis)
    return tf.expand_dims(found, axis) if node.attribute("keepdims") else found


@op("CumSum", "Cumsum")
def _cumsum(node: Node) -> tf.Tensor:
    x, axis = node.input(0), integer(node, 1)
    how = {name: bool(node.attribute(name)) for name in ("exclusive", "reverse")}
    dtype = x.dtype if x.dtype.is_integer else wide_float(x.dtype)
    return computed_in(dtype, functools.partial(tf.cumsum, axis=axis, **how), x)


@op("TopK", "TopK")
def _top_k(node: Node) -> Results:
    x = node.input(0)
    axis, k = axis_of(node, x), integer(node, 1) if node.has_input(1) else node.attribute("k")
    node.attribute("sorted")  # Without it any order will do.
    reverse = tf.bitwise.invert if x.dtype.is_integer else tf.negative
    in_order = (lambda values: values) if node.attribute("largest", 1) else reverse
    values, indices = tf.math.top_k(in_order(on_last_axis(x, axis)), tf.cast(k, tf.int32))
    return on_last_axis(in_order(values), axis), on_last_axis(tf.cast(indices, tf.int64), axis)
