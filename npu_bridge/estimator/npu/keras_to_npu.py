"""The vendor's path to `model_to_npu_estimator`."""

from npu_bridge.training.keras.to_estimator import model_to_npu_estimator

__all__ = ["model_to_npu_estimator"]
