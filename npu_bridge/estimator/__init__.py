"""The vendor's paths to training. Importing them turns TensorFlow 1 and the device on."""

import npu_bridge.training  # noqa: F401

__all__ = ["npu", "npu_ops"]
