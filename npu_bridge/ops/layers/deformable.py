"""Deformable convolution (Zhu et al., "Deformable ConvNets v2")."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.ops.floats import check_rank, check_shape, to_float_tensor, to_type, working_type


def deformable_conv2d(
    x: Any,
    filter: Any,
    offsets: Any,
    strides: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    data_format: str = "NHWC",
    dilations: Sequence[int] = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """A convolution whose taps are moved by `offsets` and read bilinearly, with zeros outside.

    Args:
        x: Images with a known number of channels.
        filter: [kernel height, kernel width, channels / groups, outputs].
        offsets: For each output pixel, all x shifts, then all y shifts, then all tap weights. Each
            third is ordered by deformable group, kernel row and kernel column.
        strides: Four numbers in the order of `data_format`, like `dilations`. The default is ones.
        pads: Top, bottom, left and right. The default is zeros.
        data_format: "NHWC" or "NCHW", for `x`, `offsets` and the result.
        dilations: The spacing of the taps.
        groups: The number of separate convolutions, each over a run of channels.
        deformable_groups: The number of runs of channels that have offsets of their own.
        modulated: Whether `offsets` has the tap weights.
        name: The name scope.
    """
    if data_format not in ("NHWC", "NCHW"):
        raise ValueError(f"data_format must be 'NHWC' or 'NCHW', got {show(data_format)}")
    strides = _spatial("strides", (1, 1, 1, 1) if strides is None else strides, data_format)
    dilations = _spatial("dilations", dilations, data_format)
    pads = (0, 0, 0, 0) if pads is None else pads
    if len(pads) != 4 or min(pads) < 0:
        raise ValueError(f"pads must be four numbers of at least 0, got {pads}")

    with tf.name_scope(name, "DeformableConv2D", [x, filter, offsets]):
        x = to_float_tensor("x", x)
        given, dtype = x.dtype.base_dtype, working_type(x.dtype)
        x, kernel, offsets = (to_type(value, dtype) for value in (x, filter, offsets))
        for label, tensor in (("x", x), ("offsets", offsets)):
            check_rank(label, tensor, f"[{', '.join(data_format)}]")
        if data_format == "NCHW":
            x, offsets = (tf.transpose(tensor, [0, 2, 3, 1]) for tensor in (x, offsets))
        _check_channels(x, kernel, groups, deformable_groups)
        rows, columns, _, outputs = kernel.shape.as_list()
        axes = list(zip((rows, columns), strides, dilations, (pads[:2], pads[2:]), strict=True))
        static = [_output_size(x.shape.as_list()[1 + k], *axis) for k, axis in enumerate(axes)]
        parts = [3 if modulated else 2, deformable_groups, rows, columns]
        fields = parts[0] * deformable_groups * rows * columns
        check_shape("offsets, in NHWC order,", offsets, [x.shape[0], *static, fields])

        size = [_output_size(tf.shape(x)[1 + k], *axis) for k, axis in enumerate(axes)]
        pixels = [tf.shape(x)[0], *size]
        # Each part is [N, out height, out width, rows, columns, deformable groups].
        shifts = tf.unstack(
            tf.transpose(tf.reshape(offsets, pixels + parts), [3, 0, 1, 2, 5, 6, 4]), parts[0]
        )
        down, across = (_taps(n, *axis, dtype) for n, axis in zip(size, axes, strict=True))
        samples = _sample(
            x,
            down[:, None, :, None, None] + shifts[1],
            across[:, None, :, None] + shifts[0],
            shifts[2] if modulated else 1,
            deformable_groups,
        )
        y = tf.reshape(_convolve(samples, kernel, groups), [*pixels, outputs])
        y.set_shape(offsets.shape[:3].merge_with([x.shape[0], *static]).concatenate([outputs]))
        return tf.cast(tf.transpose(y, [0, 3, 1, 2]) if data_format == "NCHW" else y, given)


def _spatial(name: str, values: Sequence[int], data_format: str) -> tuple[int, int]:
    by_axis = dict(zip(data_format, values, strict=False))
    if len(values) != 4 or min(values) < 1 or by_axis["N"] != 1 or by_axis["C"] != 1:
        raise ValueError(f"{name} must be four positive numbers, with 1 for N and C, got {values}")
    return by_axis["H"], by_axis["W"]


def _check_channels(x: tf.Tensor, kernel: tf.Tensor, groups: int, deformable_groups: int) -> None:
    if x.shape.rank is None or x.shape.as_list()[3] is None:
        raise ValueError(f"x must have a known number of channels, got the shape {x.shape}")
    channels = int(x.shape[3])
    for name, count in (("groups", groups), ("deformable_groups", deformable_groups)):
        if count < 1 or channels % count:
            raise ValueError(f"{name} must divide the {channels} channels of x, got {count}")
    check_shape("filter", kernel, [None, None, channels // groups, None])
    if not kernel.shape.is_fully_defined() or kernel.shape[3] % groups != 0:
        raise ValueError(
            f"filter must have a known shape and outputs for {groups} equal groups, "
            f"got {kernel.shape}"
        )


def _output_size(size: Any, taps: int, stride: int, dilation: int, pads: Sequence[int]) -> Any:
    return None if size is None else (size + sum(pads) - dilation * (taps - 1) - 1) // stride + 1


def _taps(
    size: Any, taps: int, stride: int, dilation: int, pads: Sequence[int], dtype: tf.DType
) -> tf.Tensor:
    """Where a plain convolution reads along one axis: [output size, taps]."""
    return tf.cast(tf.range(size)[:, None] * stride + tf.range(taps) * dilation - pads[0], dtype)


def _sample(
    images: tf.Tensor, y: tf.Tensor, x: tf.Tensor, weight: Any, deformable_groups: int
) -> tf.Tensor:
    """Read `images` at fractional positions, whose first axis is the image and last the group."""
    batch, height, width, _ = tf.unstack(tf.shape(images, out_type=tf.int64))
    table = tf.reshape(images, [-1, int(images.shape[3]) // deformable_groups])
    image = tf.reshape(tf.range(batch), [-1, 1, 1, 1, 1, 1])
    group = tf.range(deformable_groups, dtype=tf.int64)
    corners = []
    for (row, row_share), (column, column_share) in itertools.product(
        _neighbours(y, height), _neighbours(x, width)
    ):
        index = ((image * height + row) * width + column) * deformable_groups + group
        share = row_share * column_share * weight
        corners.append(tf.gather_nd(table, index[..., None]) * share[..., None])
    return tf.add_n(corners)


def _neighbours(position: tf.Tensor, size: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """The index on each side of `position` and its share, which is 0 outside the image."""
    floor = tf.floor(position)
    before, fraction = tf.cast(floor, tf.int64), position - floor
    return [
        (
            tf.clip_by_value(index, 0, size - 1),
            share * tf.cast((index >= 0) & (index < size), position.dtype),
        )
        for index, share in ((before, 1 - fraction), (before + 1, fraction))
    ]


def _convolve(samples: tf.Tensor, kernel: tf.Tensor, groups: int) -> tf.Tensor:
    """Multiply each pixel's samples, ordered by tap and channel, with the kernel."""
    rows, columns, channels, _ = kernel.shape.as_list()
    depth = rows * columns * channels
    patches = tf.split(tf.reshape(samples, [-1, groups * channels]), groups, axis=1)
    kernels = tf.split(tf.reshape(kernel, [depth, -1]), groups, axis=1)
    return tf.concat(
        [tf.reshape(patch, [-1, depth]) @ w for patch, w in zip(patches, kernels, strict=True)], 1
    )
