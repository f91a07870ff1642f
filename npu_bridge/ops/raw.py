"""The one namespace that holds the device's ops under their snake_case names."""

import sys
from types import ModuleType

from npu_bridge.base.unsupported import unsupported
from npu_bridge.ops.float_status import (
    npu_alloc_float_status,
    npu_clear_float_status,
    npu_clear_float_status_v2,
    npu_get_float_status,
    npu_get_float_status_v2,
)
from npu_bridge.ops.layers.activations import fast_gelu, fast_gelu_grad, gelu
from npu_bridge.ops.layers.dropout import drop_out_do_mask, drop_out_gen_mask
from npu_bridge.ops.layers.normalization import fused_layer_norm, fused_layer_norm_grad
from npu_bridge.ops.layers.recurrent import basic_lstm_cell
from npu_bridge.ops.updates.adam_lamb import (
    adam_apply_one_assign,
    adam_apply_one_with_decay_assign,
    lamb_apply_optimizer_assign,
    lamb_apply_weight_assign,
)
from npu_bridge.ops.updates.lars import lars, lars_v2

__all__ = [
    "adam_apply_one_assign",
    "adam_apply_one_with_decay_assign",
    "basic_lstm_cell",
    "drop_out_do_mask",
    "drop_out_do_mask_v3",
    "drop_out_gen_mask",
    "drop_out_gen_mask_v3",
    "fast_gelu",
    "fast_gelu_grad",
    "fused_layer_norm",
    "fused_layer_norm_grad",
    "gelu",
    "lamb_apply_optimizer_assign",
    "lamb_apply_weight_assign",
    "lars",
    "lars_v2",
    "npu_alloc_float_status",
    "npu_clear_float_status",
    "npu_clear_float_status_v2",
    "npu_get_float_status",
    "npu_get_float_status_v2",
]

# The versions differ only in how a card stores the mask.
drop_out_do_mask_v3, drop_out_gen_mask_v3 = drop_out_do_mask, drop_out_gen_mask

_NO_KERNEL = (
    "it takes the saved state of a card's recurrent kernel. Here a tape or tf.gradients "
    "differentiates the forward op"
)
basic_lstm_cell_c_state_grad = unsupported("basic_lstm_cell_c_state_grad", _NO_KERNEL)
basic_lstm_cell_input_grad = unsupported("basic_lstm_cell_input_grad", _NO_KERNEL)
basic_lstm_cell_weight_grad = unsupported("basic_lstm_cell_weight_grad", _NO_KERNEL)
dynamic_gru_v2_grad = unsupported("dynamic_gru_v2_grad", _NO_KERNEL)
dynamic_rnn_grad = unsupported("dynamic_rnn_grad", _NO_KERNEL)


def get_gen_ops() -> ModuleType:
    return sys.modules[__name__]
