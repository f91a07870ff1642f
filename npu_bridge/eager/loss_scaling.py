"""Keras's loss scaling, with the device's overflow flag as the test of a step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v2 as tf
import tf_keras

from npu_bridge import engine, runtime
from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.internals import keras_loss_scale_class
from npu_bridge.eager.device import global_npu_ctx
from npu_bridge.eager.distribute import all_reduce
from npu_bridge.ops import float_status
from npu_bridge.training.scopes import keep_dtype_scope

_MAX_SCALE = 3.4e38
_LossScaleOptimizer: Any = keras_loss_scale_class()


class NpuLossScaleOptimizer(_LossScaleOptimizer):
    """Scales the loss, and skips a step if the device's flag shows an overflow on any rank.

    A skipped step still adds 1 to `iterations`. Gradients are not averaged here. Before
    ``as_default``, or in inf/NaN mode, it acts as Keras's `LossScaleOptimizer`, whose arguments
    it takes.
    """

    def __init__(
        self,
        inner_optimizer: Any,
        dynamic: bool = True,
        initial_scale: float | None = None,
        dynamic_growth_steps: int | None = None,
    ) -> None:
        if not isinstance(inner_optimizer, tf_keras.optimizers.legacy.Optimizer):
            rule = (
                "an optimizer of Keras 2.6. Start the script with `npu-bridge run`, or take one "
                "from tf_keras.optimizers.legacy"
            )
            raise TypeError(must_be("inner_optimizer", rule, inner_optimizer))
        super().__init__(inner_optimizer, dynamic, initial_scale, dynamic_growth_steps)
        with tf.init_scope():
            self._last_step_finite = tf.Variable(False, trainable=False, name="last_step_finite")

    def _trackable_children(self, save_type: Any = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """Add what an exported training step needs. Checkpoints stay those of Keras's class."""
        own = {"last_step_finite": self._last_step_finite} if save_type == "savedmodel" else {}
        return {**super()._trackable_children(save_type, **kwargs), **own}

    @property
    def last_step_finite(self) -> tf.Variable:
        """Whether the latest step was applied. It starts as False."""
        return self._last_step_finite

    def get_scaled_loss(self, loss: Any) -> Any:
        if callable(loss):
            return lambda: self.get_scaled_loss(loss())
        with keep_dtype_scope():  # The scale itself need not fit 16 bits.
            return super().get_scaled_loss(loss)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        name: str | None = None,
        experimental_aggregate_gradients: bool = True,
    ) -> Any:
        pairs = list(grads_and_vars)
        present = [(grad, var) for grad, var in pairs if grad is not None]
        replica = tf.distribute.get_replica_context()
        # Keras also raises the errors for no gradients, and for a call outside a replica.
        if global_npu_ctx() is None or runtime.overflow_gives_inf() or not (present and replica):
            return super().apply_gradients(pairs, name, experimental_aggregate_gradients)
        if experimental_aggregate_gradients:
            present = self._aggregate_gradients(present)
        grads, variables = zip(*present, strict=True)

        def apply(grads: Any) -> None:
            self.inner_optimizer.apply_gradients(
                list(zip(grads, variables, strict=True)),
                name=name,
                experimental_aggregate_gradients=False,
            )

        def apply_or_skip(strategy: Any, grads: Any) -> Any:
            is_finite = _is_good_step(tf.nest.flatten(strategy.experimental_local_results(grads)))
            self._last_step_finite.assign(is_finite)
            if self.dynamic:
                self._update_scale(is_finite)
            return tf.cond(
                is_finite,
                lambda: strategy.extended.call_for_each_replica(apply, (grads,)),
                self._count_skipped_step,
            )

        return replica.merge_call(apply_or_skip, (grads,))

    def _count_skipped_step(self) -> None:
        self.iterations.assign_add(1, read_value=False)

    def _update_scale(self, is_finite: tf.Tensor) -> None:
        scale, counter = self._loss_scale.current_loss_scale, self.dynamic_counter
        with keep_dtype_scope():
            clean_steps = tf.where(is_finite, counter + 1, tf.zeros_like(counter))
            is_due = is_finite & (clean_steps >= self.dynamic_growth_steps)
            grown = tf.where(is_due & (scale < _MAX_SCALE / 2), scale * 2, scale)
            scale.assign(tf.where(is_finite, grown, tf.maximum(scale / 2, 1)))
            counter.assign(tf.where(is_due, tf.zeros_like(counter), clean_steps))


class NpuExperimentalLossScaleOptimizer(NpuLossScaleOptimizer):
    """`NpuLossScaleOptimizer` with the older arguments.

    `loss_scale` is a number, ``"dynamic"``, or a `FixedLossScale` or `DynamicLossScale`.
    """

    def __init__(self, optimizer: Any, loss_scale: Any) -> None:
        scales = tf.compat.v1.mixed_precision
        if isinstance(loss_scale, dict):
            loss_scale = getattr(scales, loss_scale["class_name"]).from_config(loss_scale["config"])
        if isinstance(loss_scale, scales.FixedLossScale):
            loss_scale = loss_scale.get_config()["loss_scale_value"]
        if isinstance(loss_scale, int | float):
            super().__init__(optimizer, False, loss_scale)
        elif loss_scale == "dynamic":
            super().__init__(optimizer)
        elif isinstance(loss_scale, scales.DynamicLossScale) and loss_scale.multiplier == 2:
            start, period = loss_scale.initial_loss_scale, loss_scale.increment_period
            super().__init__(optimizer, True, start, period)
        else:
            rule = "a number, 'dynamic', a FixedLossScale, or a DynamicLossScale with multiplier 2"
            raise ValueError(must_be("loss_scale", rule, loss_scale))

    @classmethod
    def from_config(cls, config: Any, custom_objects: Any = None) -> Any:
        return NpuLossScaleOptimizer.from_config(config, custom_objects)


def _is_good_step(grads: list[Any]) -> tf.Tensor:
    """Read and clear the flag once `grads` exist, and tell whether no rank has overflowed."""
    values = [grad.values if isinstance(grad, tf.IndexedSlices) else grad for grad in grads]
    # A card raises the flag for these too. Here the script's own float16 gives inf, and no flag.
    are_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(value)) for value in values])
    take = _take_flag_on_device if tf.executing_eagerly() else float_status.take_flag
    with tf.control_dependencies([are_finite]):
        overflows = take() + tf.cast(~are_finite, tf.int32)
    is_good = tf.equal(all_reduce(overflows, "sum"), 0)
    engine.watch_for_skips(is_good)
    return is_good


# An eager op runs on the host, and only a function reaches the device's flag.
_take_flag_on_device = tf.function(float_status.take_flag, autograph=False)

tf_keras.utils.get_custom_objects().update(
    NpuLossScaleOptimizer=NpuLossScaleOptimizer,
    NpuExperimentalLossScaleOptimizer=NpuExperimentalLossScaleOptimizer,
)
