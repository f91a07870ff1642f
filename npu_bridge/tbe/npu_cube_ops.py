"""The vendor's path to deformable convolution."""

from npu_bridge.ops import raw as gen_npu_ops
from npu_bridge.ops.layers.deformable import deformable_conv2d

__all__ = ["deformable_conv2d", "gen_npu_ops"]
