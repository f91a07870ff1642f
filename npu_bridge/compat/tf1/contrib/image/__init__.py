"""``tf.contrib.image``."""

# ruff: noqa: F403
from npu_bridge.compat.tf1.contrib.image.components import *
from npu_bridge.compat.tf1.contrib.image.matching import *
from npu_bridge.compat.tf1.contrib.image.projective import *

__all__ = ()  # A star import binds only 1.15's names.

SUBMODULES = {
    "ops.gen_image_ops": "tensorflow.python.ops.gen_image_ops",
    "python.ops.distort_image_ops": f"{__name__}.color",
    "python.ops.image_ops": __name__,
}
