"""Optimizers. Importing this package leaves a TensorFlow 2 program as it was."""

from npu_bridge.optimizers.adamw import NPUAdamWOptimizer

__all__ = ["NPUAdamWOptimizer"]
