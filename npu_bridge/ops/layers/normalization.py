"""Layer normalization, and its gradient."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.internals import tag_scope
from npu_bridge.ops.floats import check_shape, to_float_tensor, to_type, working_type
from npu_bridge.ops.layers.activations import CARD_OP_TAG, INSIDE

_EPSILON = 1e-7


def fused_layer_norm(
    x: Any,
    gamma: Any,
    beta: Any,
    begin_norm_axis: int = 0,
    begin_params_axis: int = 0,
    epsilon: float = _EPSILON,
    name: str | None = None,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return ``gamma (x - mean) / sqrt(variance + epsilon) + beta``, the mean and the variance.

    The last two are taken over the axes from `begin_norm_axis` on, which they keep with size 1.
    `gamma` and `beta` have the shape of the axes from `begin_params_axis` on.
    """
    with tf.name_scope(name, "FusedLayerNorm"):
        given = to_float_tensor("x", x)
        x, gamma, beta = (to_type(each, working_type(given.dtype)) for each in (given, gamma, beta))
        _check_axis("begin_norm_axis", begin_norm_axis, x)
        _check_axis("begin_params_axis", begin_params_axis, x)
        if x.shape.rank is not None:
            check_shape("gamma", gamma, x.shape[begin_params_axis:])
            check_shape("beta", beta, x.shape[begin_params_axis:])
        rank = x.shape.rank or tf.rank(x)
        axes = tf.range(begin_norm_axis % rank, rank)
        with tag_scope(CARD_OP_TAG, INSIDE):
            mean, variance = tf.nn.moments(x, axes, keepdims=True)
            scaled = (x - mean) * tf.rsqrt(variance + epsilon) * gamma
        with tag_scope(CARD_OP_TAG, "LayerNorm"):
            y = scaled + beta
        return tf.cast(y, given.dtype), tf.cast(mean, given.dtype), tf.cast(variance, given.dtype)


def fused_layer_norm_grad(
    dy: Any, x: Any, variance: Any, mean: Any, gamma: Any, name: str | None = None
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return the gradients of `fused_layer_norm`'s x, gamma and beta, for its default epsilon."""
    with tf.name_scope(name, "FusedLayerNormGrad"), tag_scope(CARD_OP_TAG, INSIDE):
        dtype = to_float_tensor("x", x).dtype
        dy, x, variance, mean, gamma = (
            to_type(each, working_type(dtype)) for each in (dy, x, variance, mean, gamma)
        )
        axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(mean), s1=tf.shape(x))
        batch_axes = tf.range(tf.rank(x) - tf.rank(gamma))
        scale = tf.rsqrt(variance + _EPSILON)
        normal, d_normal = (x - mean) * scale, dy * gamma
        dx = scale * (
            d_normal
            - tf.reduce_mean(d_normal, axes, keepdims=True)
            - normal * tf.reduce_mean(d_normal * normal, axes, keepdims=True)
        )
        d_gamma, d_beta = tf.reduce_sum(dy * normal, batch_axes), tf.reduce_sum(dy, batch_axes)
        return tf.cast(dx, dtype), tf.cast(d_gamma, dtype), tf.cast(d_beta, dtype)


def _check_axis(name: str, axis: int, x: tf.Tensor) -> None:
    rank = x.shape.rank
    if rank is not None and not -rank <= axis < rank:
        raise ValueError(must_be(name, f"an axis of x, which has the shape {x.shape}", axis))
