"""Device ops. Importing this package leaves a TensorFlow 2 program as it was."""

from npu_bridge.ops import native
from npu_bridge.ops.adamw import apply_adam_w

__all__ = ["apply_adam_w", "native"]
