"""Loss scaling, as ``tf.contrib.mixed_precision`` had it.

Scripts subclass these classes, so the protected members have their 1.15 names too.
"""

from __future__ import annotations

import abc
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.compat.tf1.optimizer_wrapper import GradsAndVars, OptimizerWrapper

_LARGEST_SCALE = 3.4e38


class LossScaleManager(abc.ABC):
    """Holds the loss scale, and decides how it changes."""

    @abc.abstractmethod
    def get_loss_scale(self) -> Any:
        """The scale, a float32 scalar."""

    @abc.abstractmethod
    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        """The op that adapts the scale after a step that was good, or was not."""


class FixedLossScaleManager(LossScaleManager):
    def __init__(self, loss_scale: float) -> None:
        if not loss_scale >= 1:
            raise ValueError(f"loss_scale must be at least 1. Received: {show(loss_scale)}")
        self._loss_scale = tf.constant(float(loss_scale), tf.float32, name="loss_scale")

    def get_loss_scale(self) -> tf.Tensor:
        return self._loss_scale

    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        return tf.no_op()


class ExponentialUpdateLossScaleManager(LossScaleManager):
    """A scale that grows while steps are good, and shrinks when they overflow.

    After `incr_every_n_steps` good steps in a row it is multiplied by `incr_ratio`. After
    `decr_every_n_nan_or_inf` bad steps, in a row or not, it is multiplied by `decr_ratio`, but
    stays at 1 or above. Either change starts both counts again.
    """

    def __init__(
        self,
        init_loss_scale: float,
        incr_every_n_steps: int,
        decr_every_n_nan_or_inf: int = 2,
        incr_ratio: float = 2,
        decr_ratio: float = 0.8,
    ) -> None:
        self._incr_every_n_steps = incr_every_n_steps
        self._decr_every_n_nan_or_inf = decr_every_n_nan_or_inf
        self._incr_ratio = incr_ratio
        self._decr_ratio = decr_ratio
        self._loss_scale = _state("loss_scale", init_loss_scale, tf.float32)
        self._num_good_steps = _state("good_steps", 0, tf.int32)
        self._num_bad_steps = _state("bad_steps", 0, tf.int32)

    def get_loss_scale(self) -> tf.Variable:
        return self._loss_scale

    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        is_good = tf.convert_to_tensor(finite_grads, tf.bool)
        good = tf.where(is_good, self._num_good_steps + 1, 0)
        bad = self._num_bad_steps + tf.cast(~is_good, tf.int32)
        grows = is_good & (good >= tf.cast(self._incr_every_n_steps, tf.int32))
        shrinks = ~is_good & (bad >= tf.cast(self._decr_every_n_nan_or_inf, tf.int32))

        scale = tf.identity(self._loss_scale)
        grown = scale * self._incr_ratio
        scale = tf.where(grows & (grown > 0) & (grown < _LARGEST_SCALE), grown, scale)
        scale = tf.where(shrinks, tf.maximum(scale * self._decr_ratio, 1.0), scale)
        return tf.group(
            self._loss_scale.assign(scale),
            self._num_good_steps.assign(tf.where(grows | shrinks, 0, good)),
            self._num_bad_steps.assign(tf.where(grows | shrinks, 0, bad)),
        )

    def _reset_stats(self) -> tf.Operation:
        return tf.group(self._num_good_steps.assign(0), self._num_bad_steps.assign(0))


def _state(name: str, value: Any, dtype: tf.DType) -> tf.Variable:
    return tf.Variable(value, trainable=False, name=name, dtype=dtype)


class LossScaleOptimizer(OptimizerWrapper):
    """Scales the loss, unscales the gradients, and skips a step whose gradients are not finite."""

    def __init__(self, opt: tf.train.Optimizer, loss_scale_manager: LossScaleManager) -> None:
        if not hasattr(loss_scale_manager, "get_loss_scale"):
            raise ValueError(
                "loss_scale_manager must be a LossScaleManager. Received: "
                f"{show(loss_scale_manager)}"
            )
        super().__init__(opt)
        self._loss_scale_manager = loss_scale_manager
        for name, variable in self._manager_state().items():
            self._track_trackable(variable, f"manager{name}", overwrite=True)

    def compute_gradients(self, loss: Any, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        scale = self._loss_scale_manager.get_loss_scale()
        scaled = (
            (lambda: self._scaled(loss(), scale)) if callable(loss) else self._scaled(loss, scale)
        )
        return self._down_scale(self._inner().compute_gradients(scaled, *args, **kwargs), scale)

    def apply_gradients(
        self, grads_and_vars: GradsAndVars, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = list(grads_and_vars)
        is_good = self._is_good_step([_values(grad) for grad, _ in pairs if grad is not None])

        def update() -> tf.Operation:
            return tf.group(self._inner().apply_gradients(pairs, global_step, name))

        step = tf.cond(is_good, update, tf.no_op)
        with tf.control_dependencies([step]):  # The update may read the scale.
            rescale = self._loss_scale_manager.update_loss_scale(is_good)
        return tf.group(step, rescale)

    def variables(self) -> list[tf.Variable]:
        """Return the optimizer's and the manager's variables. Keras initializes only these."""
        return [*super().variables(), *self._manager_state().values()]

    def _manager_state(self) -> dict[str, tf.Variable]:
        state = vars(self._loss_scale_manager).items()
        return {name: item for name, item in state if isinstance(item, tf.compat.v2.Variable)}

    def _scaled(self, loss: tf.Tensor, scale: Any) -> tf.Tensor:
        return loss * tf.cast(scale, loss.dtype.base_dtype)

    def _is_good_step(self, grads: list[tf.Tensor]) -> tf.Tensor:
        return tf.reduce_all([tf.reduce_all(tf.is_finite(grad)) for grad in grads])

    def _down_scale(self, grads_vars: GradsAndVars, loss_scale: Any) -> list[tuple[Any, Any]]:
        factor = 1 / tf.cast(loss_scale, tf.float32)

        def unscaled(grad: Any) -> Any:
            if isinstance(grad, tf.IndexedSlices):
                return tf.IndexedSlices(unscaled(grad.values), grad.indices, grad.dense_shape)
            return None if grad is None else grad * tf.cast(factor, grad.dtype.base_dtype)

        return [(unscaled(grad), var) for grad, var in grads_vars]


def _values(grad: Any) -> tf.Tensor:
    return grad.values if isinstance(grad, tf.IndexedSlices) else tf.convert_to_tensor(grad)
