"""Optimizers. Importing this package leaves a TensorFlow 2 program as it was."""

import importlib
from typing import Any

from npu_bridge.optimizers.adamw import NPUAdamWOptimizer

__all__ = ["NPUAdamWOptimizer"]


def __getattr__(name: str) -> Any:
    # On first use, since it loads Keras and settles which version it is for.
    if name != "KerasAdamW":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.keras_adamw").KerasAdamW
