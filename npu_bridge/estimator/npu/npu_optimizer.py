"""The vendor's import path of the distributed optimizers."""

from npu_bridge.distributed.gradients import allreduce, npu_allreduce
from npu_bridge.estimator.npu_ops import gen_npu_ops
from npu_bridge.optimizers.averaging import (
    NPUDistributedOptimizer,
    NPUOptimizer,
    npu_distributed_optimizer_wrapper,
)
from npu_bridge.optimizers.keras_averaging import KerasDistributeOptimizer

__all__ = [
    "KerasDistributeOptimizer",
    "NPUDistributedOptimizer",
    "NPUOptimizer",
    "allreduce",
    "gen_npu_ops",
    "npu_allreduce",
    "npu_distributed_optimizer_wrapper",
]
