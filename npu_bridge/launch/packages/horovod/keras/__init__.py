"""``horovod.keras``."""

from npu_bridge.launch.packages.horovod.tensorflow.keras import *  # noqa: F403
