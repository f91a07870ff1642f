"""The vendor's path to the ops of the device's control CPU."""

from npu_bridge.ops import raw as gen_npu_cpu_ops
from npu_bridge.ops.layers.indexing import embeddingrankid, randomchoicewithmask

__all__ = ["embeddingrankid", "gen_npu_cpu_ops", "randomchoicewithmask"]
