"""Dropout by keep probability."""

from __future__ import annotations

import numbers
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.ops.floats import to_type


def dropout(
    x: Any,
    keep_prob: Any,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Keep each element with probability `keep_prob`, and divide the survivors by it.

    Args:
        x: A floating-point tensor.
        keep_prob: A number or a scalar tensor in (0, 1]. The number 1 returns `x` itself.
        noise_shape: The shape of the mask, which is broadcast to `x`. None means as in `x`.
        seed: The op's seed, which combines with the graph's as usual.
        name: The name scope.

    Raises:
        RuntimeError: Eager execution is on.
        ValueError: `x` is not floating-point, or `keep_prob` is not a scalar in range.
    """
    if tf.executing_eagerly():
        raise RuntimeError("dropout needs a graph, but eager execution is on")
    with tf.name_scope(name, "dropout", [x]):
        x = tf.convert_to_tensor(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(f"x must be a floating-point tensor, got {x.dtype.name}")
        if isinstance(keep_prob, numbers.Real):
            if not 0 < float(keep_prob) <= 1:
                raise ValueError(f"keep_prob must be in (0, 1], got {keep_prob}")
            if keep_prob == 1:
                return x
        # Float16 draws would have only 1024 levels, and so miss the probability.
        keep_prob = tf.stop_gradient(to_type(keep_prob, tf.float32))
        if keep_prob.shape.rank not in (None, 0):
            raise ValueError(f"keep_prob must be a scalar, got the shape {keep_prob.shape}")

        kept = tf.random_uniform(_mask_shape(x, noise_shape), seed=seed) >= 1 - keep_prob
        if noise_shape is not None:  # As on a card, only a run checks it against `x`.
            kept = tf.placeholder_with_default(kept, None)
        y = x * (tf.cast(kept, x.dtype) * tf.cast(1 / keep_prob, x.dtype))
        y.set_shape(x.shape)
        return y


def _mask_shape(x: tf.Tensor, noise_shape: Any) -> Any:
    if noise_shape is None:
        return tf.shape(x)
    if tf.is_tensor(noise_shape):
        return noise_shape
    sizes = [tf.compat.dimension_value(size) for size in noise_shape]
    return [
        tf.shape(x)[axis] if size is None else size for axis, size in enumerate(sizes, -len(sizes))
    ]
