"""The two approximations of GELU."""

from __future__ import annotations

import math
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.ops.floats import to_float_tensor, working_type

_SLOPE = 2 * math.sqrt(2 / math.pi)


def gelu(features: Any, name: str | None = None) -> tf.Tensor:
    """``0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))``."""
    with tf.name_scope(name, "Gelu", [features]) as scope:
        features = to_float_tensor("features", features)
        x = tf.cast(features, working_type(features.dtype))
        # (1 + tanh(u)) / 2 is sigmoid(2 u), which takes fewer passes and does not cancel.
        y = x * tf.sigmoid(x * (_SLOPE + (_SLOPE * 0.044715) * tf.square(x)))
        return tf.identity(tf.cast(y, features.dtype), name=scope)


def fast_gelu(features: Any, name: str | None = None) -> tf.Tensor:
    """``x sigmoid(1.702 x)``."""
    with tf.name_scope(name, "FastGelu", [features]) as scope:
        features = to_float_tensor("features", features)
        x = tf.cast(features, working_type(features.dtype))
        return tf.identity(tf.cast(x * tf.sigmoid(1.702 * x), features.dtype), name=scope)
