"""Arithmetic on sizes, each of which is a number if it is fixed and a tensor if it is open."""

from __future__ import annotations

from typing import TypeAlias

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import UnsupportedError

Size: TypeAlias = int | tf.Tensor


def rank_of(x: tf.Tensor) -> int:
    if x.shape.rank is None:
        raise UnsupportedError("an input whose rank is not known")
    return int(x.shape.rank)


def sizes_of(x: tf.Tensor) -> list[Size]:
    known = x.shape.with_rank(rank_of(x)).as_list()
    shape = tf.shape(x) if None in known else known
    return [shape[axis] if size is None else size for axis, size in enumerate(known)]


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else tf.maximum(a, b)


def smaller(a: Size, b: Size) -> Size:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else tf.minimum(a, b)
