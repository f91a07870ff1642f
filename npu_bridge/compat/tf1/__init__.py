"""TensorFlow 1.x and Estimator on current TensorFlow. This layer knows nothing of NPUs.

Importing it changes nothing; `enable` does.
"""

from __future__ import annotations

import os

from npu_bridge.compat.tf1.version import require_supported_tensorflow

__all__ = ["enable", "is_enabled"]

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
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    require_supported_tensorflow()

    from npu_bridge.compat.tf1 import behaviour
    from npu_bridge.compat.tf1 import contrib
    from npu_bridge.compat.tf1 import estimator
    from npu_bridge.compat.tf1 import keras
    from npu_bridge.compat.tf1.keras import arguments
    from npu_bridge.compat.tf1.keras import members
    from npu_bridge.compat.tf1.keras import names
    from npu_bridge.compat.tf1.keras import paths
    from npu_bridge.compat.tf1.keras import progress
    from npu_bridge.compat.tf1.keras import subclasses
    from npu_bridge.compat.tf1 import log_lines
    from npu_bridge.compat.tf1 import missing
    from npu_bridge.compat.tf1 import moved
    from npu_bridge.compat.tf1 import namespace
    from npu_bridge.compat.tf1 import notices
    from npu_bridge.compat.tf1 import static_shapes

    notices.silence_deprecations()
    keras.install()
    estimator.install()
    namespace.install()
    names.install()
    members.install()
    subclasses.install()
    arguments.install()
    progress.install()
    paths.install()
    moved.install()
    behaviour.install()
    static_shapes.install()
    log_lines.install()
    contrib.install()
    missing.install()
    _enabled = True
