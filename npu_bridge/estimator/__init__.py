"""The vendor's Estimator import paths. Importing them turns TensorFlow 1 behaviour on."""

from npu_bridge import tf1

tf1.enable()

from npu_bridge import engine  # noqa: E402

engine.install()

__all__ = ["npu", "npu_ops"]
