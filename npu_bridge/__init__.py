"""An emulated Ascend NPU for TensorFlow.

Importing this package changes nothing in the process. ``npu_bridge.npu_init`` and
``npu_bridge.estimator`` turn TensorFlow 1 behaviour on, and so does a star import from here.
"""

import pkgutil
from typing import Any

__version__ = "0.4.0"

# The vendor's package loads these on import. Here each waits for its first use.
_ON_FIRST_USE = {
    "atexit": "atexit",
    "estimator": "npu_bridge.estimator:",
    "hccl": "npu_bridge.hccl:",
    "hccl_ops": "npu_bridge.hccl.hccl_ops:",
    "helper": "npu_bridge.helper.helper:",
    "npu_bridge_handle": "npu_bridge.helper.helper:npu_bridge_handle",
    "npu_close": "npu_bridge.estimator.npu.npu_plugin:npu_close",
    "npu_estimator": "npu_bridge.estimator.npu.npu_estimator:",
}
__all__ = list(_ON_FIRST_USE)


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(_ON_FIRST_USE[name])
