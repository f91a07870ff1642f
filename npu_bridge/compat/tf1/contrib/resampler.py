"""``tf.contrib.resampler``."""

from __future__ import annotations

import itertools
from typing import Any

import tensorflow.compat.v1 as tf


def resampler(data: Any, warp: Any, name: str = "resampler") -> tf.Tensor:
    """Sample images bilinearly at the points (x, y) of `warp`. Outside them is zero.

    `data` is (batch, height, width, channels), and `warp` is (batch, ..., 2).
    """
    with tf.name_scope(name, "resampler", [data, warp]):
        data, warp = tf.convert_to_tensor(data), tf.convert_to_tensor(warp)
        points = tf.reverse(tf.ensure_shape(warp, warp.shape[:-1].concatenate([2])), [-1])
        last = tf.cast(tf.shape(data)[1:3] - 1, points.dtype)
        corner = tf.floor(points)
        beyond = points - corner
        terms = []
        for offset in itertools.product([0.0, 1.0], repeat=2):
            step = tf.constant(offset, points.dtype)
            pixel = tf.clip_by_value(corner + step, 0, last)
            inside = tf.cast(tf.equal(pixel, corner + step), points.dtype)
            along_y, along_x = tf.split(inside * (step * beyond + (1 - step) * (1 - beyond)), 2, -1)
            values = tf.gather_nd(data, tf.cast(pixel, tf.int32), batch_dims=1)
            terms.append(along_y * along_x * values)
        return tf.add_n(terms)
