"""The vendor's path to ``gelu``."""

from npu_bridge.ops import raw as npu_unary_ops

__all__ = ["npu_unary_ops"]
