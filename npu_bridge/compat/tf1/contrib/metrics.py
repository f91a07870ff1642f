"""``tf.contrib.metrics``."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tf_slim.metrics import *  # noqa: F403

SUBMODULES = {
    "python.metrics.classification": "tf_slim.metrics.classification",
    "python.ops.histogram_ops": "tf_slim.metrics.histogram_ops",
    "python.ops.metric_ops": "tf_slim.metrics.metric_ops",
}

set_difference = tf.sets.difference
set_intersection = tf.sets.intersection
set_size = tf.sets.size
set_union = tf.sets.union


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: tf.DType = tf.int32,
    name: str | None = None,
    weights: Any = None,
) -> tf.Tensor:
    return tf.confusion_matrix(labels, predictions, num_classes, dtype, name, weights)
