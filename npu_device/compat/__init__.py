"""The vendor's path to the style of TensorFlow 1."""

from npu_bridge.base.lazy import submodules
from npu_bridge.eager.version_1 import enable_v1

__all__ = ["enable_v1"]
__getattr__ = submodules(__name__)
