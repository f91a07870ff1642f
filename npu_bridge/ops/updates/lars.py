"""Layer-wise adaptive rate scaling: gradients rescaled by the size of their weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.ops.floats import check_shape, to_float_tensor, to_type, working_type


def lars_v2(
    input_weight: Any,
    input_grad: Any,
    weight_decay: Any,
    learning_rate: Any,
    hyperpara: float = 0.001,
    epsilon: float = 1e-5,
    use_clip: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """The gradient ``r (g + weight_decay w)``, where, with L2 norms::

        r = hyperpara |w| / (|g| + weight_decay |w| + epsilon)

    With `use_clip`, `r` becomes ``min(r / learning_rate, 1)``.
    """
    with tf.name_scope(name, "LARSV2", [input_weight, input_grad]):
        weight = to_float_tensor("input_weight", input_weight)
        grad = to_float_tensor("input_grad", input_grad)
        check_shape("input_grad", grad, weight.shape)
        dtype = working_type(grad.dtype)
        w, g, decay = (to_type(value, dtype) for value in (weight, grad, weight_decay))
        w_norm = tf.norm(w)
        rate = hyperpara * w_norm / (tf.norm(g) + decay * w_norm + epsilon)
        if use_clip:
            rate = tf.minimum(rate / to_type(learning_rate, dtype), 1)
        return tf.cast(rate * (g + decay * w), grad.dtype)


def lars(
    inputs_w: Sequence[Any],
    inputs_g: Sequence[Any],
    weight_decay: Any,
    hyperpara: float = 0.001,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> list[tf.Tensor]:
    """`lars_v2`, without clipping, for each pair of a weight and its gradient."""
    if len(inputs_w) != len(inputs_g):
        raise ValueError(
            "inputs_w and inputs_g must have the same length, "
            f"got {len(inputs_w)} and {len(inputs_g)}"
        )
    with tf.name_scope(name, "LARS", [*inputs_w, *inputs_g]):
        return [
            lars_v2(w, g, weight_decay, None, hyperpara, epsilon)
            for w, g in zip(inputs_w, inputs_g, strict=True)
        ]
