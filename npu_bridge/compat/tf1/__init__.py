"""TensorFlow 1.x and Estimator on current TensorFlow. This layer knows nothing of NPUs.

Importing it changes nothing; `enable` does.
"""

from __future__ import annotations

import importlib

from npu_bridge import log
from npu_bridge.base import environment
from npu_bridge.base.garbage import collection_paused
from npu_bridge.compat import sources
from npu_bridge.compat.version import require_supported_tensorflow

__all__ = ["enable", "is_enabled", "keep_version_2"]

#: The modules of this package that have an ``install``, in the order in which they need each other.
_PATCHES = (
    *("notices", "keras", "estimator", "namespace"),
    *("keras.names", "keras.members", "keras.subclasses", "keras.arguments"),
    *("keras.progress", "keras.paths", "keras.rebinding"),
    *("moved", "behaviour", "static_shapes", "log_lines", "freezing", "portable"),
    *("contrib", "missing"),
)

_enabled = False
_keeps_version_2 = False


def is_enabled() -> bool:
    return _enabled


def keep_version_2() -> None:
    """Make later calls of `enable` do nothing, for a script that uses ``tf.compat.v1``."""
    global _keeps_version_2
    _keeps_version_2 = True


def enable() -> None:
    """Make ``tensorflow`` behave as 1.15 did, for the rest of the process.

    It works before or after ``import tensorflow``, and a second call does nothing.

    Raises:
        ImportError: The installed TensorFlow is not the supported one.
    """
    global _enabled
    if _enabled or _keeps_version_2:
        return
    # Keras 3 has no graph mode. Set before TensorFlow's import, this also saves loading it.
    environment.export(TF_USE_LEGACY_KERAS="1")
    with collection_paused():
        require_supported_tensorflow()
        _warn_of_version_2()
        for module in [importlib.import_module(f"{__name__}.{name}") for name in _PATCHES]:
            module.install()
    _enabled = True


def _warn_of_version_2() -> None:
    if environment.variable(sources.VARIABLE) == "1":
        return
    signs = sources.of_running_script()
    if signs.is_plainly_version_2() and not signs.needs_npu_device:
        log.warn_once(
            f"This script uses {min(signs.version_2 or signs.eager)}, so it seems to be for "
            "TensorFlow 2. But it runs with TensorFlow 1, where some calls mean something else: "
            "tf.nn.dropout(x, 0.1) keeps a tenth. For TensorFlow 2, import npu_device in place of "
            "npu_bridge.npu_init, or use `npu-bridge run --tensorflow 2`. To keep TensorFlow 1 "
            f"without this warning, set {sources.VARIABLE}=1."
        )
