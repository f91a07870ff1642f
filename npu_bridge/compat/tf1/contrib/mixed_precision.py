"""``tf.contrib.mixed_precision``."""

from npu_bridge.compat.tf1.loss_scaling import *  # noqa: F403

__all__ = ()  # A star import binds only 1.15's names.

SUBMODULES = {"python.loss_scale_manager": __name__, "python.loss_scale_optimizer": __name__}
