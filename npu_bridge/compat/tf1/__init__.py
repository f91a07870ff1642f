"""TensorFlow 1.x and Estimator on current TensorFlow. This layer knows nothing of NPUs.

Importing it changes nothing; `enable` does.
"""

from __future__ import annotations

import importlib

from npu_bridge.base import environment
from npu_bridge.compat.tf1.version import require_supported_tensorflow

__all__ = ["enable", "is_enabled"]

#: The modules of this package that have an ``install``, in the order in which they need each other.
_PATCHES = (
    *("notices", "keras", "estimator", "namespace"),
    *("keras.names", "keras.members", "keras.subclasses", "keras.arguments"),
    *("keras.progress", "keras.paths", "keras.rebinding"),
    *("moved", "behaviour", "static_shapes", "log_lines", "freezing", "contrib", "missing"),
)

_enabled = False


def is_enabled() -> bool:
    return _enabled


def enable() -> None:
    """Make ``tensorflow`` behave as 1.15 did, for the rest of the process.

    It works before or after ``import tensorflow``, and a second call does nothing.

    Raises:
        ImportError: The installed TensorFlow is not the supported one.
    """
    global _enabled
    if _enabled:
        return
    # Keras 3 has no graph mode. Set before TensorFlow's import, this also saves loading it.
    environment.export(TF_USE_LEGACY_KERAS="1")
    require_supported_tensorflow()
    for module in [importlib.import_module(f"{__name__}.{name}") for name in _PATCHES]:
        module.install()
    _enabled = True
