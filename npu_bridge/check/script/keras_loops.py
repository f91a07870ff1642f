"""Cuts Keras's loops short, and reports the short last batches that they then do not reach."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sized
from typing import Any, TypeGuard

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import EVALUATION, WARNING, Finding
from npu_bridge.check.rules import last_batch
from npu_bridge.check.rules.input_shapes import caveat_of_dynamic_input
from npu_bridge.check.script.hooks import CheckingHook, hook_of
from npu_bridge.check.script.step_budget import StepBudget
from npu_bridge.compat import tf2

_DEFAULT_BATCH = 32


class _TrueOnce:
    """A ``stop_training`` that ends the batches, but is false when Keras decides on validation."""

    _is_read = False

    def __bool__(self) -> bool:
        was_read, self._is_read = self._is_read, True
        return not was_read


class BudgetCallback(tf.keras.callbacks.Callback):
    """Stops ``fit`` and ``evaluate`` once they have spent their steps."""

    def __init__(self, budget: StepBudget) -> None:
        super().__init__()
        self._budget = budget
        self._testing = contextlib.ExitStack()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._budget.is_done(self._budget.current()):
            self.model.stop_training = self.model.stop_training or _TrueOnce()

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        if not tf.executing_eagerly():  # Else it would end the training around a validation.
            self.on_train_batch_end(batch)

    def on_test_begin(self, logs: Any = None) -> None:
        validation = self._budget.current()._replace(phase=EVALUATION)
        self._testing.enter_context(self._budget.inside(validation))

    def on_test_end(self, logs: Any = None) -> None:
        self._testing.close()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._budget.is_done(self._budget.current()):
            self.model.stop_training = True


def short_last_batches(call: Mapping[str, Any], steps: int) -> Iterator[Finding]:
    """Report each short batch that a call of ``fit`` or ``evaluate`` has after `steps`."""
    if not tf.executing_eagerly():
        hook = hook_of(tf.keras.backend.get_session())
        if not isinstance(hook, CheckingHook) or hook.checked.takes_any_shape:
            return
        remedy = "Make the number of rows a multiple of the batch size, or set dynamic_input."
        remedy += caveat_of_dynamic_input(hook.checked.steps)
    elif tf2.is_enabled():
        remedy = "Make the number of rows a multiple of the batch size, or set drop_remainder."
    else:
        return
    validation = call.get("validation_data")
    inputs = [call.get("x"), validation[0] if isinstance(validation, list | tuple) else validation]
    size = call.get("batch_size") or _DEFAULT_BATCH
    for data, split in zip(inputs, (call.get("validation_split") or 0, 0), strict=True):
        for part, (full, last, count) in enumerate(_batches(data, size, split)):
            which = "Validation batch" if part or data is not inputs[0] else "Batch"
            if last != full and count > steps:
                yield Finding(
                    "changing-shape",
                    WARNING,
                    f"{which} {count:,} is short: it has {last} of {full} rows. A card compiles "
                    "a step for one set of shapes.",
                    remedy,
                    locations.current_line(),
                )


def _is_array(value: Any) -> TypeGuard[Sized]:
    return isinstance(value, np.ndarray) or (tf.is_tensor(value) and hasattr(value, "numpy"))


def _batches(data: Any, size: int, split: float) -> Iterator[tuple[int, int, int]]:
    """Yield the sizes of the first and the last batch, and the number of batches."""
    if isinstance(data, tf.keras.utils.Sequence):
        first, last = (len(tf.nest.flatten(data[i])[0]) for i in (0, len(data) - 1))
        yield first, last, len(data)
    elif isinstance(data, tf.compat.v2.data.Dataset):
        if tf.executing_eagerly() and (short := last_batch.of_eager_dataset(data)) and short.rows:
            yield short.size, short.rows % short.size, -(-short.rows // short.size)
    elif _is_array(array := next(iter(tf.nest.flatten(data)), None)):
        kept = int(len(array) * (1 - split))
        for rows in (kept, len(array) - kept):
            yield size, rows % size or size, -(-rows // size)
