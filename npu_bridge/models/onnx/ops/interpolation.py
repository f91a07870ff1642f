"""The weights with which values between the points of a grid are interpolated."""

from __future__ import annotations

import math

import numpy as np
import tensorflow.compat.v1 as tf


def quotient(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Give x / y, or 0 if y is 0. Grappler would turn a plain division into an inexact product."""
    return tf.div_no_nan(x, y)


def taps(
    places: tf.Tensor, cubic_a: float | None = None, width: float = 1
) -> tuple[tf.Tensor, tf.Tensor]:
    """Give the indices around each of `places` and their weights, along a new first axis.

    The filter is linear, or cubic with the coefficient `cubic_a`. It is stretched by `width`.
    """
    reach = math.ceil((1 if cubic_a is None else 2) * width)
    offsets = np.arange(1 - reach, reach + 1, dtype=np.int32).reshape(-1, *[1] * places.shape.rank)
    below = tf.floor(places)
    d = tf.abs(tf.cast(offsets, places.dtype) - (places - below)) / width
    if cubic_a is None:
        weights = tf.nn.relu(1 - d)
    else:
        far = tf.minimum(d, 2)
        near = ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1
        weights = tf.where_v2(d < 1, near, cubic_a * (far - 1) * tf.square(far - 2))
    return tf.cast(below, tf.int32) + offsets, weights
