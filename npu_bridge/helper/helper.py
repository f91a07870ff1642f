"""The vendor's way to the namespace of raw ops."""

from npu_bridge.ops import raw as npu_bridge_handle
from npu_bridge.ops.raw import get_gen_ops

__all__ = ["get_gen_ops", "npu_bridge_handle", "version"]

version = "v1.15.0"
