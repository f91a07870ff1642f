"""The vendor's general ops."""

from npu_bridge.ops import raw as gen_npu_ops
from npu_bridge.ops.layers.dropout import dropout
from npu_bridge.ops.layers.recurrent import basic_lstm_cell
from npu_bridge.ops.system import initialize_system, shutdown_system
from npu_bridge.ops.updates.adam_lamb import adam_apply_one_assign, adam_apply_one_with_decay_assign
from npu_bridge.ops.updates.lars import lars as LARS
from npu_bridge.ops.updates.lars import lars_v2 as LARSV2

__all__ = [
    "LARS",
    "LARSV2",
    "adam_apply_one_assign",
    "adam_apply_one_with_decay_assign",
    "basic_lstm_cell",
    "dropout",
    "gen_npu_ops",
    "initialize_system",
    "shutdown_system",
]
