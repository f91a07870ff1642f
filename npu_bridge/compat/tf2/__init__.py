"""TensorFlow 2.6 and its Keras on current TensorFlow. This layer knows nothing of NPUs.

Importing it changes nothing; `enable` does.
"""

from __future__ import annotations

import importlib

from npu_bridge.base import environment
from npu_bridge.compat.tf1.version import require_supported_tensorflow

#: The modules of this package that have an ``install``, in the order in which they need each other.
_PATCHES: tuple[str, ...] = ()

_enabled = False


def is_enabled() -> bool:
    return _enabled


def enable() -> None:
    """Give ``tensorflow`` the Keras and the names of 2.6, for the rest of the process."""
    global _enabled
    environment.export(TF_USE_LEGACY_KERAS="1")
    require_supported_tensorflow()
    for name in _PATCHES:
        importlib.import_module(f"{__name__}.{name}").install()
    _enabled = True
