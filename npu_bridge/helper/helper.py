"""The vendor's way to the namespace of raw ops."""

from types import ModuleType

from npu_bridge.ops import raw as npu_bridge_handle

__all__ = ["get_gen_ops", "npu_bridge_handle", "version"]

version = "v1.15.0"


def get_gen_ops() -> ModuleType:
    return npu_bridge_handle
