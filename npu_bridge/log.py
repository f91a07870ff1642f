"""The package's log. It goes through absl, so a script's verbosity flags apply to it."""

from __future__ import annotations

import threading

from absl import logging

_warned: set[str] = set()
_lock = threading.Lock()


def info(message: str) -> None:
    logging.info("npu_bridge: %s", message)


def warn(message: str) -> None:
    logging.warning("npu_bridge: %s", message)


def warn_once(message: str) -> None:
    """Warn unless this process has already given the same warning."""
    with _lock:
        is_new = message not in _warned
        _warned.add(message)
    if is_new:
        warn(message)


def forget_warnings() -> None:
    """Let `warn_once` give every warning again."""
    with _lock:
        _warned.clear()
