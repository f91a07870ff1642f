"""``tf.contrib.opt``."""

from npu_bridge.compat.tf1.contrib.opt.adam import LazyAdamOptimizer, NadamOptimizer
from npu_bridge.compat.tf1.contrib.opt.lars import LARSOptimizer
from npu_bridge.compat.tf1.contrib.opt.moving_average import MovingAverageOptimizer
from npu_bridge.compat.tf1.contrib.opt.scipy_interface import ScipyOptimizerInterface
from npu_bridge.compat.tf1.contrib.opt.weight_decay import (
    AdamWOptimizer,
    DecoupledWeightDecayExtension,
    MomentumWOptimizer,
    extend_with_decoupled_weight_decay,
)

__all__ = [
    "AdamWOptimizer",
    "DecoupledWeightDecayExtension",
    "LARSOptimizer",
    "LazyAdamOptimizer",
    "MomentumWOptimizer",
    "MovingAverageOptimizer",
    "NadamOptimizer",
    "ScipyOptimizerInterface",
    "extend_with_decoupled_weight_decay",
]

_FILES = (
    "external_optimizer",
    "lars_optimizer",
    "lazy_adam_optimizer",
    "moving_average_optimizer",
    "nadam_optimizer",
    "weight_decay_optimizers",
)

SUBMODULES = {f"python.training.{name}": __name__ for name in _FILES}
