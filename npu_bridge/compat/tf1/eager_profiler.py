"""``tensorflow.python.eager.profiler``, on the profiler that took its place."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

import tensorflow as tf

_running: list[tempfile.TemporaryDirectory[str]] = []


def start() -> None:
    folder = tempfile.TemporaryDirectory()
    tf.compat.v2.profiler.experimental.start(folder.name)
    _running.append(folder)


def stop() -> bytes:
    """Stop profiling, and return the trace in the format that today's TensorBoard reads."""
    tf.compat.v2.profiler.experimental.stop()
    with _running.pop() as folder:
        return next(Path(folder).rglob("*.xplane.pb")).read_bytes()


def save(logdir: str, result: bytes) -> None:
    folder = Path(logdir, "plugins", "profile", time.strftime("%Y-%m-%d_%H-%M-%S"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "local.xplane.pb").write_bytes(result)
