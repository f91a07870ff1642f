"""Weight decay that is decoupled from the gradient (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.compat.tf1.internals import is_resource_variable


class DecoupledWeightDecayExtension(tf.train.Optimizer):
    """A mixin, named before the optimizer, that shrinks each variable before its update.

    The variable loses `weight_decay` times its value, whatever the learning rate is.
    """

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decayed: set[Any] = set()  # Empty stands for every variable.

    def minimize(
        self, *args: Any, decay_var_list: Sequence[tf.Variable] | None = None, **kwargs: Any
    ) -> tf.Operation:
        if decay_var_list:
            log.warn_once(
                "As on TensorFlow 1.15, minimize ignores decay_var_list and decays every variable. "
                "apply_gradients honours it."
            )
        return super().minimize(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[Any],
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Sequence[tf.Variable] | None = None,
    ) -> tf.Operation:
        self._decayed = {var.ref() for var in decay_var_list or ()}
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _after_decay(self, var: tf.Variable, grad: tf.Tensor, rows: tf.Tensor | None = None) -> Any:
        if self._decayed and var.ref() not in self._decayed:
            return tf.control_dependencies([])
        given = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        rate = tf.cast(tf.convert_to_tensor(given, dtype_hint=var.dtype), var.dtype.base_dtype)
        # The forward and backward passes must be done with the variable before it shrinks.
        with tf.control_dependencies([grad]):
            if rows is None:
                decay = var.assign_sub(rate * var.read_value(), self._use_locking)
            else:
                values = tf.gather(var if is_resource_variable(var) else var.read_value(), rows)
                decay = tf.scatter_sub(var, rows, rate * values, self._use_locking)
        return tf.control_dependencies([decay])

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._after_decay(var, grad):
            return super()._apply_dense(grad, var)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._after_decay(var, grad):
            return super()._resource_apply_dense(grad, var)

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        with self._after_decay(var, grad.values, grad.indices):
            return super()._apply_sparse(grad, var)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        with self._after_decay(var, grad, indices):
            return super()._resource_apply_sparse(grad, var, indices)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of `base_optimizer` whose first argument is ``weight_decay``."""
    bases = DecoupledWeightDecayExtension, base_optimizer
    return type("OptimizerWithDecoupledWeightDecay", bases, {})


class AdamWOptimizer(DecoupledWeightDecayExtension, tf.train.AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, tf.train.MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
