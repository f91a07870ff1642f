"""``horovod.tensorflow.keras``."""

from npu_bridge.launch.packages.horovod.tensorflow.basics import *  # noqa: F403
from npu_bridge.launch.packages.horovod.tensorflow.compression import Compression  # noqa: F401
from npu_bridge.launch.packages.horovod.tensorflow.keras import callbacks  # noqa: F401
from npu_bridge.launch.packages.horovod.tensorflow.keras.optimizers import (  # noqa: F401
    DistributedOptimizer,
    load_model,
)
from npu_bridge.launch.packages.horovod.tensorflow.keras.values import *  # noqa: F403
from npu_bridge.launch.packages.horovod.tensorflow.reduction import Adasum, Average, Sum  # noqa: F401
