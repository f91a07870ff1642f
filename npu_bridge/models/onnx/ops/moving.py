"""Ops that reorder, join, cut, repeat or pad a tensor."""

from __future__ import annotations

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show
from npu_bridge.models.onnx.node import Node, Results, UnsupportedError, op
from npu_bridge.models.onnx.ops.dimensions import Size, rank_of
from npu_bridge.models.onnx.ops.operands import (
    computed_in,
    from_front,
    integers,
    known_integers,
    scalar,
    size_of,
    sizes_of,
    vector,
)

#: TensorFlow's kernel for broadcasts takes no more axes.
_MOST_BROADCAST_AXES = 5
#: Longer steps would overflow in TensorFlow, and give one element all the same.
_LONGEST_STEP = 2**31 - 1


@op("Transpose", None)
def _transpose(node: Node) -> tf.Tensor:
    return tf.transpose(node.input(0), node.attribute("perm"))


@op("Concat", "Concat")
def _concat(node: Node) -> tf.Tensor:
    return tf.concat(node.inputs, node.attribute("axis"))


@op("Split", None)
def _split(node: Node) -> Results:
    x, axis, count = node.input(0), node.attribute("axis"), node.output_count
    if (parts := node.attribute("num_outputs", count)) != count:
        raise ValueError(must_be("num_outputs", f"the number of outputs, {count}", parts))
    if (sizes := integers(node, 1, "split")) is not None:
        return tf.split(x, tf.convert_to_tensor(sizes, tf.int64), axis, count)
    if node.opset < 18:
        return tf.split(x, count, axis)
    total = size_of(x, axis)
    size = (total + count - 1) // count
    return tf.split(x, vector([size] * (count - 1) + [total - size * (count - 1)]), axis, count)


@op("Slice", None)
def _slice(node: Node) -> tf.Tensor:
    x, starts, ends = node.input(0), integers(node, 1, "starts"), integers(node, 2, "ends")
    assert starts is not None and ends is not None
    axes, steps = known_integers(node, 3, "axes"), known_integers(node, 4)
    if axes is None:
        axes = list(range(_length(starts if steps is None else steps)))
    elif x.shape.rank is not None or min(axes, default=0) < 0:
        axes = [from_front(axis, rank_of(x)) for axis in axes]
    cuts = {}
    for i, axis in enumerate(axes):
        start, step = starts[i], 1 if steps is None else steps[i]
        # Going backwards from before the first element, ONNX starts at it, and TensorFlow nowhere.
        if step < 0 and not (isinstance(start, int) and start >= -1):
            start = _larger(start, -size_of(x, axis))
        step = max(-_LONGEST_STEP, min(step, _LONGEST_STEP))
        cuts[axis] = start, ends[i], step
    return _sliced(x, cuts)


def _sliced(x: tf.Tensor, cuts: dict[int, tuple[Size, Size, int]]) -> tf.Tensor:
    """Cut `x` by the start, end and step of some axes."""
    if not cuts:
        return x
    axes = range(max(cuts) + 1)
    begin, end, strides = (vector([cuts.get(a, (0, 0, 1))[i] for a in axes]) for i in range(3))
    whole = sum(1 << axis for axis in axes if axis not in cuts)
    return tf.strided_slice(x, begin, end, strides, begin_mask=whole, end_mask=whole)


def _length(values: list[int] | tf.Tensor) -> int:
    length = len(values) if isinstance(values, list) else values.shape.num_elements()
    if length is None:
        raise UnsupportedError("a list of unknown length")
    return length


def _larger(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else tf.reduce_max(vector([a, b]))


@op("Pad", None)
def _pad(node: Node) -> tf.Tensor:
    x, pads, mode = node.input(0), integers(node, 1, "pads"), node.attribute("mode")
    if mode not in ("constant", "edge", "reflect"):
        raise UnsupportedError(f"mode={show(mode)}")
    assert pads is not None
    rank, listed = rank_of(x), known_integers(node, 3)
    axes = range(rank) if listed is None else [from_front(axis, rank) for axis in listed]
    if isinstance(pads, list) and len(pads) != 2 * len(axes):
        raise ValueError(must_be("pads", f"{2 * len(axes)} numbers", pads))
    widths = {axis: (pads[i], pads[i + len(axes)]) for i, axis in enumerate(axes)}
    added = {axis: (_larger(a, 0), _larger(b, 0)) for axis, (a, b) in widths.items()}
    value = node.attribute("value", 0.0)
    if mode == "constant":
        filler = scalar(node.input(2)) if node.has_input(2) else _filler(value, x.dtype)
        paddings = tf.convert_to_tensor([added.get(a, (0, 0)) for a in range(rank)], tf.int64)
        return _cropped(
            tf.raw_ops.PadV2(input=x, paddings=paddings, constant_values=filler), widths
        )
    x = _cropped(x, widths)
    for axis, (before, after) in added.items():
        if not isinstance(pads, list) or before or after:
            x = tf.gather(x, _padded_indices(size_of(x, axis), before, after, mode), axis=axis)
    return x


def _filler(value: float, dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.array(value).astype(dtype.as_numpy_dtype))


def _cropped(x: tf.Tensor, widths: dict[int, tuple[Size, Size]]) -> tf.Tensor:
    """Cut off what the negative widths of a padding take away."""
    cuts = {
        axis: (_larger(-before, 0), _larger(size_of(x, axis) - _larger(-after, 0), 0), 1)
        for axis, (before, after) in widths.items()
        if not all(isinstance(width, int) and width >= 0 for width in (before, after))
    }
    return _sliced(x, cuts)


def _padded_indices(size: Size, before: Size, after: Size, mode: str) -> tf.Tensor:
    """Give the element that each place of a padded axis repeats."""
    places, last = tf.range(-before, size + after, dtype=tf.int64), size - 1
    if mode == "edge":
        return tf.clip_by_value(places, 0, last)
    return last - tf.abs(places % _larger(2 * last, 1) - last)


@op("Tile", None)
def _tile(node: Node) -> tf.Tensor:
    x, repeats = node.inputs
    dtype = tf.int32 if x.dtype == tf.uint16 else x.dtype  # TensorFlow has no kernel for that.
    return computed_in(dtype, lambda wide: tf.tile(wide, repeats), x)


@op("Expand", None)
def _expand(node: Node) -> tf.Tensor:
    x, wanted = node.inputs
    shape = tf.broadcast_dynamic_shape(tf.shape(x, out_type=tf.int64), wanted)
    if (rank := shape.shape.num_elements()) is None or rank <= _MOST_BROADCAST_AXES:
        return tf.broadcast_to(x, shape)
    own = vector([1] * (rank - rank_of(x)) + sizes_of(x))
    return tf.tile(tf.reshape(x, own), tf.where_v2(tf.equal(own, 1), shape, 1))


@op("DepthToSpace", None)
def _depth_to_space(node: Node) -> tf.Tensor:
    x, block, mode = node.input(0), node.attribute("blocksize"), node.attribute("mode", "DCR")
    batch, channels, height, width = sizes_of(x)
    depth = channels // block**2
    if mode == "DCR":
        split, order = [block, block, depth], [0, 3, 4, 1, 5, 2]
    elif mode == "CRD":
        split, order = [depth, block, block], [0, 1, 4, 2, 5, 3]
    else:
        raise UnsupportedError(f"mode={show(mode)}")
    blocks = tf.transpose(tf.reshape(x, vector([batch, *split, height, width])), order)
    return tf.reshape(blocks, vector([batch, depth, height * block, width * block]))


@op("SpaceToDepth", None)
def _space_to_depth(node: Node) -> tf.Tensor:
    x, block = node.input(0), node.attribute("blocksize")
    batch, channels, height, width = sizes_of(x)
    rows, columns = height // block, width // block
    blocks = tf.reshape(x, vector([batch, channels, rows, block, columns, block]))
    blocks = tf.transpose(blocks, [0, 3, 5, 1, 2, 4])
    return tf.reshape(blocks, vector([batch, channels * block**2, rows, columns]))


@op("ReverseSequence", None)
def _reverse_sequence(node: Node) -> tf.Tensor:
    axes = {"seq_axis": node.attribute("time_axis"), "batch_axis": node.attribute("batch_axis")}
    return tf.reverse_sequence(*node.inputs, **axes)
