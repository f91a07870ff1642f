"""Labels the connected regions of images."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be


def connected_components(images: Any) -> tf.Tensor:
    """Number the regions of equal, nonzero neighbours from 1, in the order of their first pixels.

    `images` is [height, width] or a batch of such. A pixel has four neighbours, and zeros stay 0.
    """
    with tf.name_scope("connected_components"):
        images = tf.convert_to_tensor(images)
        if images.shape.rank not in (2, 3):
            raise TypeError(must_be("The rank of images", "2 or 3", images.shape.rank))
        shape = tf.shape(images)
        indices = tf.reshape(tf.range(tf.size(images)), shape)

        def neighbour(shift: int, axis: int) -> tf.Tensor:
            """Return the index of each pixel's neighbour if that is equal, or else its own."""
            line = tf.clip_by_value(tf.range(shape[axis]) + shift, 0, shape[axis] - 1)
            other, value = (tf.gather(x, line, axis=axis) for x in (indices, images))
            return tf.reshape(tf.where(tf.equal(value, images), other, indices), [-1])

        rank = images.shape.rank
        links = tf.stack([neighbour(shift, rank - back) for shift in (-1, 1) for back in (1, 2)])

        def spread(labels: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # A label takes the lowest label next to its region, so whole regions merge at once.
            nearby = tf.minimum(labels, tf.reduce_min(tf.gather(labels, links), 0))
            lowest = tf.minimum(nearby, tf.unsorted_segment_min(nearby, labels, tf.size(labels)))
            lowest = tf.ensure_shape(tf.gather(lowest, lowest), labels.shape)
            return lowest, tf.reduce_any(tf.not_equal(lowest, labels))

        own = tf.reshape(indices, [-1])
        firsts, _ = tf.while_loop(lambda _, changed: changed, spread, (own, True), back_prop=False)
        is_set = tf.cast(tf.reshape(tf.not_equal(images, tf.zeros_like(images)), [-1]), tf.int32)
        numbers = tf.cumsum(is_set * tf.cast(tf.equal(firsts, own), tf.int32))
        return tf.ensure_shape(tf.reshape(is_set * tf.gather(numbers, firsts), shape), images.shape)
