"""The vendor's Estimator import paths. Importing them turns TensorFlow 1 behaviour on."""

from npu_bridge import tf1

tf1.enable()

from npu_bridge import engine, saves  # noqa: E402
from npu_bridge.estimator.npu import keras_optimizer  # noqa: E402

engine.install()
saves.install()
keras_optimizer.install()

__all__ = ["npu", "npu_ops"]
