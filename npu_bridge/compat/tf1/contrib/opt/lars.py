"""Layer-wise adaptive rate scaling (You, Gitman and Ginsburg, 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import is_resource_variable


class LARSOptimizer(tf.train.MomentumOptimizer):
    """Momentum with a rate for each variable, from the norms of its value and its gradient.

    Variables whose names contain an entry of `skip_list`, and those with sparse gradients, get
    neither that rate nor weight decay.
    """

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any = 0.9,
        weight_decay: Any = 0.0001,
        eeta: Any = 0.001,
        epsilon: Any = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Sequence[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        for argument, value in {"momentum": momentum, "weight_decay": weight_decay}.items():
            if not tf.is_tensor(value) and value < 0:
                raise ValueError(f"{argument} must not be negative, got {value}.")
        super().__init__(learning_rate, momentum, name=name, use_nesterov=use_nesterov)
        self._weight_decay = weight_decay
        self._eeta = eeta
        self._epsilon = epsilon
        self._skip_list = skip_list

    def compute_lr(self, grad: tf.Tensor, var: tf.Variable) -> tuple[tf.Tensor, tf.Tensor]:
        """The rate for `var`, and its gradient with the weight decay added."""
        rate = tf.cast(self._learning_rate_tensor, grad.dtype)
        if any(part in var.name for part in self._skip_list or ()):
            return rate, grad
        var_norm, grad_norm = tf.norm(var), tf.norm(grad)
        trust = self._eeta * var_norm / (grad_norm + self._weight_decay * var_norm + self._epsilon)
        trust = tf.where((var_norm > 0) & (grad_norm > 0), trust, tf.ones_like(trust))
        return rate * trust, grad + self._weight_decay * var

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        rate, grad = self.compute_lr(grad, var)
        apply, velocity = tf.raw_ops.ApplyMomentum, self.get_slot(var, "momentum")
        if is_resource_variable(var):
            apply, var, velocity = tf.raw_ops.ResourceApplyMomentum, var.handle, velocity.handle
        # The rate goes into the velocity, so a change of rate leaves past steps as they were.
        update = apply(
            var=var,
            accum=velocity,
            lr=tf.ones([], grad.dtype),
            grad=rate * grad,
            momentum=tf.cast(self._momentum_tensor, grad.dtype),
            use_nesterov=self._use_nesterov,
        )
        return tf.group(update)

    _resource_apply_dense = _apply_dense
