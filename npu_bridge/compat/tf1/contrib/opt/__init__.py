"""``tf.contrib.opt``."""

# ruff: noqa: F403
from npu_bridge.compat.tf1.contrib.opt.adam import *
from npu_bridge.compat.tf1.contrib.opt.lars import *
from npu_bridge.compat.tf1.contrib.opt.moving_average import *
from npu_bridge.compat.tf1.contrib.opt.scipy_interface import *
from npu_bridge.compat.tf1.contrib.opt.weight_decay import *

__all__ = ()  # A star import binds only 1.15's names.
