"""``horovod.tensorflow.keras``."""

from npu_bridge.stand_ins.horovod.tensorflow import Compression, DistributedOptimizer  # noqa: F401
from npu_bridge.stand_ins.horovod.tensorflow.keras import callbacks  # noqa: F401
from npu_bridge.stand_ins.horovod.tensorflow.keras.values import *  # noqa: F403
from npu_bridge.stand_ins.horovod.tensorflow.mpi_ops import (  # noqa: F401
    Average,
    Sum,
    init,
    is_initialized,
    local_rank,
    local_size,
    rank,
    shutdown,
    size,
)
