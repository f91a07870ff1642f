"""``tf.contrib.crf``: linear-chain conditional random fields.

Unary scores are [batch, time, tags], and ``transition_params[i, j]`` scores tag j after tag i.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

__all__ = ()  # A star import binds only 1.15's names.

SUBMODULES = {"python.ops.crf": __name__}


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[tf.Tensor, Any]:
    """Return each row's log-likelihood, and the transitions, which are created if not given."""
    inputs = tf.convert_to_tensor(inputs)
    if transition_params is None:
        transition_params = tf.get_variable("transitions", [inputs.shape[2]] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> tf.Tensor:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> tf.Tensor:
    tags, mask = _masked_tags(tag_indices, sequence_lengths)
    return _masked_sum(tf.gather_nd(inputs, tags[..., None], batch_dims=2), mask)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> tf.Tensor:
    tags, mask = _masked_tags(tag_indices, sequence_lengths)
    pairs = tf.stack([tags[:, :-1], tags[:, 1:]], 2)
    return _masked_sum(tf.gather_nd(tf.convert_to_tensor(transition_params), pairs), mask[:, 1:])


def crf_multitag_sequence_score(
    inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any
) -> tf.Tensor:
    """The log of the summed scores of all paths that stay inside `tag_bitmap`."""
    allowed = tf.where_v2(tf.cast(tag_bitmap, tf.bool), inputs, -np.inf)
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> tf.Tensor:
    """The log of the summed scores of all paths; 0 for an empty row."""
    steps, lengths = _time_major(inputs, sequence_lengths)
    transitions = tf.convert_to_tensor(transition_params)

    def advance(time: tf.Tensor, totals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        longer = unary.read(time) + tf.reduce_logsumexp(totals[:, :, None] + transitions, 1)
        return time + 1, tf.ensure_shape(tf.where(time < lengths, longer, totals), totals.shape)

    unary = tf.TensorArray(steps.dtype, tf.shape(steps)[0]).unstack(steps)
    end = tf.minimum(tf.reduce_max(lengths), tf.shape(steps)[0])
    _, totals = tf.while_loop(lambda time, _: time < end, advance, (1, steps[0]))
    return tf.where_v2(lengths > 0, tf.reduce_logsumexp(totals, 1), 0)


def crf_decode(
    potentials: Any, transition_params: Any, sequence_length: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return each row's best tags, [batch, time] with zeros past its length, and their score."""
    steps, lengths = _time_major(potentials, sequence_length)
    transitions = tf.convert_to_tensor(transition_params)
    times = tf.range(tf.shape(steps)[0])
    stay = tf.zeros_like(steps[0], tf.int32) + tf.range(tf.shape(steps)[2])

    def forward(before: Any, step: Any) -> tuple[tf.Tensor, tf.Tensor]:
        (best, _), (time, unary) = before, step
        paths = best[:, :, None] + transitions
        moves = (time > 0) & (time < lengths)
        scores = tf.where(moves, unary + tf.reduce_max(paths, 1), best)
        sources = tf.where(moves, tf.argmax(paths, 1, output_type=tf.int32), stay)
        return tf.ensure_shape(scores, best.shape), tf.ensure_shape(sources, stay.shape)

    def backward(tags: tf.Tensor, sources: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.gather(sources, tags, batch_dims=1), tags.shape)

    scores, sources = tf.scan(forward, (times, steps), (steps[0], stay))
    last = tf.argmax(scores[-1], 1, output_type=tf.int32)
    earlier = tf.scan(backward, sources, last, back_prop=False, reverse=True)
    tags = tf.transpose(tf.concat([earlier[1:], [last]], 0))
    tags = tf.where_v2(times < tf.maximum(lengths, 1)[:, None], tags, 0)
    tags.set_shape([steps.shape[1], steps.shape[0]])
    return tags, tf.reduce_max(scores[-1], 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """The best tags of one sequence, [time, tags], and their score, in NumPy."""
    best, *later = np.asarray(score)
    sources = []
    for unary in later:
        paths = best[:, None] + transition_params
        sources.append(paths.argmax(0))
        best = unary + paths.max(0)
    tags = [best.argmax()]
    for source in reversed(sources):
        tags.append(source[tags[-1]])
    return tags[::-1], best.max()


def _time_major(inputs: Any, lengths: Any) -> tuple[tf.Tensor, tf.Tensor]:
    inputs = tf.convert_to_tensor(inputs)
    if inputs.shape.rank not in (None, 3):
        raise ValueError(f"unary scores must be [batch, time, tags], got {inputs.shape}")
    return tf.transpose(inputs, [1, 0, 2]), tf.cast(lengths, tf.int32)


def _masked_tags(tag_indices: Any, lengths: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the tags, with padding replaced by tag 0, and a mask of the real ones."""
    tags = tf.cast(tag_indices, tf.int32)
    mask = tf.sequence_mask(lengths, tf.shape(tags)[1])
    return tf.where_v2(mask, tags, 0), mask


def _masked_sum(scores: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where_v2(mask, scores, 0), 1)
