"""``tf.contrib.mixed_precision``."""

from npu_bridge.compat.tf1.loss_scaling import (
    ExponentialUpdateLossScaleManager,
    FixedLossScaleManager,
    LossScaleManager,
    LossScaleOptimizer,
)

__all__ = [
    "ExponentialUpdateLossScaleManager",
    "FixedLossScaleManager",
    "LossScaleManager",
    "LossScaleOptimizer",
]

SUBMODULES = {"python.loss_scale_manager": __name__, "python.loss_scale_optimizer": __name__}
