"""``tf.contrib.seq2seq``."""

from npu_bridge.compat.tf1.contrib import rnn
from npu_bridge.compat.tf1.contrib.seq2seq import attention, attention_cell, helpers
from npu_bridge.compat.tf1.contrib.seq2seq.attention import (
    AttentionMechanism,
    BahdanauAttention,
    LuongAttention,
    hardmax,
    monotonic_attention,
    safe_cumprod,
)
from npu_bridge.compat.tf1.contrib.seq2seq.attention_cell import (
    AttentionWrapper,
    AttentionWrapperState,
)
from npu_bridge.compat.tf1.contrib.seq2seq.beam_search import (
    BeamSearchDecoder,
    BeamSearchDecoderOutput,
    BeamSearchDecoderState,
    FinalBeamSearchDecoderOutput,
    gather_tree,
    tile_batch,
)
from npu_bridge.compat.tf1.contrib.seq2seq.decoding import (
    BasicDecoder,
    BasicDecoderOutput,
    Decoder,
    dynamic_decode,
)
from npu_bridge.compat.tf1.contrib.seq2seq.helpers import (
    CustomHelper,
    GreedyEmbeddingHelper,
    Helper,
    InferenceHelper,
    SampleEmbeddingHelper,
    ScheduledEmbeddingTrainingHelper,
    TrainingHelper,
)
from npu_bridge.compat.tf1.contrib.seq2seq.loss import sequence_loss

__all__ = [
    "AttentionMechanism",
    "AttentionWrapper",
    "AttentionWrapperState",
    "BahdanauAttention",
    "BasicDecoder",
    "BasicDecoderOutput",
    "BeamSearchDecoder",
    "BeamSearchDecoderOutput",
    "BeamSearchDecoderState",
    "CustomHelper",
    "Decoder",
    "FinalBeamSearchDecoderOutput",
    "GreedyEmbeddingHelper",
    "Helper",
    "InferenceHelper",
    "LuongAttention",
    "SampleEmbeddingHelper",
    "ScheduledEmbeddingTrainingHelper",
    "TrainingHelper",
    "dynamic_decode",
    "gather_tree",
    "hardmax",
    "monotonic_attention",
    "safe_cumprod",
    "sequence_loss",
    "tile_batch",
]

SUBMODULES = {
    f"python.ops.{name}": __name__
    for name in (
        "attention_wrapper",
        "basic_decoder",
        "beam_search_decoder",
        "beam_search_ops",
        "decoder",
        "helper",
        "loss",
    )
}

# Private names of 1.15 that scripts with decoders of their own import.
_BaseAttentionMechanism = attention.BaseAttentionMechanism
_compute_attention = attention_cell.compute_attention
_transpose_batch_time = rnn.transpose_batch_time
_unstack_ta = helpers.unstack_steps
