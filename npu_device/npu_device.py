"""The vendor's path to the device."""

from npu_bridge.eager.device import close, global_npu_ctx, open
from npu_bridge.eager.loops import set_npu_loop_size
from npu_bridge.eager.options import global_options
from npu_bridge.ops import raw as gen_npu_ops

__all__ = ["close", "gen_npu_ops", "global_npu_ctx", "global_options", "open", "set_npu_loop_size"]
