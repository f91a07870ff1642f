"""The vendor's path to training on several ranks."""

from npu_bridge.eager.distribute import (
    all_reduce,
    broadcast,
    grouping_broadcast,
    grouping_gradients_apply,
    npu_distributed_keras_optimizer_wrapper,
    shard_and_rebatch_dataset,
)
from npu_device.distribute import hccl, hccl_ops, npu_callbacks

__all__ = [
    "all_reduce",
    "broadcast",
    "grouping_broadcast",
    "grouping_gradients_apply",
    "hccl",
    "hccl_ops",
    "npu_callbacks",
    "npu_distributed_keras_optimizer_wrapper",
    "shard_and_rebatch_dataset",
]
