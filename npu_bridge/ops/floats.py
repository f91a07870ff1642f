"""Operand handling that the ops written in standard TensorFlow share."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf


def to_float_tensor(name: str, value: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value, name=name)
    if not tensor.dtype.is_floating:
        raise TypeError(f"{name} must be a floating-point tensor, got {tensor.dtype.name}")
    return tensor


def working_type(dtype: tf.DType) -> tf.DType:
    """The type to compute in. Squares and long sums overflow 16 bits, which are also slow."""
    return tf.float64 if dtype.base_dtype == tf.float64 else tf.float32


def to_type(value: Any, dtype: tf.DType) -> tf.Tensor:
    """A number, tensor, variable or sparse gradient as a dense tensor of `dtype`."""
    return tf.cast(tf.convert_to_tensor(value, preferred_dtype=dtype), dtype)


def check_rank(name: str, tensor: tf.Tensor, layout: str) -> None:
    """Require as many axes as `layout`, such as ``"[T, B, I]"``, names."""
    if tensor.shape.rank not in (None, layout.count(",") + 1):
        raise ValueError(f"{name} must have the shape {layout}, got {tensor.shape}")


def check_shape(name: str, tensor: tf.Tensor, expected: Any) -> None:
    if not tensor.shape.is_compatible_with(expected):
        raise ValueError(
            f"{name} must have the shape {tf.TensorShape(expected)}, got {tensor.shape}"
        )
