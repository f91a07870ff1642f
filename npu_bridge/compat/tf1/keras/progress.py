"""Prints Keras's progress lines in their old form, since test scripts parse them by field.

They have the form of 1.15's ``tf.keras``, or of Keras 2.2 for a model that came from ``keras``.
"""

from __future__ import annotations

import sys
import time
from types import FrameType
from typing import Any

import numpy as np
from tf_keras.src import callbacks
from tf_keras.src.engine import training_arrays_v1, training_v1
from tf_keras.src.utils import io_utils
from tf_keras.src.utils.generic_utils import Progbar

from npu_bridge.compat.installed import is_library
from npu_bridge.compat.patches import When, patch, wrap

_BOOKKEEPING = ("batch", "size", "num_steps")
_ONE_LINE_PER_EPOCH = 2

#: The script's files that have taken a model, or its class, from ``keras``.
_standalone_users: set[str] = set()


@patch(When.TENSORFLOW_1, "Keras's progress bar", "Prints as in 1.15, or as in Keras 2.2")
def install() -> None:
    wrap(callbacks, "configure_callbacks", _configure_with_progress)
    wrap(callbacks.ProgbarLogger, "_batch_update_progbar", _update_without_bookkeeping)
    callbacks.ProgbarLogger.on_predict_batch_end = _count_predictions
    wrap(Progbar, "update", _update)
    Progbar._estimate_step_duration = lambda bar, done, now: (now - bar._start) / max(done, 1)
    wrap(training_v1.Model, "__init__", _record_origin)
    wrap(callbacks.ProgbarLogger, "_maybe_init_progbar", _make_bar)
    wrap(callbacks.ProgbarLogger, "on_epoch_begin", _begin_epoch)
    wrap(training_arrays_v1, "_print_train_info", _print_sizes)


def record_standalone_user(frame: FrameType) -> None:
    if not is_library(frame):
        _standalone_users.add(frame.f_code.co_filename)


def _record_origin(stock: Any, model: Any, *args: Any, **kwargs: Any) -> None:
    """Record whether the file that makes `model` uses ``keras`` or ``tf.keras``."""
    stock(model, *args, **kwargs)
    frame = sys._getframe()
    while frame.f_back and is_library(frame):
        frame = frame.f_back
    # A file that names no Keras has the class from another, as by a star import.
    is_indirect = bool(_standalone_users) and not any("keras" in n for n in frame.f_code.co_names)
    model._is_standalone = is_indirect or frame.f_code.co_filename in _standalone_users


def _is_standalone(model: Any) -> bool:
    return getattr(model, "_is_standalone", False)


def _make_bar(stock: Any, logger: Any) -> None:
    stock(logger)
    if _is_standalone(logger.model):
        bar = logger.progbar
        bar.unit_name, bar._is_standalone = "step", True
        bar._dynamic_display = hasattr(sys.stdout, "isatty") and sys.stdout.isatty()
        bar._hides_values = not logger._called_in_fit


def _begin_epoch(stock: Any, logger: Any, epoch: int, logs: Any = None) -> None:
    stock(logger, epoch, logs)
    if _is_standalone(logger.model) and logger.verbose and logger.epochs == 1:
        io_utils.print_msg(f"Epoch {epoch + 1}/1")


def _print_sizes(stock: Any, count: Any, validation_count: Any, *args: Any) -> None:
    if validation_count or not _is_standalone(sys._getframe(2).f_locals["model"]):
        stock(count, validation_count, *args)


def _configure_with_progress(stock: Any, given: Any, model: Any, **options: Any) -> Any:
    """Add a progress bar to ``evaluate`` and ``predict``, which now show none."""
    is_training = options.get("mode", "train") == "train"
    verbose = options.get("verbose")
    is_shown = verbose == 1 if _is_standalone(model) else verbose
    if is_shown and not is_training and not isinstance(given, callbacks.CallbackList):
        given = [*(given or ()), callbacks.ProgbarLogger(options.get("count_mode", "steps"))]
    return stock(given, model, **options)


def _update_without_bookkeeping(stock: Any, self: Any, batch: int, logs: Any = None) -> None:
    metrics = {name: value for name, value in (logs or {}).items() if name not in _BOOKKEEPING}
    stock(self, batch, metrics if self.use_steps else logs)
    if self.verbose == _ONE_LINE_PER_EPOCH and not self._called_in_fit:
        # evaluate hands over no totals at its end, so the bar must keep them.
        self.progbar.update(self.seen, list(metrics.items()), finalize=False)


def _count_predictions(self: Any, batch: int, logs: Any = None) -> None:
    self._batch_update_progbar(batch, {"size": (logs or {}).get("size", 0)})


def _update(
    stock: Any, self: Any, current: int, values: Any = None, finalize: bool | None = None
) -> None:
    verbose = self.verbose
    values = None if getattr(self, "_hides_values", False) else values
    is_complete = self.target is not None and current >= self.target
    if finalize is None:
        finalize = is_complete
    # A full bar is shown once, when it is final.
    if verbose == _ONE_LINE_PER_EPOCH or (is_complete and not finalize):
        self.verbose = 0
    try:
        stock(self, current, values, finalize)
    finally:
        self.verbose = verbose
    if verbose == _ONE_LINE_PER_EPOCH and finalize:
        count = "" if _is_standalone(self) else f"{current}/{self.target}"
        fields = [count, f"{time.time() - self._start:.0f}s"]
        for name in self._values_order:
            total, count = self._values[name]
            mean = np.mean(total / max(1, count))
            fields.append(f"{name}: {mean:.4f}" if mean > 1e-3 else f"{name}: {mean:.4e}")
        io_utils.print_msg(" - ".join(fields))
