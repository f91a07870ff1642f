"""The package's log. It goes through absl, so a script's verbosity flags apply to it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging import INFO, getLogger
from typing import NamedTuple

from absl import logging


class Notice(NamedTuple):
    """A call of `warn_once`."""

    message: str
    #: The module that made it.
    module: str
    #: The word in the user's code that it concerns, if the caller knows.
    about: str | None


_listeners: list[Callable[[Notice], None]] = []
_warned: set[str] = set()
_lock = threading.Lock()


def info(message: str) -> None:
    """Shown at absl's INFO level, or at TensorFlow's, which is the one that most scripts set."""
    tensorflows = getLogger("tensorflow")
    is_only_there = tensorflows.isEnabledFor(INFO) and not logging.level_info()
    (tensorflows if is_only_there else logging).info("npu_bridge: %s", message)


def warn(message: str) -> None:
    logging.warning("npu_bridge: %s", message)


def warn_once(message: str, *, about: str | None = None) -> None:
    """Warn unless this process has already given the same warning."""
    for listener in tuple(_listeners):
        listener(Notice(message, sys._getframe(1).f_globals["__name__"], about))
    with _lock:
        is_new = message not in _warned
        _warned.add(message)
    if is_new:
        warn(message)


@contextmanager
def listening(listener: Callable[[Notice], None]) -> Iterator[None]:
    """Tell `listener` of every call of `warn_once`, repeats included."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def forget_warnings() -> None:
    """Let `warn_once` give every warning again."""
    with _lock:
        _warned.clear()
