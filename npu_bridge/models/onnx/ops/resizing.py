"""Resize and Upsample, one axis after another.

Coordinates are worked out in float32, step by step as ONNX Runtime does, since the last bit decides
which value is nearest.
"""

from __future__ import annotations

from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.models.onnx.node import Node, UnsupportedError, op
from npu_bridge.models.onnx.ops import interpolation
from npu_bridge.models.onnx.ops.dimensions import Size, rank_of, sizes_of
from npu_bridge.models.onnx.ops.interpolation import quotient

_CROP = "tf_crop_and_resize"


class _Axis(NamedTuple):
    number: int
    size: Size
    new_size: Size
    scale: tf.Tensor
    #: The scale, if it is known before the model runs.
    fixed_scale: float | None


class _Method(NamedTuple):
    """The defaults are those of the opsets before 11."""

    mode: str
    coordinates: str = "asymmetric"
    rounding: str | None = None
    cubic_a: float = -0.75
    excludes_outside: bool = False
    antialiases: bool = False


@op("Upsample", "ResizeNearestNeighbor", since=9)
@op("Resize", "ResizeNearestNeighbor", since=10)
def upsample(node: Node) -> tf.Tensor:
    x, method = node.input(0), _Method(_mode(node))
    for axis in _in_order(_by_scales(node, 1, list(range(rank_of(x))))):
        if axis.fixed_scale != 1:
            x = _resample(x, axis, _coordinates(axis, method.coordinates), method)
    return x


@op("Resize", "ResizeNearestNeighbor", since=11)
def resize(node: Node) -> tf.Tensor:
    x = node.input(0)
    method = _Method(
        _mode(node),
        node.attribute("coordinate_transformation_mode"),
        node.attribute("nearest_mode"),
        node.attribute("cubic_coeff_a"),
        bool(node.attribute("exclude_outside")),
        bool(node.attribute("antialias")),
    )
    filling = node.attribute("extrapolation_value")
    numbers = [range(rank_of(x))[each] for each in node.attribute("axes", range(rank_of(x)))]
    axes = _by_sizes(node, numbers) if node.has_input(3) else _by_scales(node, 2, numbers)
    if method.coordinates != _CROP:
        for axis in _in_order(axes):
            if axis.fixed_scale != 1:
                x = _resample(x, axis, _coordinates(axis, method.coordinates), method)
        return x
    region, is_inside = tf.reshape(_floats(node, 1), [2, len(axes)]), tf.constant(True)
    for position, axis in enumerate(axes):
        places = _in_region(axis, region[0, position], region[1, position])
        x = _resample(x, axis, places, method)
        is_inside &= _along(axis, x, (places >= 0) & (places <= _float(axis.size - 1)))
    return tf.where_v2(is_inside, x, tf.cast(filling, x.dtype))


def _mode(node: Node) -> str:
    mode: str = node.attribute("mode")
    if mode not in ("nearest", "linear", "cubic"):
        raise UnsupportedError(f"mode={show(mode)}")
    if mode != "nearest" and not node.input(0).dtype.is_floating:
        raise UnsupportedError(f"mode={show(mode)} on integers")
    return mode


def _by_scales(node: Node, position: int, numbers: list[int]) -> list[_Axis]:
    sizes, fixed, axes = sizes_of(node.input(0)), node.constant(position), []
    scales = tf.unstack(_floats(node, position), len(numbers))
    for index, (number, scale) in enumerate(zip(numbers, scales, strict=True)):
        new_size = tf.cast(_float(sizes[number]) * scale, tf.int32)
        fixed_scale = None if fixed is None else float(fixed[index])
        axes.append(_Axis(number, sizes[number], new_size, scale, fixed_scale))
    return axes


def _by_sizes(node: Node, numbers: list[int]) -> list[_Axis]:
    all_sizes, fixed = sizes_of(node.input(0)), node.constant(3)
    sizes = [all_sizes[number] for number in numbers]
    if fixed is None:
        given = tf.unstack(tf.cast(node.input(3), tf.int32), len(numbers))
    else:
        given = fixed.tolist()
    pairs = list(zip(given, sizes, strict=True))
    scales = [quotient(_float(new), _float(old)) for new, old in pairs]
    known = [n / o if isinstance(n, int) and isinstance(o, int) else None for n, o in pairs]
    if (policy := node.attribute("keep_aspect_ratio_policy", "stretch")) != "stretch":
        if policy not in ("not_larger", "not_smaller"):
            raise UnsupportedError(f"keep_aspect_ratio_policy={show(policy)}")
        choose, reduce = (min, tf.reduce_min) if policy == "not_larger" else (max, tf.reduce_max)
        scales = [reduce(scales)] * len(sizes)
        known = [None if None in known else choose(filter(None, known))] * len(sizes)
        given = [tf.cast(_float(size) * scales[0] + 0.5, tf.int32) for size in sizes]
    return list(map(_Axis, numbers, sizes, given, scales, known))


def _in_order(axes: list[_Axis]) -> list[_Axis]:
    """Put first, while the data is small, the batch and the channels and then the slowest axis."""
    return sorted(axes, key=lambda axis: (axis.number > 1, -axis.number))


def _coordinates(axis: _Axis, mode: str) -> tf.Tensor:
    """Give the place in the input of each place in the result."""
    places, size, new_size = _float(tf.range(axis.new_size)), axis.size, axis.new_size
    if mode == "asymmetric":
        found = quotient(places, axis.scale)
    elif mode == "align_corners":
        found = quotient(places * _float(size - 1), _float(new_size - 1))
    elif mode == "tf_half_pixel_for_nn":
        found = quotient(places + 0.5, axis.scale)
    elif mode in ("half_pixel", "pytorch_half_pixel"):
        found = quotient(places + 0.5, axis.scale) - 0.5
        if mode == "pytorch_half_pixel":
            found *= _float(new_size > 1)
    else:
        raise UnsupportedError(f"coordinate_transformation_mode={show(mode)}")
    return tf.where_v2(tf.equal(axis.scale, 1), places, found)


def _in_region(axis: _Axis, start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    places, last = _float(tf.range(axis.new_size)), _float(axis.size - 1)
    spread = start * last + quotient(places * (end - start) * last, _float(axis.new_size - 1))
    return tf.where_v2(axis.new_size > 1, spread, 0.5 * (start + end) * last)


def _resample(x: tf.Tensor, axis: _Axis, places: tf.Tensor, method: _Method) -> tf.Tensor:
    def at(indices: tf.Tensor) -> tf.Tensor:
        clamped = tf.clip_by_value(tf.cast(indices, tf.int32), 0, axis.size - 1)
        return tf.gather(x, clamped, axis=axis.number)

    if method.mode == "nearest":
        return at(_nearest(places, axis, method.rounding))
    width = 1.0
    if method.antialiases:
        if axis.fixed_scale is None:
            raise UnsupportedError("antialias=1 and a scale that is not constant")
        width = max(1 / axis.fixed_scale, 1)
    cubic_a = method.cubic_a if method.mode == "cubic" else None
    indices, weights = interpolation.taps(places, cubic_a, width)
    if method.excludes_outside:
        weights *= _float((indices >= 0) & (indices < axis.size))
    if method.excludes_outside or method.antialiases:
        weights = quotient(weights, tf.reduce_sum(weights, 0))
    taps = zip(tf.unstack(indices), tf.unstack(tf.cast(weights, x.dtype)), strict=True)
    # An infinite value must not spoil a neighbour for which its weight is zero.
    return tf.add_n([tf.math.multiply_no_nan(at(i), _along(axis, x, w)) for i, w in taps])


def _nearest(places: tf.Tensor, axis: _Axis, rounding: str | None) -> tf.Tensor:
    if rounding is None:
        return tf.where_v2(axis.scale < 1, tf.ceil(places), tf.floor(places))
    if rounding in ("floor", "ceil"):
        return tf.floor(places) if rounding == "floor" else tf.ceil(places)
    if rounding not in ("round_prefer_floor", "round_prefer_ceil"):
        raise UnsupportedError(f"nearest_mode={show(rounding)}")
    goes_up = tf.greater if rounding == "round_prefer_floor" else tf.greater_equal
    return tf.floor(places) + _float(goes_up(places - tf.floor(places), 0.5))


def _along(axis: _Axis, x: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, *[1] * (rank_of(x) - axis.number - 1)])


def _floats(node: Node, position: int) -> tf.Tensor:
    """Give an input in float32. It is not rounded, since sizes depend on it."""
    if not node.has_input(position):
        raise ValueError(f"its input {position} is missing")
    return _float(node.unrounded(position))


def _float(value: object) -> tf.Tensor:
    return tf.cast(value, tf.float32)
