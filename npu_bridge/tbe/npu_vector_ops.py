"""The vendor's path to the pieces of LAMB."""

from npu_bridge.ops import raw as gen_npu_ops
from npu_bridge.ops.updates.adam_lamb import lamb_apply_optimizer_assign, lamb_apply_weight_assign

__all__ = ["gen_npu_ops", "lamb_apply_optimizer_assign", "lamb_apply_weight_assign"]
