"""The vendor's paths to training. Importing them turns TensorFlow 1 and the device on."""

from npu_bridge.compat import tf1

tf1.enable()

from npu_bridge.training import patches  # noqa: E402

patches.install()

__all__ = ["npu", "npu_ops"]
