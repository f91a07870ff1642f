"""Beam search. Tensors are [batch, beam, ...], and [batch * beam, ...] while inside the cell."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn_cell_impl import assert_like_rnncell

from npu_bridge.compat.tf1.contrib.seq2seq.decoding import Decoder
from npu_bridge.compat.tf1.contrib.seq2seq.helpers import embedder, int_tensor

map_structure = tf.nest.map_structure


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    predicted_ids: Any
    beam_search_decoder_output: Any


def tile_batch(t: Any, multiplier: int, name: str | None = None) -> Any:
    """Repeat each row of each tensor in `t`, keeping the copies next to each other."""

    def tile(value: Any) -> tf.Tensor:
        tensor = tf.convert_to_tensor(value)
        if not tensor.shape.rank:
            raise ValueError(f"t must have a known rank of at least 1, got {tensor.shape}")
        copies = tf.tile(tensor[:, None], [1, multiplier] + [1] * (tensor.shape.rank - 1))
        return _merge_beams(copies)

    with tf.name_scope(name, "tile_batch"):
        return map_structure(tile, t)


def gather_tree(
    step_ids: Any,
    parent_ids: Any,
    max_sequence_lengths: Any,
    end_token: Any,
    name: str | None = None,
) -> tf.Tensor:
    """Follow `parent_ids` back from each beam's end, and return its ids, [time, batch, beam].

    Steps past a row's length, and those after an `end_token`, are `end_token`.
    """
    with tf.name_scope(name, "GatherTree"):
        step_ids = int_tensor("step_ids", step_ids, rank=3)
        parent_ids = int_tensor("parent_ids", parent_ids, rank=3)
        lengths = int_tensor("max_sequence_lengths", max_sequence_lengths, rank=1)
        end_token = int_tensor("end_token", end_token, rank=0)
        steps, batch, width = tf.unstack(tf.shape(step_ids), 3)
        mask = tf.range(steps)[:, None, None] < lengths[:, None]
        own_beams = tf.tile(tf.range(width)[None], [batch, 1])

        def back(later: Any, step: Any) -> tuple[tf.Tensor, tf.Tensor]:
            beams = later[1]
            ids, parents = (tf.gather(x, beams, batch_dims=1) for x in step)
            return tf.ensure_shape(ids, beams.shape), tf.ensure_shape(parents, beams.shape)

        padded = (
            tf.where_v2(mask, step_ids, end_token),
            tf.where_v2(mask, parent_ids, own_beams),
        )
        ids, _ = tf.scan(back, padded, (own_beams, own_beams), back_prop=False, reverse=True)
        has_ended = tf.cumsum(tf.cast(tf.equal(ids, end_token), tf.int32)) > 0
        return tf.ensure_shape(tf.where_v2(has_ended, end_token, ids), step_ids.shape)


def _merge_beams(x: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(x)
    merged = tf.reshape(x, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))
    merged.set_shape(tf.TensorShape([x.shape[:2].num_elements()]).concatenate(x.shape[2:]))
    return merged


def _has_rows(x: Any) -> bool:
    return not isinstance(x, tf.TensorArray) and x.shape.rank != 0


def _reorder_history(history: Any, parent_ids: tf.Tensor, lengths: tf.Tensor) -> Any:
    """Stack a TensorArray of the state, and give each beam the rows of its own ancestors.

    As on 1.15, it stays a TensorArray, unordered, if the batch's and its rows' sizes are all fixed.
    """
    if not (isinstance(history, tf.TensorArray) and history.element_shape.rank):
        return history
    sizes = parent_ids.shape[1:2].concatenate(history.element_shape[:2])
    if sizes.rank == 3 and sizes.is_fully_defined():
        return history
    rows, shape = history.stack(), tf.shape(parent_ids)
    own_beams = tf.broadcast_to(tf.range(shape[2]), shape)
    lengths = tf.cast(lengths, tf.int32)
    ancestors = gather_tree(own_beams, parent_ids, tf.reduce_max(lengths, 1), end_token=-1)
    beams = tf.where_v2(tf.range(shape[0])[:, None, None] < lengths, ancestors, own_beams)
    ordered = tf.gather(tf.reshape(rows, tf.concat([shape, [-1]], 0)), beams, batch_dims=2)
    return tf.reshape(ordered, tf.shape(rows))


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_width` best paths. `initial_state` and memories need `tile_batch`."""

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        assert_like_rnncell("cell", cell)
        if coverage_penalty_weight != 0:
            raise NotImplementedError(
                f"coverage_penalty_weight must be 0, got {coverage_penalty_weight}"
            )
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._cell = cell
        self._embedding_fn = embedder(embedding)
        self._output_layer = output_layer
        self._beam_width = beam_width
        self._length_penalty_weight = length_penalty_weight
        self._end_token = int_tensor("end_token", end_token, rank=0)
        start_tokens = int_tensor("start_tokens", start_tokens, rank=1)
        self._batch_size = tf.size(start_tokens)
        self._start_tokens = tf.tile(start_tokens[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)
        self._initial_cell_state = map_structure(self._split_beams, initial_state)
        self._dtype = tf.nest.flatten(initial_state)[0].dtype

    batch_size = property(attrgetter("_batch_size"))

    @property
    def tracks_own_finished(self) -> bool:
        return True

    @property
    def output_size(self) -> BeamSearchDecoderOutput:
        return BeamSearchDecoderOutput(*[tf.TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> BeamSearchDecoderOutput:
        return BeamSearchDecoderOutput(self._dtype, tf.int32, tf.int32)

    def initialize(self, name: str | None = None) -> tuple[Any, Any, Any]:
        # The beams start out equal, so only the first may be extended.
        lengths = tf.zeros_like(self._start_tokens, tf.int64)
        finished = lengths < tf.range(self._beam_width, dtype=tf.int64)
        log_probs = tf.where_v2(finished, tf.constant(-math.inf, self._dtype), 0)
        state = BeamSearchDecoderState(self._initial_cell_state, log_probs, finished, lengths, ())
        return finished, self._start_inputs, state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> tuple[Any, ...]:
        with tf.name_scope(name, "BeamSearchDecoderStep"):
            merged = map_structure(
                lambda x: _merge_beams(x) if _has_rows(x) else x, (inputs, state.cell_state)
            )
            logits, cell_state = map_structure(self._split_beams, self._cell(*merged))
            if self._output_layer is not None:
                logits = self._output_layer(logits)
            output, new_state = self._select(logits, state._replace(cell_state=cell_state))
            map_structure(
                lambda new, old: _has_rows(new) and new.set_shape(old.shape), new_state, state
            )
            inputs = tf.cond(
                tf.reduce_all(new_state.finished),
                lambda: self._start_inputs,
                lambda: self._embedding_fn(
                    tf.ensure_shape(output.predicted_ids, self._start_tokens.shape)
                ),
            )
        return output, new_state, inputs, new_state.finished

    def _select(self, logits: tf.Tensor, state: Any) -> tuple[Any, BeamSearchDecoderState]:
        """Extend every beam by every word, and keep the best."""
        words = tf.shape(logits)[2]
        is_end = tf.equal(tf.range(words), self._end_token)
        finished = state.finished[..., None]
        only_end = tf.where_v2(is_end, tf.zeros([], logits.dtype), logits.dtype.min)
        log_probs = tf.where_v2(finished, only_end, tf.nn.log_softmax(logits))
        log_probs += state.log_probs[..., None]
        lengths = state.lengths[..., None] + tf.cast(~(finished | is_end), tf.int64)
        penalty = ((5 + tf.cast(lengths, tf.float32)) / 6) ** self._length_penalty_weight

        flat = [self._batch_size, -1]
        scores = tf.reshape(log_probs / tf.cast(penalty, logits.dtype), flat)
        scores, best = tf.nn.top_k(scores, self._beam_width)
        ids, parents = best % words, best // words

        def of_parents(x: Any) -> Any:
            return tf.gather(x, parents, batch_dims=1) if _has_rows(x) else x

        was_finished = of_parents(state.finished)
        return BeamSearchDecoderOutput(scores, ids, parents), BeamSearchDecoderState(
            map_structure(of_parents, state.cell_state),
            tf.gather(tf.reshape(log_probs, flat), best, batch_dims=1),
            was_finished | tf.equal(ids, self._end_token),
            of_parents(state.lengths) + tf.cast(~was_finished, tf.int64),
            (),
        )

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        longest = tf.reduce_max(final_state.lengths, 1)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)
        if self._reorder_tensor_arrays:
            cell_state = map_structure(
                lambda x: _reorder_history(x, outputs.parent_ids, final_state.lengths),
                final_state.cell_state,
            )
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state

    def _split_beams(self, x: Any) -> Any:
        if not _has_rows(x):
            return x
        beams = [self._batch_size, self._beam_width]
        split = tf.reshape(x, tf.concat([beams, tf.shape(x)[1:]], 0))
        split.set_shape(self._start_tokens.shape.concatenate(x.shape[1:]))
        return split
