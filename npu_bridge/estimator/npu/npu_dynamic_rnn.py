"""The vendor's path to the recurrent layers."""

from npu_bridge.ops.layers.recurrent_layers import (
    DYNAMIC_RNN_BIDIRECTION,
    DYNAMIC_RNN_REDIRECTIONAL,
    DYNAMIC_RNN_UNIDIRECTION,
    DynamicAUGRU,
    DynamicGRUV2,
    DynamicRNN,
)

__all__ = [
    "DYNAMIC_RNN_BIDIRECTION",
    "DYNAMIC_RNN_REDIRECTIONAL",
    "DYNAMIC_RNN_UNIDIRECTION",
    "DynamicAUGRU",
    "DynamicGRUV2",
    "DynamicRNN",
]
