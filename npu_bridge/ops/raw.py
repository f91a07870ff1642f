"""The one namespace that holds the device's ops under their snake_case names."""

import sys
from types import ModuleType

from npu_bridge.ops.float_status import (
    npu_alloc_float_status,
    npu_clear_float_status,
    npu_clear_float_status_v2,
    npu_get_float_status,
    npu_get_float_status_v2,
)
from npu_bridge.ops.layers.activations import fast_gelu, gelu
from npu_bridge.ops.layers.recurrent import basic_lstm_cell
from npu_bridge.ops.updates.adam_lamb import (
    adam_apply_one_assign,
    adam_apply_one_with_decay_assign,
    lamb_apply_optimizer_assign,
    lamb_apply_weight_assign,
)
from npu_bridge.ops.updates.lars import lars

__all__ = [
    "adam_apply_one_assign",
    "adam_apply_one_with_decay_assign",
    "basic_lstm_cell",
    "fast_gelu",
    "gelu",
    "lamb_apply_optimizer_assign",
    "lamb_apply_weight_assign",
    "lars",
    "npu_alloc_float_status",
    "npu_clear_float_status",
    "npu_clear_float_status_v2",
    "npu_get_float_status",
    "npu_get_float_status_v2",
]


def get_gen_ops() -> ModuleType:
    return sys.modules[__name__]
