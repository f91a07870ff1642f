"""An optimizer that keeps a moving average of the variables that it trains."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training.saving.saveable_object_util import op_list_to_dict

from npu_bridge.compat.tf1.optimizer_wrapper import OptimizerWrapper


class MovingAverageOptimizer(OptimizerWrapper):
    def __init__(
        self,
        opt: tf.train.Optimizer,
        average_decay: Any = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(opt, "MovingAverage")
        self._ema = tf.train.ExponentialMovingAverage(average_decay, num_updates)
        self._sequential_update = sequential_update
        self._swaps: dict[str, tf.Variable] = {}  # Maps a variable to its average, and back.

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = list(grads_and_vars)
        trained = [var for grad, var in pairs if grad is not None]
        update = self._optimizer.apply_gradients(pairs, global_step, name)
        with tf.control_dependencies([update] if self._sequential_update else []):
            averaging = self._ema.apply(trained)
        for var in trained:
            average = self._ema.average(var)
            self._swaps |= {var.name: average, average.name: var}
        return tf.group(update, averaging, name="train_with_avg")

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> tf.train.Saver:
        """A saver that stores each average under its variable's name, and the reverse."""
        if not self._swaps:
            raise RuntimeError("Call apply_gradients or minimize before swapping_saver.")
        named = tf.global_variables() if var_list is None else var_list
        if not isinstance(named, dict):
            named = op_list_to_dict(named, convert_variable_to_tensor=False)
        groups = {key: _parts(value) for key, value in named.items()}
        listed = {var.name for group in groups.values() for var in group}
        swapped = {}
        for key, group in groups.items():
            swaps = [self._swaps.get(var.name, var) for var in group]
            for swap in swaps:
                if swap.name not in listed:
                    raise ValueError(f"var_list has {key}, so it must also have {swap.name}.")
            swapped[key] = swaps if len(swaps) > 1 else swaps[0]
        return tf.train.Saver(swapped, name=name, **kwargs)


def _parts(variable: Any) -> list[Any]:
    """The slices of a partitioned variable, or else the variable alone."""
    is_whole = isinstance(variable, tf.compat.v2.Variable) or not isinstance(variable, Iterable)
    return [variable] if is_whole else list(variable)
