"""Convolutions and their transposes, in one to three dimensions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, UnsupportedError, op
from npu_bridge.models.onnx.ops import windows
from npu_bridge.models.onnx.ops.dimensions import Size, larger, rank_of, sizes_of
from npu_bridge.models.onnx.ops.windows import Pads, Window


@op("Conv", "Conv2D")
def conv(node: Node) -> tf.Tensor:
    (outputs, per_group, *_), window = _weight_shape(node)
    x, groups = _data(node, window, per_group * node.attribute("group")), node.attribute("group")
    pads, rank = window.pads(node, x), window.rank
    x, kernel = windows.channels_last(x, rank), window.kernel
    if rank == 1:
        x, window, pads = tf.expand_dims(x, 1), window.flat(), [(0, 0), *pads]
    order = [*range(2, len(kernel) + 2), 1, 0]
    if groups > 1 and per_group == 1 and rank < 3:
        (filters,) = _filters(node, order, [*window.kernel, groups, outputs // groups], 1)
        y = _depthwise(x, filters, window, pads)
    else:
        shape = [*window.kernel, per_group, outputs]
        dense = functools.partial(_conv3d if rank == 3 else _conv2d, window=window, pads=pads)
        y = _by_group(dense, x, _filters(node, order, shape, groups))
    return _finish(node, tf.squeeze(y, [1]) if rank == 1 else y, rank)


def _conv2d(x: tf.Tensor, filters: tf.Tensor, window: Window, pads: Pads) -> tf.Tensor:
    if windows.is_fixed(pads) and not windows.is_zero(pads):
        padding: object = [[0, 0], *map(list, pads), [0, 0]]
    else:
        x, padding = windows.padded(x, pads), "VALID"
    return tf.nn.conv2d(x, filters, [1, *window.strides, 1], padding, dilations=window.dilations)


def _conv3d(x: tf.Tensor, filters: tf.Tensor, window: Window, pads: Pads) -> tf.Tensor:
    def dense(x: tf.Tensor, strides: list[int]) -> tf.Tensor:
        return tf.nn.conv3d(x, filters, [1, *strides, 1], "VALID")

    x = windows.padded(x, pads)
    return _in_phases(dense, x, window) if window.is_dilated else dense(x, window.strides)


def _depthwise(x: tf.Tensor, filters: tf.Tensor, window: Window, pads: Pads) -> tf.Tensor:
    def dense(x: tf.Tensor, strides: list[int]) -> tf.Tensor:
        return tf.nn.depthwise_conv2d_native(x, filters, [1, *strides, 1], "VALID")

    # Grappler loses explicit padding when it fuses this op with a bias, and aborts the process.
    x = windows.padded(x, pads)
    is_plain = not window.is_dilated and len(set(window.strides)) == 1
    return dense(x, window.strides) if is_plain else _in_phases(dense, x, window)


def _in_phases(
    dense: Callable[[tf.Tensor, list[int]], tf.Tensor], x: tf.Tensor, window: Window
) -> tf.Tensor:
    """Dilate and stride by moving data, for a CPU kernel that cannot do so itself."""
    ones = [1] * window.rank
    y = tf.nn.with_space_to_batch(x, window.dilations, "VALID", lambda x, *_: dense(x, ones))
    steps = (slice(None, None, stride) for stride in window.strides)
    return y if window.strides == ones else y[(slice(None), *steps)]


@op("ConvTranspose", "Conv2DBackpropInput")
def conv_transpose(node: Node) -> tf.Tensor:
    (inputs, per_group, *_), window = _weight_shape(node)
    x, groups, rank = _data(node, window, inputs), node.attribute("group"), window.rank
    batch, _, *sizes = sizes_of(x)
    axes = zip(sizes, window.strides, window.spans, strict=True)
    full = [(size - 1) * stride + span for size, stride, span in axes]
    crops = _crops(node, window, sizes, full)
    x, order, spread = windows.channels_last(x, rank), [*range(2, rank + 2), 1, 0], full
    if rank == 1:
        x, window, spread = tf.expand_dims(x, 1), window.flat(), [1, *full]
    strides = [1, *window.strides, 1]
    if groups > 1 and per_group == 1 and rank == 2 and len(set(window.strides)) == 1:
        (filters,) = _filters(node, order, [*window.kernel, groups, inputs // groups], 1)
        y = tf.nn.depthwise_conv2d_native_backprop_input(
            [batch, *spread, groups], _with_gaps(filters, window), x, strides, "VALID"
        )
    else:

        def dense(x: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
            transpose = tf.nn.conv3d_transpose if rank == 3 else tf.nn.conv2d_transpose
            shape = tf.stack([batch, *spread, per_group])
            return transpose(x, _with_gaps(filters, window), shape, strides, "VALID")

        y = _by_group(dense, x, _filters(node, order, [*window.kernel, per_group, inputs], groups))
    y = tf.squeeze(y, [1]) if rank == 1 else y
    return _finish(node, _cropped(y, full, crops), rank)


def _crops(node: Node, window: Window, sizes: list[Size], full: list[Size]) -> Pads:
    """Give how much to cut from each end of the full result. A negative amount is added."""
    mode, pads = windows.auto_pad(node), windows.given_pads(node, window.rank)
    extras = node.attribute("output_padding", [0] * window.rank)
    wanted = node.attribute("output_shape", [])[-window.rank :]
    if not wanted and mode.startswith("SAME"):
        if any(span < stride for span, stride in zip(window.spans, window.strides, strict=True)):
            # ONNX and its runtimes disagree on the size of this result.
            raise UnsupportedError(f"auto_pad='{mode}' and a stride above the kernel's size")
        wanted = [size * stride for size, stride in zip(sizes, window.strides, strict=True)]
    if wanted:
        totals = [size + extra - n for size, extra, n in zip(full, extras, wanted, strict=True)]
        starts = [windows.halves(larger(total, 0), mode)[0] for total in totals]
        pads = [(start, total - start) for start, total in zip(starts, totals, strict=True)]
    return [(start, end - extra) for (start, end), extra in zip(pads, extras, strict=True)]


def _cropped(y: tf.Tensor, full: list[Size], crops: Pads) -> tf.Tensor:
    if windows.is_zero(crops):
        return y
    y = windows.padded(y, [(0, larger(-end, 0)) for _, end in crops])
    kept = (slice(start, size - end) for size, (start, end) in zip(full, crops, strict=True))
    return y[(slice(None), *kept)]


def _with_gaps(filters: tf.Tensor, window: Window) -> tf.Tensor:
    """Write the zeros of dilation into `filters`, since no CPU kernel of a transpose dilates."""
    for axis, (span, dilation) in enumerate(zip(window.spans, window.dilations, strict=True)):
        if dilation > 1:
            one_zero = [[0, int(each == axis)] for each in range(window.rank + 2)]
            taps = np.arange(span)
            taken = np.where(taps % dilation, window.kernel[axis], taps // dilation)
            filters = tf.gather(tf.pad(filters, one_zero), taken, axis=axis)
    return filters


def _weight_shape(node: Node) -> tuple[list[int], Window]:
    weight = node.constant(1)
    shape = node.input(1).shape if weight is None else tf.TensorShape(weight.shape)
    if not shape.is_fully_defined():
        raise UnsupportedError("weights of open sizes")
    first, _, *kernel = shape.as_list()
    if not 1 <= len(kernel) <= 3:
        raise UnsupportedError(f"{len(kernel)} spatial axes")
    if (given := node.attribute("kernel_shape", kernel)) != kernel:
        raise ValueError(f"kernel_shape is {given}, but that of the weights is {kernel}")
    if (groups := node.attribute("group")) < 1 or first % groups:
        raise ValueError(f"group must divide the weights' first size, {first}, but is {groups}")
    return shape.as_list(), Window.of(node, kernel)


def _data(node: Node, window: Window, channels: int) -> tf.Tensor:
    """Give the input, checked here since TensorFlow takes further channels for groups."""
    x = node.input(0)
    expected = [None, channels, *[None] * window.rank]
    if rank_of(x) != len(expected) or not x.shape.is_compatible_with(expected):
        raise ValueError(f"the weights need an input of the shape {expected}, not {x.shape}")
    return x if x.shape.as_list()[1] else tf.ensure_shape(x, expected)


def _filters(node: Node, order: list[int], shape: list[int], groups: int) -> list[tf.Tensor]:
    """Give the weights transposed by `order`, in `shape`, and split along their last axis."""
    if (weight := node.constant(1)) is None:
        return list(tf.split(tf.reshape(tf.transpose(node.input(1), order), shape), groups, -1))
    parts = np.split(weight.transpose(order).reshape(shape), groups, -1)
    return [node.weight(1, part) for part in parts]


def _by_group(
    dense: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], x: tf.Tensor, filters: Sequence[tf.Tensor]
) -> tf.Tensor:
    if len(filters) == 1:
        return dense(x, filters[0])
    return tf.concat(list(map(dense, tf.split(x, len(filters), -1), filters)), -1)


def _finish(node: Node, y: tf.Tensor, rank: int) -> tf.Tensor:
    biased = tf.nn.bias_add(y, node.input(2)) if node.has_input(2) else y
    return windows.channels_first(biased, rank)
