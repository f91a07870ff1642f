"""The package's log. It goes through absl, so a script's verbosity flags apply to it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging import INFO, WARNING, getLevelName, getLogger

from absl import logging

_listeners: list[Callable[[object], None]] = []
_warned: set[str] = set()
_lock = threading.Lock()


def info(message: str) -> None:
    """Shown at absl's INFO level, or at TensorFlow's, which is the one that most scripts set."""
    tensorflows = getLogger("tensorflow")
    if logging.level_info():
        _emit(INFO, message)
    elif tensorflows.isEnabledFor(INFO):
        tensorflows.info("npu_bridge: %s", message)


def warn(message: str) -> None:
    _emit(WARNING, message)


def warn_once(warning: object) -> None:
    """Log the text of `warning`, unless this process has already done so."""
    for listener in tuple(_listeners):
        listener(warning)
    message = str(warning)
    with _lock:
        is_new = message not in _warned
        _warned.add(message)
    if is_new:
        warn(message)


@contextmanager
def listening(listener: Callable[[object], None]) -> Iterator[None]:
    """Hand `listener` all that `warn_once` is given, repeats included."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def without_warnings() -> Iterator[None]:
    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(level)


def forget_warnings() -> None:
    """Let `warn_once` give every warning again."""
    with _lock:
        _warned.clear()


def _emit(level: int, message: str) -> None:
    """absl's own functions would configure the root logger, and so double a script's lines."""
    logger = logging.get_absl_logger()
    if logger.hasHandlers():
        logger.log(level, "npu_bridge: %s", message)
    elif logger.isEnabledFor(level):
        print(f"{getLevelName(level)}:{logger.name}:npu_bridge: {message}", file=sys.stderr)
