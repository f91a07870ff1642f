"""TensorFlow 2.6 and its Keras on current TensorFlow. This layer knows nothing of NPUs.

Importing it changes nothing; `enable` does.
"""

from __future__ import annotations

import importlib

from npu_bridge.base import environment
from npu_bridge.base.garbage import collection_paused
from npu_bridge.compat.version import require_supported_tensorflow

#: The modules that have an ``install``, in the order in which they need each other.
_PATCHES = (
    *("tf1.notices", "tf1.keras", "tf1.estimator"),
    *("tf2.keras", "tf2.mixed_precision", "tf2.paths", "tf1.moved", "tf2.names"),
)

_enabled = False


def is_enabled() -> bool:
    return _enabled


def enable() -> None:
    """Give ``tensorflow`` the Keras and the names of 2.6, for the rest of the process."""
    global _enabled
    environment.export(TF_USE_LEGACY_KERAS="1")
    with collection_paused():
        require_supported_tensorflow()
        for name in _PATCHES:
            importlib.import_module(f"npu_bridge.compat.{name}").install()
    _enabled = True
