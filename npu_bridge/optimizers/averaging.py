"""Optimizers that take the mean of each gradient over the ranks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.distributed.gradients import average_gradients, npu_allreduce
from npu_bridge.optimizers.loss_scaling import NPULossScaleOptimizer
from npu_bridge.options.messages import must_be
from npu_bridge.tf1.loss_scaling import LossScaleManager, OptimizerWrapper

#: The methods by which optimizers give gradients, and what averages the result of each.
_AVERAGING: dict[str, Callable[[Any], Any]] = {
    "compute_gradients": average_gradients,
    "_compute_gradients": average_gradients,
    "get_gradients": npu_allreduce,
}


class NPUDistributedOptimizer(OptimizerWrapper):
    """Averages in `compute_gradients`, and so in `minimize`. With one rank it changes nothing.

    Gradients from ``tf.gradients`` that go straight to `apply_gradients` are not averaged.
    """

    def __init__(
        self,
        optimizer: tf.train.Optimizer,
        is_weight_update_sharding: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(optimizer, name)
        self._optimizer = optimizer
        self._is_weight_update_sharding = is_weight_update_sharding

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return average_gradients(super().compute_gradients(*args, **kwargs))


class NPUOptimizer(OptimizerWrapper):
    """Averaging and loss scaling, each behind a flag."""

    def __init__(
        self,
        opt: tf.train.Optimizer,
        loss_scale_manager: LossScaleManager | None = None,
        is_distributed: bool = False,
        is_loss_scale: bool = False,
        is_tailing_optimization: bool = False,
        name: str | None = None,
    ) -> None:
        if is_distributed:
            opt = NPUDistributedOptimizer(opt)
        if is_loss_scale:
            if loss_scale_manager is None:
                raise ValueError(must_be("loss_scale_manager", "given with is_loss_scale", None))
            opt = NPULossScaleOptimizer(opt, loss_scale_manager, is_distributed)
        super().__init__(opt, name)


def npu_distributed_optimizer_wrapper(optimizer: Any) -> Any:
    """Make `optimizer` itself average. It is a ``tf.train`` or Keras optimizer, or Keras's name."""
    if isinstance(optimizer, str):
        optimizer = tf.keras.optimizers.get(optimizer)
    methods = [name for name in _AVERAGING if hasattr(type(optimizer), name)]
    if not methods:
        raise TypeError(must_be("optimizer", "a tf.train or Keras optimizer", optimizer))
    for name in methods:
        if not hasattr(getattr(optimizer, name), "averages"):
            setattr(optimizer, name, _averaging(getattr(optimizer, name), _AVERAGING[name]))
    return optimizer


def _averaging(method: Callable[..., Any], average: Callable[[Any], Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def averaged(*args: Any, **kwargs: Any) -> Any:
        return average(method(*args, **kwargs))

    averaged.averages = True  # type: ignore[attr-defined]
    return averaged
