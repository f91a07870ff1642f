"""Pooling over windows and over whole images."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, Results, op
from npu_bridge.models.onnx.ops import windows
from npu_bridge.models.onnx.ops.dimensions import Size, larger, rank_of, sizes_of, smaller
from npu_bridge.models.onnx.ops.windows import Pads, Window


class _Pooling:
    """A node's windows. Its methods take and give tensors with their channels last."""

    def __init__(self, node: Node) -> None:
        x = node.input(0)
        self.window = Window.of(node, node.attribute("kernel_shape"))
        self.batch, self.channels, *self.sizes = sizes_of(x)
        self.data = windows.channels_last(x, self.window.rank)
        self.pads = self.window.pads(node, x)
        rounds_up = node.attribute("ceil_mode") and not windows.auto_pad(node).startswith("SAME")
        #: For each axis: the number of windows, and the padding with what the last one overhangs.
        self.counts: list[Size] = []
        self.reach: Pads = []
        axes = zip(self.sizes, self.pads, self.window.strides, self.window.spans, strict=True)
        for size, (start, end), stride, span in axes:
            room, overhang = size + start + end - span, 0
            steps = room // stride
            if rounds_up and stride > 1:  # No window may start behind the data.
                steps = smaller(-(-room // stride), (size + start - 1) // stride)
                overhang = larger(steps * stride - room, 0)
            self.counts.append(steps + 1)
            self.reach.append((start, end + overhang))

    def maximum(self) -> tf.Tensor:
        x = self.filled()
        if self._has_kernel(x):
            return self._pooled(x, "MAX")
        return functools.reduce(tf.maximum, self.taps(x))

    def mean(self, x: tf.Tensor) -> tf.Tensor:
        """Give the mean of each whole window, with zeros where it lies outside `x`."""
        x = windows.padded(x, self.reach)
        if self._has_kernel(x):
            return self._pooled(x, "AVG")
        return tf.add_n(list(self.taps(x))) / math.prod(self.window.kernel)

    def filled(self) -> tf.Tensor:
        """Give the data, padded with what no value is below."""
        dtype = self.data.dtype
        return windows.padded(self.data, self.reach, -math.inf if dtype.is_floating else dtype.min)

    def taps(self, x: tf.Tensor) -> Iterator[tf.Tensor]:
        """Yield, for each place in the window, what all windows have there in the padded `x`."""
        window = self.window
        offsets = (range(0, n, d) for n, d in zip(window.spans, window.dilations, strict=True))
        for place in itertools.product(*offsets):
            axes = zip(place, self.counts, window.strides, strict=True)
            yield x[(slice(None), *(slice(at, at + (n - 1) * s + 1, s) for at, n, s in axes))]

    def shares(self, with_pads: bool, dtype: tf.DType) -> tf.Tensor:
        """Give the share of each window that lies on the data, or on the data and its pads."""
        result, window = tf.ones([], dtype), self.window
        for axis, (size, (start, end)) in enumerate(zip(self.sizes, self.pads, strict=True)):
            starts = tf.range(self.counts[axis])[:, None] * window.strides[axis]
            places = starts + tf.range(0, window.spans[axis], window.dilations[axis])
            low, high = (0, start + size + end) if with_pads else (start, start + size)
            share = tf.reduce_mean(tf.cast((places >= low) & (places < high), dtype), 1)
            result = result[..., None] * share
        return result[..., None]

    def _has_kernel(self, x: tf.Tensor) -> bool:
        return x.dtype == tf.float32 and self.window.rank <= 3 and not self.window.is_dilated

    def _pooled(self, x: tf.Tensor, kind: str) -> tf.Tensor:
        pool = tf.nn.max_pool_v2 if kind == "MAX" else tf.nn.avg_pool_v2
        return pool(x, self.window.kernel, self.window.strides, "VALID")


@op("MaxPool", "MaxPool")
def max_pool(node: Node) -> Results:
    pooling, by_column = _Pooling(node), bool(node.attribute("storage_order"))
    largest = pooling.maximum()
    results = [largest, _indices(pooling, largest, by_column)] if node.has_output(1) else [largest]
    return [windows.channels_first(result, pooling.window.rank) for result in results]


def _indices(pooling: _Pooling, largest: tf.Tensor, by_column: bool) -> tf.Tensor:
    """Give where in the flattened input each window first has its `largest` value."""
    rank = pooling.window.rank
    shape = [pooling.batch, pooling.channels, *pooling.sizes[:: -1 if by_column else 1]]
    numbers = tf.reshape(tf.range(tf.size(pooling.data, out_type=tf.int64)), shape)
    spatial = range(rank + 1, 1, -1) if by_column else range(2, rank + 2)
    numbers = windows.padded(tf.transpose(numbers, [0, *spatial, 1]), pooling.reach, -1)
    found = -tf.ones_like(largest, tf.int64)
    for values, places in zip(pooling.taps(pooling.filled()), pooling.taps(numbers), strict=True):
        found = tf.where_v2((found < 0) & tf.equal(values, largest), places, found)
    return found


@op("AveragePool", "AvgPool")
def average_pool(node: Node) -> tf.Tensor:
    pooling, with_pads = _Pooling(node), bool(node.attribute("count_include_pad"))
    y = pooling.mean(pooling.data)
    if not windows.is_zero(pooling.reach) and (node.attribute("ceil_mode") or not with_pads):
        y /= pooling.shares(with_pads, y.dtype)
    return windows.channels_first(y, pooling.window.rank)


@op("LpPool", "AvgPool", since=2)
def lp_pool(node: Node) -> tf.Tensor:
    pooling, p = _Pooling(node), node.attribute("p")
    total = pooling.mean(tf.abs(pooling.data) ** p) * math.prod(pooling.window.kernel)
    return windows.channels_first(total ** (1 / p), pooling.window.rank)


@op("GlobalAveragePool", "Mean")
def global_average_pool(node: Node) -> tf.Tensor:
    return tf.reduce_mean(node.input(0), _spatial_axes(node), keepdims=True)


@op("GlobalMaxPool", "Max")
def global_max_pool(node: Node) -> tf.Tensor:
    return tf.reduce_max(node.input(0), _spatial_axes(node), keepdims=True)


@op("GlobalLpPool", "Sum", since=2)
def global_lp_pool(node: Node) -> tf.Tensor:
    p = node.attribute("p")
    return tf.reduce_sum(tf.abs(node.input(0)) ** p, _spatial_axes(node), keepdims=True) ** (1 / p)


def _spatial_axes(node: Node) -> list[int]:
    return list(range(2, rank_of(node.input(0))))
