"""The vendor's path to `NPUStrategy`."""

from npu_bridge.training.strategy import NPUExtended, NPUStrategy

__all__ = ["NPUExtended", "NPUStrategy"]
