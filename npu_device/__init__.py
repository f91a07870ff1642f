"""The import name of the vendor's adapter for TensorFlow 2. Its code is in ``npu_bridge.eager``.

Importing it never turns TensorFlow 1 on.
"""

import pkgutil
from typing import Any

from npu_bridge.eager.options import global_options

_ON_FIRST_USE = {
    "npu_device": "npu_device.npu_device:",
    "open": "npu_bridge.eager.device:open",
    "set_npu_loop_size": "npu_bridge.eager.loops:set_npu_loop_size",
}
__all__ = ["global_options"]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(_ON_FIRST_USE[name])
