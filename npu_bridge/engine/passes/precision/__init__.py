"""Precision modes: the device's 16-bit arithmetic, on float32 kernels.

A *lowered* tensor is float32 in memory, with every value rounded to float16 or bfloat16. A lowered
op takes such tensors, computes in float32, and has its result rounded.
"""

from npu_bridge.engine.passes.precision.lowering import Precision
from npu_bridge.engine.passes.precision.policy import PrecisionPolicy, mode_of, policy_for
from npu_bridge.engine.passes.precision.rounders import (
    HostRounder,
    Rounder,
    RoundingSite,
    default_rounder,
)

__all__ = [
    "HostRounder",
    "Precision",
    "PrecisionPolicy",
    "Rounder",
    "RoundingSite",
    "default_rounder",
    "mode_of",
    "policy_for",
]
