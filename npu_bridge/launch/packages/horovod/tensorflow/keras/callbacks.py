"""Horovod's Keras callbacks.

Release 0.21 moved `initial_lr` from the last place to the first. Both orders are understood.
"""

from __future__ import annotations

import json
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be, show
from npu_bridge.distributed import ranks
from npu_bridge.launch.packages.horovod.tensorflow.functions import allgather_bytes
from npu_bridge.training.keras.broadcast import NPUBroadcastGlobalVariablesCallback

_get, _set = tf.keras.backend.get_value, tf.keras.backend.set_value


class BroadcastGlobalVariablesCallback(NPUBroadcastGlobalVariablesCallback):
    def __init__(self, root_rank: int, device: str = "", local_variables: None = None) -> None:
        if local_variables not in (None, []):
            raise ValueError(must_be("local_variables", "None", local_variables))
        super().__init__(root_rank)


class MetricAverageCallback(tf.keras.callbacks.Callback):
    """Replaces each metric in the logs with its mean over the ranks, for later callbacks."""

    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        own = {name: np.asarray(value, float).tolist() for name, value in (logs or {}).items()}
        gathered = list(map(json.loads, allgather_bytes(json.dumps(own).encode())))
        if any(theirs.keys() != own.keys() for theirs in gathered):
            names = [sorted(theirs) for theirs in gathered]
            raise ValueError(must_be("The names of the metrics", "the same on all ranks", names))
        for name in own:
            logs[name] = np.mean([theirs[name] for theirs in gathered], axis=0)


class BestModelCheckpoint(tf.keras.callbacks.ModelCheckpoint):
    """Saves the best model to `filepath`, which the script sets afterwards."""

    def __init__(
        self,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: str | int = "epoch",
    ) -> None:
        super().__init__("", monitor, verbose, True, save_weights_only, mode, save_freq)

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.filepath:
            raise ValueError(must_be("BestModelCheckpoint.filepath", "set", self.filepath))
        super().on_train_begin(logs)


def _starts_with_rate(
    args: Sequence[Any], kwargs: Mapping[str, Any], after: Sequence[str], deciding: int
) -> bool:
    """Whether a call has the newer order. `after` names what follows `initial_lr` in it.

    Failing all else, ``args[deciding]`` tells: a whole number is an epoch, a small float is not.
    """
    if not args:
        return kwargs.get("initial_lr") is not None
    if "initial_lr" in kwargs or callable(args[0]):
        return False
    if any(name in kwargs for name in after[: len(args)]):  # It would be given twice.
        return True
    if len(args) > (flag := deciding * 2 + 1):  # The older order has its first flag here.
        return not isinstance(args[flag], bool | np.bool_)
    if len(args) <= deciding or isinstance(value := args[deciding], numbers.Integral):
        return False
    if callable(value) or value < 1 or (deciding and value == 1):
        return True
    raise ValueError(
        f"{show(value)} has one meaning before Horovod 0.21 and another since. Pass initial_lr and "
        f"{after[0]} as keywords."
    )


class LearningRateScheduleCallback(tf.keras.callbacks.Callback):
    """Sets the rate to `initial_lr` times `multiplier`, a number or a function of the epoch.

    With `momentum_correction`, the momentum follows a change of the rate for one batch.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        after = ("multiplier", "start_epoch", "end_epoch", "staircase")
        self._is_newer = _starts_with_rate(args, kwargs, after, deciding=1)
        if self._is_newer and args:
            kwargs["initial_lr"], args = args[0], args[1:]
        self._configure(*args, **kwargs)

    def _configure(
        self,
        multiplier: float | Callable[[float], float],
        start_epoch: int = 0,
        end_epoch: float | None = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        initial_lr: float | None = None,
    ) -> None:
        if callable(multiplier):
            self.multiplier = multiplier
        elif self._is_newer:  # Since 0.23, a number is the decay in each epoch.
            self.multiplier = lambda epoch: multiplier ** (epoch - start_epoch)
        else:
            self.multiplier, staircase = (lambda epoch: multiplier), True
        self.start_epoch, self.end_epoch = start_epoch, math.inf if end_epoch is None else end_epoch
        self.staircase, self.momentum_correction = staircase, momentum_correction
        self.steps_per_epoch, self._momentum = steps_per_epoch, None
        self.initial_lr: Any = initial_lr

    def on_train_begin(self, logs: Any = None) -> None:
        if self.initial_lr is None:
            self.initial_lr = _get(self.model.optimizer.lr)
        params = self.params
        self._steps = self.steps_per_epoch or params.get("steps")
        if not self._steps and params.get("samples") and params.get("batch_size"):
            self._steps = math.ceil(params["samples"] / params["batch_size"])
        if not (self._steps or self.staircase):
            raise ValueError(must_be("steps_per_epoch", "given for data of unknown length", None))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.start_epoch <= self._epoch < self.end_epoch or (self.staircase and batch):
            return
        optimizer = self.model.optimizer
        epoch = self._epoch if self.staircase else self._epoch + batch / self._steps
        old, new = _get(optimizer.lr), self.multiplier(epoch) * self.initial_lr
        _set(optimizer.lr, new)
        if self.momentum_correction and hasattr(optimizer, "momentum") and old:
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

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        after = ("warmup_epochs", "momentum_correction")
        if args and _starts_with_rate(args, kwargs, after, deciding=0):
            kwargs["initial_lr"], args = args[0], args[1:]
        self._warm_up(*args, **kwargs)

    def _warm_up(
        self,
        warmup_epochs: float = 5,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
        initial_lr: float | None = None,
    ) -> None:
        def multiplier(epoch: float) -> float:
            size, share = ranks.get_rank_size(), min((epoch + 1 / self._steps) / warmup_epochs, 1)
            return (1 + share * (size - 1)) / size

        super().__init__(
            multiplier, 0, warmup_epochs, False, momentum_correction, steps_per_epoch, initial_lr
        )
        self.verbose = verbose

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.verbose and epoch < self.end_epoch <= epoch + 1 and ranks.get_rank_id() == 0:
            rate = _get(self.model.optimizer.lr)
            print(f"\nEpoch {epoch + 1}: the warmup has ended, at a learning rate of {rate:g}.")
