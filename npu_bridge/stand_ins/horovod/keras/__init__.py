"""``horovod.keras``."""

from npu_bridge.stand_ins.horovod.tensorflow.keras import *  # noqa: F403
