"""The vendor's path to ``gelu``."""

from npu_bridge.eager.functions import gelu

__all__ = ["gelu"]
