"""The weighted cross-entropy of a batch of sequences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The loss of `logits`, [batch, time, classes], reduced over the chosen axes.

    An average divides by the sum of the weights, and a sum by the number that are not zero. As
    on 1.15, a sum over one axis is ignored beside an average over the other.
    """
    averaged = [k for k, on in enumerate((average_across_batch, average_across_timesteps)) if on]
    summed = [k for k, on in enumerate((sum_over_batch, sum_over_timesteps)) if on]
    if set(averaged) & set(summed):
        raise ValueError("average_across_* and sum_over_* exclude each other, got both for an axis")
    with tf.name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits, targets, weights = map(tf.convert_to_tensor, (logits, targets, weights))
        ranks = (("logits", logits, 3), ("targets", targets, 2), ("weights", weights, 2))
        for label, tensor, rank in ranks:
            if tensor.shape.rank not in (None, rank):
                raise ValueError(f"{label} must have rank {rank}, got the shape {tensor.shape}")
        loss_of = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        losses = loss_of(
            labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, tf.shape(logits)[2]])
        )
        losses = tf.reshape(losses, tf.shape(targets)) * weights
        if not averaged and not summed:
            return losses
        counts = weights if averaged else tf.cast(tf.not_equal(weights, 0), losses.dtype)
        axes = averaged or summed
        return tf.div_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(counts, axes))
