"""The choice among a detector's boxes."""

from __future__ import annotations

import math

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, op
from npu_bridge.models.onnx.ops.dimensions import sizes_of


@op("NonMaxSuppression", None, since=10)
def non_max_suppression(node: Node) -> tf.Tensor:
    boxes, scores = node.input(0), node.input(1)
    if node.attribute("center_point_box"):
        centres, sizes = tf.split(boxes, 2, axis=2)
        boxes = tf.concat([centres - sizes / 2, centres + sizes / 2], 2)
    batch, classes, count = sizes_of(scores)
    most, overlap, least_score = (
        tf.reshape(node.input(position), []) if node.has_input(position) else default
        for position, default in enumerate((tf.zeros([], tf.int64), 0.0, -math.inf), 2)
    )
    most = tf.cast(tf.clip_by_value(most, 0, tf.cast(count, tf.int64)), tf.int32)

    def add_class(number: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image, kind = number // classes, number % classes
        kept = tf.image.non_max_suppression(
            boxes[image], scores[image, kind], most, overlap, least_score
        )
        rows = tf.stack([tf.fill(tf.shape(kept), image), tf.fill(tf.shape(kept), kind), kept], 1)
        return number + 1, tf.concat([found, rows], 0)

    _, found = tf.while_loop(
        lambda number, _: number < batch * classes,
        add_class,
        (tf.constant(0), tf.zeros([0, 3], tf.int32)),
        (tf.TensorShape([]), tf.TensorShape([None, 3])),
        back_prop=False,
    )
    return tf.cast(tf.reshape(found, [-1, 3]), tf.int64)
