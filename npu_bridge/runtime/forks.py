"""Detects a process forked after TensorFlow started its threads, where a run would hang."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

NO_THREADS = (
    "This process was forked after TensorFlow had started its threads, so it cannot run a model. "
    "Fork before the first model is loaded, or start the process with 'spawn'."
)

_parent_had_threads = _has_lost_threads = False


def has_lost_tensorflows_threads() -> bool:
    return _has_lost_threads


def _before_fork() -> None:
    global _parent_had_threads
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            if _parent_had_threads := _parent_had_threads or name.read_bytes().startswith(b"tf_"):
                return


def _in_child() -> None:
    global _has_lost_threads
    _has_lost_threads = _parent_had_threads


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
