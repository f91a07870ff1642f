"""Ops that read an image at places which the model computes."""

from __future__ import annotations

import itertools

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.models.onnx.node import Node, UnsupportedError, op
from npu_bridge.models.onnx.ops import interpolation, windows
from npu_bridge.models.onnx.ops.dimensions import Size, rank_of, sizes_of

#: Indices along one axis, and their weights.
Taps = list[tuple[tf.Tensor, tf.Tensor]]


@op("GridSample", None, since=16)
def grid_sample(node: Node) -> tf.Tensor:
    x, grid = node.inputs
    if rank_of(x) != 4:
        raise UnsupportedError(f"an input of rank {rank_of(x)}")
    _, _, height, width = sizes_of(x)
    across, down = tf.unstack(tf.ensure_shape(grid, [None, None, None, 2]), axis=3)
    pixels, total = _pixels(x), []
    first_rows = tf.range(sizes_of(x)[0])[:, None, None] * height
    taps = itertools.product(_grid_taps(node, down, height), _grid_taps(node, across, width))
    for (row, row_weight), (column, column_weight) in taps:
        weight = tf.cast(row_weight * column_weight, x.dtype)[..., None]
        values = tf.gather(pixels, (first_rows + row) * width + column)
        total.append(tf.math.multiply_no_nan(values, weight))
    return windows.channels_first(tf.add_n(total), 2)


def _grid_taps(node: Node, grid: tf.Tensor, size: Size) -> Taps:
    mode = _choice(node, "mode", "bilinear", "nearest", "bicubic")
    padding = _choice(node, "padding_mode", "zeros", "border", "reflection")
    length = tf.cast(size, grid.dtype)
    if node.attribute("align_corners"):
        places, low, high = (grid + 1) / 2 * (length - 1), 0.0, length - 1
    else:
        places, low, high = ((grid + 1) * length - 1) / 2, -0.5, length - 0.5

    def inside(places: tf.Tensor) -> tf.Tensor:
        if padding == "reflection":
            span = tf.maximum(high - low, 1)
            places = low + span - tf.abs((places - low) % (2 * span) - span)
        return tf.clip_by_value(places, 0, length - 1)

    if padding != "reflection":  # Far outside, an index would overflow.
        places = tf.clip_by_value(places, -4, length + 4)
    if mode == "nearest":
        places = tf.round(places if padding == "zeros" else inside(places))[None]
        weights = tf.ones_like(places)
    else:
        indices, weights = interpolation.taps(places, -0.75 if mode == "bicubic" else None)
        places = tf.cast(indices, grid.dtype)
    if padding == "zeros":
        weights *= tf.cast((places >= 0) & (places < length), grid.dtype)
    indices = tf.clip_by_value(tf.cast(inside(places), tf.int32), 0, size - 1)
    return list(zip(tf.unstack(indices), tf.unstack(weights), strict=True))


@op("RoiAlign", "ROIAlign", since=10)
def roi_align(node: Node) -> tf.Tensor:
    """List every sample of every bin, since each region may have its own number of them."""
    x, regions, images = node.inputs
    _, channels, height, width = sizes_of(x)
    bins = [node.attribute("output_height"), node.attribute("output_width")]
    starts, steps = _bins(node, regions, bins)
    ratio = node.attribute("sampling_ratio")
    grids = tf.cast(tf.ones_like(steps) * ratio if ratio > 0 else tf.ceil(steps), tf.int32)
    grids = tf.maximum(grids, 0)
    counts = tf.repeat(tf.reduce_prod(grids, 1), bins[0] * bins[1])

    # From here on there is one value for each sample.
    owner = tf.repeat(tf.range(tf.size(counts)), counts)
    number = tf.range(tf.size(owner)) - tf.gather(tf.cumsum(counts, exclusive=True), owner)
    region = owner // (bins[0] * bins[1])
    start, step, grid = (tf.gather(each, region) for each in (starts, steps, grids))
    cell = tf.stack([owner // bins[1] % bins[0], owner % bins[1]], 1)
    within = tf.stack([number // grid[:, 1], number % grid[:, 1]], 1)
    cell, within, grid = (tf.cast(each, step.dtype) for each in (cell, within, grid))
    down, across = tf.unstack(start + cell * step + (within + 0.5) * step / grid, axis=1)
    first_rows = tf.gather(tf.cast(images, tf.int32), region) * height
    taps = list(itertools.product(_bin_taps(down, height), _bin_taps(across, width)))
    sources = tf.concat([(first_rows + row) * width + column for (row, _), (column, _) in taps], 0)
    weights = tf.concat([a * b for (_, a), (_, b) in taps], 0)
    owners, pixels = tf.tile(owner, [len(taps)]), _pixels(x)

    if _choice(node, "mode", "avg", "max") == "max":  # ONNX takes that of the weighted corners.
        products = tf.gather(pixels, sources) * weights[:, None]
        largest = tf.unsorted_segment_max(products, owners, tf.size(counts))
        y = tf.where_v2(counts[:, None] > 0, largest, tf.zeros([], x.dtype))
    else:
        y = tf.raw_ops.SparseTensorDenseMatMul(
            a_indices=tf.stack([owners, sources], 1),
            a_values=weights / tf.cast(tf.gather(counts, owners), x.dtype),
            a_shape=tf.cast([tf.size(counts), tf.shape(pixels)[0]], tf.int64),
            b=pixels,
        )
    return windows.channels_first(tf.reshape(y, [sizes_of(regions)[0], *bins, channels]), 2)


def _bins(node: Node, regions: tf.Tensor, bins: list[int]) -> tuple[tf.Tensor, tf.Tensor]:
    """Give the first corner of each region and the size of its bins, both as (down, across)."""
    modes = "half_pixel", "output_half_pixel"
    is_centred = node.opset >= 16 and (
        _choice(node, "coordinate_transformation_mode", *modes) == "half_pixel"
    )
    scaled = regions * node.attribute("spatial_scale") - 0.5 * is_centred
    starts, ends = tf.gather(scaled, [1, 0], axis=1), tf.gather(scaled, [3, 2], axis=1)
    sizes = ends - starts if is_centred else tf.maximum(ends - starts, 1)
    return starts, interpolation.quotient(sizes, tf.cast(bins, sizes.dtype))


def _bin_taps(places: tf.Tensor, size: Size) -> Taps:
    length = tf.cast(size, places.dtype)
    indices, weights = interpolation.taps(tf.clip_by_value(places, 0, length - 1))
    weights *= tf.cast((places >= -1) & (places <= length), places.dtype)
    indices = tf.clip_by_value(indices, 0, size - 1)
    return list(zip(tf.unstack(indices), tf.unstack(weights), strict=True))


def _pixels(x: tf.Tensor) -> tf.Tensor:
    """Give a row for each pixel of each image."""
    return tf.reshape(windows.channels_last(x, 2), [-1, sizes_of(x)[1]])


def _choice(node: Node, name: str, *choices: str) -> str:
    value: str = node.attribute(name)
    if value not in choices:
        raise UnsupportedError(f"{name}={show(value)}")
    return value
