"""``tf.keras.mixed_precision.experimental`` of 2.6, where a policy has a loss scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.training.experimental import loss_scale as loss_scales
from tf_keras.api._v2 import keras
from tf_keras.src.mixed_precision import loss_scale_optimizer, policy

from npu_bridge.compat import imports
from npu_bridge.compat.patches import When, patch, wrap
from npu_bridge.compat.tf1.keras import names


class PolicyV1(policy.Policy):
    """A policy whose `loss_scale` is used by ``compile``. It is saved as a plain policy."""

    def __init__(self, name: str, loss_scale: Any = "auto") -> None:
        super().__init__(name)
        if loss_scale == "auto":
            loss_scale = "dynamic" if name == "mixed_float16" else None
        self.loss_scale = loss_scales.get(loss_scale)


class LossScaleOptimizerV1(names.LossScaleOptimizer):
    def __init__(self, optimizer: Any, loss_scale: Any) -> None:
        super().__init__(optimizer, loss_scale)


@patch(
    When.TENSORFLOW_2,
    "`tf.keras.mixed_precision`",
    "Has `experimental`, and `compile` uses a policy's `loss_scale`",
)
def install() -> None:
    keras.mixed_precision.LossScaleOptimizer = loss_scale_optimizer.LossScaleOptimizer
    imports.provide(
        f"{keras.mixed_precision.__name__}.experimental",
        LossScaleOptimizer=LossScaleOptimizerV1,
        Policy=PolicyV1,
        get_layer_policy=lambda layer: layer.dtype_policy,
        global_policy=policy.global_policy,
        set_policy=policy.set_global_policy,
    )
    wrap(keras.Model, "_get_optimizer", _with_the_policys_scale)
    wrap(policy, "serialize", _serialize)


def _with_the_policys_scale(stock: Callable[..., Any], model: Any, optimizer: Any) -> Any:
    if not isinstance(model.dtype_policy, PolicyV1):
        return stock(model, optimizer)
    scale = model.dtype_policy.loss_scale

    def scaled(identifier: Any) -> Any:
        inner = keras.optimizers.get(identifier)
        is_scaled = isinstance(inner, loss_scale_optimizer.BaseLossScaleOptimizer)
        return inner if scale is None or is_scaled else LossScaleOptimizerV1(inner, scale)

    return tf.nest.map_structure(scaled, optimizer)


def _serialize(stock: Callable[..., Any], given: Any) -> Any:
    """Keep our class out of saved models, which must load without this package."""
    return stock(policy.Policy(given.name) if isinstance(given, PolicyV1) else given)
