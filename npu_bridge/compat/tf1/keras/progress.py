"""Keras's progress lines in 1.15's form. Test scripts cut them by field number."""

from __future__ import annotations

import functools
import time
from typing import Any

import numpy as np
from tf_keras.src import callbacks
from tf_keras.src.utils import io_utils
from tf_keras.src.utils.generic_utils import Progbar

from npu_bridge.compat.patches import When, patch

_BOOKKEEPING = ("batch", "size", "num_steps")
_ONE_LINE_PER_EPOCH = 2

_configure_callbacks = callbacks.configure_callbacks
_update_logger = callbacks.ProgbarLogger._batch_update_progbar
_update_bar = Progbar.update


@patch(When.TENSORFLOW_1, "Keras's progress bar", "Prints as in 1.15")
def install() -> None:
    callbacks.configure_callbacks = _configure_with_progress
    callbacks.ProgbarLogger._batch_update_progbar = _update_without_bookkeeping
    Progbar.update = _update


def _configure_with_progress(given: Any, model: Any, **options: Any) -> Any:
    """``evaluate`` and ``predict`` show progress too, not only ``fit``."""
    is_training = options.get("mode", "train") == "train"
    if not is_training and options.get("verbose") and not isinstance(given, callbacks.CallbackList):
        given = [*(given or ()), callbacks.ProgbarLogger(options.get("count_mode", "steps"))]
    return _configure_callbacks(given, model, **options)


def _update_without_bookkeeping(self: Any, batch: int, logs: Any = None) -> None:
    metrics = {name: value for name, value in (logs or {}).items() if name not in _BOOKKEEPING}
    _update_logger(self, batch, metrics if self.use_steps else logs)
    if self.verbose == _ONE_LINE_PER_EPOCH and not self._called_in_fit:
        # evaluate hands over no totals at its end, so the bar must keep them.
        self.progbar.update(self.seen, list(metrics.items()), finalize=False)


@functools.wraps(_update_bar)
def _update(self: Any, current: int, values: Any = None, finalize: bool | None = None) -> None:
    verbose = self.verbose
    is_complete = self.target is not None and current >= self.target
    if finalize is None:
        finalize = is_complete
    # A full bar is shown once, when it is final.
    if verbose == _ONE_LINE_PER_EPOCH or (is_complete and not finalize):
        self.verbose = 0
    try:
        _update_bar(self, current, values, finalize)
    finally:
        self.verbose = verbose
    if verbose == _ONE_LINE_PER_EPOCH and finalize:
        fields = [f"{current}/{self.target}", f"{time.time() - self._start:.0f}s"]
        for name in self._values_order:
            total, count = self._values[name]
            mean = np.mean(total / max(1, count))
            fields.append(f"{name}: {mean:.4f}" if mean > 1e-3 else f"{name}: {mean:.4e}")
        io_utils.print_msg(" - ".join(fields))
