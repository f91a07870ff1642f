"""The vendor's path to both forms of loss scaling."""

from npu_bridge.eager.loss_scaling import NpuExperimentalLossScaleOptimizer, NpuLossScaleOptimizer

__all__ = ["NpuExperimentalLossScaleOptimizer", "NpuLossScaleOptimizer"]
