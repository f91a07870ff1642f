"""``horovod.tensorflow``."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

import npu_bridge.estimator  # noqa: F401  It turns TensorFlow 1 and the device on.
from npu_bridge.launch.packages.horovod.tensorflow.basics import *  # noqa: F403
from npu_bridge.launch.packages.horovod.tensorflow.compression import Compression as Compression
from npu_bridge.launch.packages.horovod.tensorflow.functions import *  # noqa: F403
from npu_bridge.launch.packages.horovod.tensorflow.mpi_ops import *  # noqa: F403
from npu_bridge.launch.packages.horovod.tensorflow.optimizers import (  # noqa: F401
    DistributedGradientTape,
    DistributedOptimizer,
)
from npu_bridge.launch.packages.horovod.tensorflow.sync_batch_norm import (  # noqa: F401
    SyncBatchNormalization,
)
from npu_bridge.training.hooks.broadcast import NPUBroadcastGlobalVariablesHook


class BroadcastGlobalVariablesHook(NPUBroadcastGlobalVariablesHook):
    def __init__(self, root_rank: int, device: str = "") -> None:
        super().__init__(root_rank)

    def _always_copied(self) -> list[tf.Variable]:
        return tf.global_variables()
