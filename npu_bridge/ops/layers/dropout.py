"""Dropout by keep probability."""

from __future__ import annotations

import numbers
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.ops.floats import to_float_tensor, to_type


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
        if isinstance(keep_prob, numbers.Real) and keep_prob == 1:
            return x
        keep_prob = _probability(keep_prob)
        kept = tf.random_uniform(_mask_shape(x, noise_shape), seed=seed) >= 1 - keep_prob
        if noise_shape is not None:  # As on a card, only a run checks it against `x`.
            kept = tf.placeholder_with_default(kept, None)
        return _masked(x, kept, keep_prob)


def drop_out_gen_mask(
    shape: Any,
    prob: Any,
    seed: int | None = None,
    seed2: int | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Draw a uint8 mask of `shape`, in which each element is 1 with the probability `prob`."""
    with tf.name_scope(name, "DropOutGenMask"):
        if seed is None and seed2 is None:
            seed, seed2 = tf.get_seed(None)
        shape = tf.convert_to_tensor(shape, preferred_dtype=tf.int32)
        draws = tf.raw_ops.RandomUniform(shape=shape, dtype=tf.float32, seed=seed, seed2=seed2)
        return tf.cast(draws >= 1 - _probability(prob), tf.uint8)


def drop_out_do_mask(x: Any, mask: Any, keep_prob: Any, name: str | None = None) -> tf.Tensor:
    """Zero `x` where a mask of `drop_out_gen_mask` is 0, and divide the rest by `keep_prob`."""
    with tf.name_scope(name, "DropOutDoMask"):
        return _masked(to_float_tensor("x", x), mask, _probability(keep_prob))


def _probability(keep_prob: Any) -> tf.Tensor:
    if isinstance(keep_prob, numbers.Real) and not 0 < float(keep_prob) <= 1:
        raise ValueError(f"keep_prob must be in (0, 1], got {keep_prob}")
    # Float16 draws would have only 1024 levels, and so miss the probability.
    keep_prob = tf.stop_gradient(to_type(keep_prob, tf.float32))
    if keep_prob.shape.rank not in (None, 0):
        raise ValueError(f"keep_prob must be a scalar, got the shape {keep_prob.shape}")
    return keep_prob


def _masked(x: tf.Tensor, kept: tf.Tensor, keep_prob: tf.Tensor) -> tf.Tensor:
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
