"""``tf.contrib.seq2seq``."""

# ruff: noqa: F403
from npu_bridge.compat.tf1.contrib import rnn
from npu_bridge.compat.tf1.contrib.seq2seq import attention, attention_cell, helpers
from npu_bridge.compat.tf1.contrib.seq2seq.attention import *
from npu_bridge.compat.tf1.contrib.seq2seq.attention_cell import *
from npu_bridge.compat.tf1.contrib.seq2seq.beam_search import *
from npu_bridge.compat.tf1.contrib.seq2seq.decoding import *
from npu_bridge.compat.tf1.contrib.seq2seq.helpers import *
from npu_bridge.compat.tf1.contrib.seq2seq.loss import *

__all__ = ()  # A star import binds only 1.15's names.

SUBMODULES = {"python.ops.*": __name__}

# Private names of 1.15 that scripts with decoders of their own import.
_BaseAttentionMechanism = attention.BaseAttentionMechanism
_compute_attention = attention_cell.compute_attention
_transpose_batch_time = rnn.transpose_batch_time
_unstack_ta = helpers.unstack_steps
