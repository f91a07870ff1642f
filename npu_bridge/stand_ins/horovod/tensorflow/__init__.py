"""``horovod.tensorflow``."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.stand_ins.horovod.tensorflow.basics import *  # noqa: F403
from npu_bridge.stand_ins.horovod.tensorflow.compression import Compression as Compression
from npu_bridge.stand_ins.horovod.tensorflow.functions import *  # noqa: F403
from npu_bridge.stand_ins.horovod.tensorflow.mpi_ops import *  # noqa: F403
from npu_bridge.stand_ins.horovod.tensorflow.optimizers import (  # noqa: F401
    DistributedGradientTape,
    DistributedOptimizer,
)
from npu_bridge.stand_ins.horovod.tensorflow.reduction import (  # noqa: F401
    Adasum,
    Average,
    Max,
    Min,
    Product,
    Sum,
)
from npu_bridge.stand_ins.horovod.tensorflow.sync_batch_norm import (  # noqa: F401
    SyncBatchNormalization,
)
from npu_bridge.training.hooks.broadcast import NPUBroadcastGlobalVariablesHook


class BroadcastGlobalVariablesHook(NPUBroadcastGlobalVariablesHook):
    def __init__(self, root_rank: int, device: str = "") -> None:
        super().__init__(root_rank)

    def _always_copied(self) -> list[tf.Variable]:
        return tf.global_variables()
