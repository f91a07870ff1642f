"""The vendor's import path of the loss scale optimizer."""

from npu_bridge.estimator.npu_ops import gen_npu_ops
from npu_bridge.optimizers.loss_scaling import FixedLossScaleManager, NPULossScaleOptimizer

__all__ = ["FixedLossScaleManager", "NPULossScaleOptimizer", "gen_npu_ops"]
