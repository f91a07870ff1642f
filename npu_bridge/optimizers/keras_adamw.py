"""AdamW as an optimizer of ``tf.keras``, be that Keras 2 or Keras 3."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v2 as tf

from npu_bridge.ops.adamw import operands
from npu_bridge.ops.adamw.operands import Hyperparameters, Weight
from npu_bridge.ops.adamw.update import update_variables
from npu_bridge.optimizers.adamw import compile_patterns, warn_of_unmatched, with_gradients

_IS_KERAS_3 = hasattr(tf.keras.optimizers.Optimizer, "stateless_apply")
_Base: Any = tf.keras.optimizers.Optimizer if _IS_KERAS_3 else tf.keras.optimizers.legacy.Optimizer
_Pairs = Iterable[tuple[Any, Any]]


class _SharedAdamW(_Base):
    """The settings and the update, which both versions of Keras share."""

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        weight_decay: float = 0.01,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        exclude_from_weight_decay: Iterable[str | re.Pattern[str]] | str | None = None,
        name: str = "KerasAdamW",
        **kwargs: Any,
    ) -> None:
        if _IS_KERAS_3:
            super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        else:
            super().__init__(name, **kwargs)
            self._set_hyper("learning_rate", kwargs.get("lr", learning_rate))
        settings = {"weight_decay": weight_decay, "beta1": beta_1, "beta2": beta_2}
        for argument, value in (settings | {"epsilon": epsilon}).items():
            operands.check_number(argument, value)
        # Python floats, since a float32 variable would lose the digits of 1 - beta.
        self.weight_decay, self.epsilon = float(weight_decay), float(epsilon)
        self.beta_1, self.beta_2 = float(beta_1), float(beta_2)
        self._exclusions = tuple(compile_patterns(exclude_from_weight_decay))

    def get_config(self) -> dict[str, Any]:
        names = ("weight_decay", "beta_1", "beta_2", "epsilon")
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in names},
            "exclude_from_weight_decay": [pattern.pattern for pattern in self._exclusions],
        }

    def _check_variables(self, variables: Sequence[Any]) -> None:
        for var in variables:
            operands.check_weight_type(_name_of(var), tf.as_dtype(var.dtype))
        warn_of_unmatched(list(self._exclusions), list(map(_name_of, variables)))

    def _is_excluded(self, var: Any) -> bool:
        return any(pattern.search(_name_of(var)) for pattern in self._exclusions)

    def _update(self, pairs: _Pairs, learning_rate: Any) -> Any:
        """Update the variables: eagerly by the kernel, and in a graph by tagged standard ops."""
        weights = []
        for grad, var in with_gradients((g, operands.unwrap_variable(v)) for g, v in pairs):
            dense = operands.to_dense(grad, like=var)
            operands.check_like("the gradient", dense, var.name, var)
            weights.append(Weight(var, dense, *self._state_of(var)))
        step = tf.cast(self.iterations, tf.int64) + 1
        given = (learning_rate, self.beta_1, self.beta_2, self.weight_decay, self.epsilon, step)
        scalars = map(operands.unwrap_variable, given)
        hyper = Hyperparameters(*map(operands.to_scalar, Hyperparameters._fields, scalars))
        is_eager = tf.executing_eagerly()
        done = update_variables(weights, hyper, negate_gradient=False, use_kernel=is_eager)
        return None if is_eager else tf.group(done)


class _Keras2AdamW(_SharedAdamW):
    _HAS_AGGREGATE_GRAD = True

    def get_config(self) -> dict[str, Any]:
        learning_rate = self._serialize_hyperparameter("learning_rate")
        return super().get_config() | {"learning_rate": learning_rate, "decay": self._initial_decay}

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        if not self.get_slot_names():
            self._check_variables(var_list)
        for name in ("m", "v"):
            for var in var_list:
                self.add_slot(var, name)

    def _state_of(self, var: Any) -> tuple[Any, Any, bool]:
        return self.get_slot(var, "m"), self.get_slot(var, "v"), not self._is_excluded(var)

    def _distributed_apply(
        self, distribution: Any, grads_and_vars: _Pairs, apply_state: Any, name: str | None
    ) -> Any:
        """Update all variables at once, unless a strategy or a constraint needs each in turn."""
        pairs = list(grads_and_vars)
        if tf.distribute.has_strategy() or any(var.constraint for _, var in pairs):
            return super()._distributed_apply(distribution, pairs, apply_state, name)
        with tf.control_dependencies([self._update(pairs, self._decayed_lr(tf.float32))]):
            return self.iterations.assign_add(1, read_value=tf.executing_eagerly())

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        return self._update([(grad, var)], self._decayed_lr(tf.float32))

    def _resource_apply_sparse(self, grad: tf.Tensor, var: Any, indices: tf.Tensor) -> Any:
        return self._resource_apply_dense(tf.IndexedSlices(grad, indices), var)


class _Keras3AdamW(_SharedAdamW):
    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        self._check_variables(variables)
        super().build(variables)
        self._ms = [self.add_variable_from_reference(var, "m") for var in variables]
        self._vs = [self.add_variable_from_reference(var, "v") for var in variables]
        self._decays = tuple(
            self._use_weight_decay(v) and not self._is_excluded(v) for v in variables
        )

    def _state_of(self, var: Any) -> tuple[Any, Any, bool]:
        index = self._get_variable_index(var)
        return self._ms[index].value, self._vs[index].value, self._decays[index]

    def _apply_weight_decay(self, variables: Sequence[Any]) -> None:
        """Do nothing, since the update includes the decay."""

    def _backend_update_step(self, grads: Any, variables: Any, learning_rate: Any) -> None:
        if tf.distribute.has_strategy():
            super()._backend_update_step(grads, variables, learning_rate)
        else:
            self._update(zip(grads, variables, strict=True), learning_rate)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        self._update([(gradient, variable)], learning_rate)


_AdamW: Any = _Keras3AdamW if _IS_KERAS_3 else _Keras2AdamW


class KerasAdamW(_AdamW):
    """Adam with decoupled weight decay, as a Keras optimizer. It computes as `NPUAdamWOptimizer`.

    Eager code runs the fused kernel. A traced function gets standard ops, which the device replaces
    with the kernel, so a SavedModel loads without this package.

    Args:
        learning_rate: A number, a Keras schedule, or a function that returns a number.
        weight_decay: A number. It is scaled by the learning rate.
        beta_1: The decay rate of the slot ``m``, in [0, 1).
        beta_2: The decay rate of the slot ``v``, in [0, 1).
        epsilon: Added after the bias correction and the root.
        exclude_from_weight_decay: Regular expressions. A variable does not decay if one is found
            in its name. One that matches no variable gets a warning.
        name: The optimizer's name.
        **kwargs: Those of every Keras optimizer, such as ``clipnorm``.
    """


def _name_of(var: Any) -> str:
    return getattr(var, "path", var.name).removesuffix(":0")


tf.keras.utils.get_custom_objects()["KerasAdamW"] = KerasAdamW
