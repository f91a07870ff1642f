"""The vendor's path to the device."""

from npu_bridge.compat.tf1.internals import keep_from_autograph
from npu_bridge.eager.device import close, global_npu_ctx, open
from npu_bridge.eager.functions import npu_compat_function, set_device_sat_mode
from npu_bridge.eager.loops import set_npu_loop_size
from npu_bridge.eager.options import global_options
from npu_bridge.ops import raw as gen_npu_ops
from npu_bridge.training.device import is_inf_nan_enabled

__all__ = [
    "close",
    "gen_npu_ops",
    "global_npu_ctx",
    "global_options",
    "is_inf_nan_enabled",
    "npu_compat_function",
    "open",
    "set_device_sat_mode",
    "set_npu_loop_size",
]

# Converting these would take seconds, and change nothing.
keep_from_autograph("npu_bridge.distributed", "npu_bridge.eager", "npu_bridge.ops")
