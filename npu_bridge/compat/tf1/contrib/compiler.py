"""``tf.contrib.compiler``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

SUBMODULES = {
    "jit": "tensorflow.python.compiler.xla.jit",
    "xla": ("tensorflow.python.compiler.xla.xla", __name__),
}


def estimator_model_fn(target_model_fn: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Return the model function unchanged. It asked for XLA, which the device does not use."""
    return target_model_fn or estimator_model_fn
