"""``tf.contrib.estimator``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.optimizer_wrapper import OptimizerWrapper

add_metrics = tf.estimator.add_metrics


class _ClipByGlobalNorm(OptimizerWrapper):
    def __init__(self, optimizer: tf.train.Optimizer, clip_norm: Any) -> None:
        super().__init__(optimizer, f"ClipByNorm{optimizer.get_name()}")
        self._clip_norm = clip_norm

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        gradients, variables = zip(*grads_and_vars, strict=True)
        clipped, _ = tf.clip_by_global_norm(gradients, self._clip_norm)
        pairs = list(zip(clipped, variables, strict=True))
        return self._optimizer.apply_gradients(pairs, global_step, name)


def clip_gradients_by_norm(optimizer: tf.train.Optimizer, clip_norm: Any) -> tf.train.Optimizer:
    """Wrap `optimizer`, so that it clips the gradients' global norm to `clip_norm`."""
    return _ClipByGlobalNorm(optimizer, clip_norm)


class TowerOptimizer(OptimizerWrapper):
    """Wraps an optimizer, or a function that makes one. With one tower, it changes nothing."""

    def __init__(self, optimizer_or_optimizer_fn: Any) -> None:
        given = optimizer_or_optimizer_fn
        super().__init__(given() if callable(given) else given)


def replicate_model_fn(
    model_fn: Callable[..., Any],
    loss_reduction: str = tf.losses.Reduction.SUM_BY_NONZERO_WEIGHTS,
    devices: Sequence[str] | None = None,
) -> Callable[..., Any]:
    """Return `model_fn` unchanged: a process has one device, and so one tower."""
    if loss_reduction == tf.losses.Reduction.NONE:
        raise ValueError(must_be("loss_reduction", "one that gives a scalar", loss_reduction))
    if devices is not None and len(devices) > 1:
        raise ValueError(must_be("devices", "one device; start ranks to use more", devices))
    return model_fn
