"""The two approximations of GELU."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from npu_bridge.compat.tf1.internals import tag_scope
from npu_bridge.ops.floats import to_float_tensor, to_type, working_type

#: Marks ops that spell out one op of the card's. The last has that op's name as the value, and the
#: others have `INSIDE`: they are never rounded.
CARD_OP_TAG, INSIDE = "_npu_card_op", "inside"
_SLOPE = 2 * math.sqrt(2 / math.pi)
_FAST_SLOPE = 1.702


def gelu(features: Any, name: str | None = None) -> tf.Tensor:
    """``0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))``."""
    with tf.name_scope(name, "Gelu", [features]) as scope:
        features = to_float_tensor("features", features)
        x = tf.cast(features, working_type(features.dtype))
        # (1 + tanh(u)) / 2 is sigmoid(2 u), which takes fewer passes and does not cancel.
        y = _gated("Gelu", x, lambda: x * (_SLOPE + (_SLOPE * 0.044715) * tf.square(x)))
        return tf.identity(tf.cast(y, features.dtype), name=scope)


def fast_gelu(features: Any, name: str | None = None) -> tf.Tensor:
    """``x sigmoid(1.702 x)``."""
    if is_keras_input(features):
        # Stock layers, so that the model loads without this package.
        sigmoid = tf2.keras.layers.Activation("sigmoid", dtype=features.dtype)
        return features * sigmoid(features * _FAST_SLOPE)
    with tf.name_scope(name, "FastGelu", [features]) as scope:
        features = to_float_tensor("features", features)
        x = tf.cast(features, working_type(features.dtype))
        y = _gated("FastGelu", x, lambda: _FAST_SLOPE * x)
        return tf.identity(tf.cast(y, features.dtype), name=scope)


def fast_gelu_grad(gradients: Any, features: Any, name: str | None = None) -> tf.Tensor:
    """Multiply `gradients` by the derivative of `fast_gelu` at `features`."""
    with tf.name_scope(name, "FastGeluGrad"):
        features = to_float_tensor("features", features)
        dtype = working_type(features.dtype)
        with tag_scope(CARD_OP_TAG, INSIDE):
            logits = _FAST_SLOPE * tf.cast(features, dtype)
            slope = tf.sigmoid(logits) * (1 + logits * tf.sigmoid(-logits))
        return tf.cast(to_type(gradients, dtype) * slope, features.dtype)


def is_keras_input(value: object) -> bool:
    """Whether `value` is a symbol of Keras's functional API, in Keras 2 or 3."""
    return type(value).__name__ == "KerasTensor"


def _gated(card_op: str, x: tf.Tensor, logits: Callable[[], tf.Tensor]) -> tf.Tensor:
    with tag_scope(CARD_OP_TAG, INSIDE):
        gate = tf.sigmoid(logits())
    with tag_scope(CARD_OP_TAG, card_op):
        return x * gate
