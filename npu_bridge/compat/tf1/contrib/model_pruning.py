"""``tf.contrib.model_pruning``: masked weights, without the schedule that updates the masks."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

SUBMODULES = {"python.pruning": __name__}


def apply_mask(x: Any, scope: Any = "") -> tf.Tensor:
    """`x` times the variable ``mask``, which starts as ones."""
    with tf.variable_scope(scope):
        mask = tf.get_variable("mask", x.shape, x.dtype, tf.ones_initializer(), trainable=False)
        threshold = tf.get_variable(
            "threshold", [], x.dtype, tf.zeros_initializer(), trainable=False
        )
    masked = tf.multiply(mask, x, "weights/masked_weight")
    if all(mask is not known for known in get_masks()):
        added = {"masks": mask, "thresholds": threshold, "masked_weights": masked, "kernel": x}
        for collection, item in added.items():
            tf.add_to_collection(collection, item)
    return masked


def get_masks() -> list[tf.Variable]:
    return tf.get_collection("masks")


def get_thresholds() -> list[tf.Variable]:
    return tf.get_collection("thresholds")


def get_masked_weights() -> list[tf.Tensor]:
    return tf.get_collection("masked_weights")


def get_weights() -> list[tf.Variable]:
    return tf.get_collection("kernel")


def get_weight_sparsity() -> list[tf.Tensor]:
    return [tf.nn.zero_fraction(mask) for mask in get_masks()]
