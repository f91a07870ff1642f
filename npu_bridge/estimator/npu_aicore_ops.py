"""The vendor's path to ``fast_gelu`` and ``dropout_v3``."""

from npu_bridge.ops import raw as npu_aicore_ops

# The versions differ only in how the device stores the mask.
from npu_bridge.ops.layers.dropout import dropout as dropout_v3

__all__ = ["dropout_v3", "npu_aicore_ops"]
