"""The vendor's path to the functions for several ranks."""

from npu_bridge.eager.callbacks import npu_callbacks_append
from npu_bridge.eager.distribute import (
    all_reduce,
    broadcast,
    npu_distributed_keras_optimizer_wrapper,
    shard_and_rebatch_dataset,
)

__all__ = [
    "all_reduce",
    "broadcast",
    "npu_callbacks_append",
    "npu_distributed_keras_optimizer_wrapper",
    "shard_and_rebatch_dataset",
]
