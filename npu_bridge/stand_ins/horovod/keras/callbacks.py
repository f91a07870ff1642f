"""``horovod.keras.callbacks``."""

from npu_bridge.stand_ins.horovod.tensorflow.keras.callbacks import *  # noqa: F403
