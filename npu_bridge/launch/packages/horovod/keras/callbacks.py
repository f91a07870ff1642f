"""``horovod.keras.callbacks``."""

from npu_bridge.launch.packages.horovod.tensorflow.keras.callbacks import *  # noqa: F403
