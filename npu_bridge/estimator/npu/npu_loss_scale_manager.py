"""The vendor's import path of the loss scale managers."""

from npu_bridge.compat.tf1.loss_scaling import ExponentialUpdateLossScaleManager, LossScaleManager
from npu_bridge.optimizers.loss_scaling import FixedLossScaleManager

__all__ = ["ExponentialUpdateLossScaleManager", "FixedLossScaleManager", "LossScaleManager"]
