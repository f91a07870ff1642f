"""The vendor's Estimator import paths. Importing them turns TensorFlow 1 behaviour on."""

from npu_bridge.compat import tf1

tf1.enable()

from npu_bridge import engine, saves  # noqa: E402
from npu_bridge.optimizers import keras_averaging  # noqa: E402

engine.install()
saves.install()
keras_averaging.install()

__all__ = ["npu", "npu_ops"]
