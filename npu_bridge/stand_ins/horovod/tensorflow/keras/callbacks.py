"""Horovod's Keras callbacks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.distributed import ranks
from npu_bridge.stand_ins.horovod.tensorflow.keras.values import allreduce
from npu_bridge.training.keras.broadcast import NPUBroadcastGlobalVariablesCallback

_get, _set = tf.keras.backend.get_value, tf.keras.backend.set_value


class BroadcastGlobalVariablesCallback(NPUBroadcastGlobalVariablesCallback):
    def __init__(self, root_rank: int, device: str = "") -> None:
        super().__init__(root_rank)


class MetricAverageCallback(tf.keras.callbacks.Callback):
    """Later callbacks see each metric's mean over the ranks."""

    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name in sorted(logs or ()):
            logs[name] = allreduce(logs[name])


class LearningRateScheduleCallback(tf.keras.callbacks.Callback):
    """Sets the rate to `initial_lr` times `multiplier`, a number or a function of the epoch.

    With `momentum_correction`, the momentum follows a change of the rate for one batch.
    """

    def __init__(
        self,
        multiplier: float | Callable[[float], float],
        start_epoch: int = 0,
        end_epoch: float | None = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        initial_lr: float | None = None,
    ) -> None:
        super().__init__()
        self._multiplier = multiplier if callable(multiplier) else lambda epoch: multiplier
        self._by_epoch = staircase or not callable(multiplier)
        self._start, self._end = start_epoch, math.inf if end_epoch is None else end_epoch
        self._corrects, self._momentum = momentum_correction, None
        self.steps_per_epoch, self.initial_lr = steps_per_epoch, initial_lr

    def on_train_begin(self, logs: Any = None) -> None:
        if self.initial_lr is None:
            self.initial_lr = _get(self.model.optimizer.lr)
        told = self.params
        self._steps = (
            self.steps_per_epoch
            or told.get("steps")
            or max(told["samples"] // told["batch_size"], 1)
        )

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self._start <= self._epoch < self._end or (self._by_epoch and batch):
            return
        optimizer, epoch = self.model.optimizer, self._epoch + batch / self._steps
        old, new = _get(optimizer.lr), self._multiplier(epoch) * self.initial_lr  # type: ignore[operator]
        _set(optimizer.lr, new)
        if self._corrects and hasattr(optimizer, "momentum"):
            self._momentum = momentum = _get(optimizer.momentum)
            _set(optimizer.momentum, momentum * new / old)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._momentum is not None:
            _set(self.model.optimizer.momentum, self._momentum)
            self._momentum = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None:
            logs["lr"] = _get(self.model.optimizer.lr)


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the rate evenly from `initial_lr` over the number of ranks to `initial_lr`."""

    def __init__(
        self,
        warmup_epochs: int = 5,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
        initial_lr: float | None = None,
    ) -> None:
        def multiplier(epoch: float) -> float:
            size, share = ranks.get_rank_size(), (epoch + 1 / self._steps) / warmup_epochs
            return (1 + share * (size - 1)) / size

        super().__init__(
            multiplier, 0, warmup_epochs, False, momentum_correction, steps_per_epoch, initial_lr
        )
