"""The vendor's path to the unrolled RNN."""

from npu_bridge.ops.layers.unrolled_rnn import npu_dynamic_rnn

__all__ = ["npu_dynamic_rnn"]
