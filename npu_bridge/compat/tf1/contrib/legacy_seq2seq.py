"""``tf.contrib.legacy_seq2seq``: decoders and losses unrolled over lists of steps."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.contrib.rnn.linear import last_size, linear
from npu_bridge.compat.tf1.contrib.rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper

__all__ = ()  # A star import binds only 1.15's names.

SUBMODULES = {"python.ops.seq2seq": __name__}

Steps = Sequence[Any]
Decoded = tuple[list[tf.Tensor], Any]
Function = Callable[..., Any]


def _inputs(given: Steps, outputs: Steps, loop_function: Function | None) -> Iterator[tf.Tensor]:
    """Yield each step's input, while the caller fills `outputs`. Later steps reuse variables."""
    for index, step in enumerate(given):
        if index:
            tf.get_variable_scope().reuse_variables()
        if index and loop_function:
            with tf.variable_scope("loop_function"):
                step = loop_function(outputs[-1], index)
        yield step


def rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: Any,
    loop_function: Function | None = None,
    scope: Any = None,
) -> Decoded:
    """Run `cell`. ``loop_function(last output, i)`` replaces every input but the first."""
    outputs: list[tf.Tensor] = []
    state = initial_state
    with tf.variable_scope(scope or "rnn_decoder"):
        for step in _inputs(decoder_inputs, outputs, loop_function):
            output, state = cell(step, state)
            outputs.append(output)
    return outputs, state


def attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: Function | None = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """`rnn_decoder` with additive attention over `attention_states`, [batch, time, depth]."""
    if not decoder_inputs:
        raise ValueError("decoder_inputs must have at least one step, got none")
    if num_heads < 1:
        raise ValueError(f"num_heads must be at least 1, got {num_heads}")
    outputs: list[tf.Tensor] = []
    state = initial_state
    with tf.variable_scope(scope or "attention_decoder", dtype=dtype):
        heads = [_attention_head(attention_states, index) for index in range(num_heads)]
        if initial_state_attention:
            reads = [head(state) for head in heads]
        else:
            reads = [tf.zeros_like(attention_states[:, 0])] * num_heads
        for step in _inputs(decoder_inputs, outputs, loop_function):
            output, state = cell(linear([step, *reads], last_size(step.shape), True), state)
            reads = [head(state) for head in heads]
            with tf.variable_scope("AttnOutputProjection"):
                outputs.append(linear([output, *reads], output_size or cell.output_size, True))
    return outputs, state


def _attention_head(memory: tf.Tensor, index: int) -> Function:
    """A function from a cell's state to a weighted mean of `memory`."""
    depth = last_size(memory.shape)
    keys = tf.tensordot(memory, tf.get_variable(f"AttnW_{index}", [1, 1, depth, depth])[0, 0], 1)
    v = tf.get_variable(f"AttnV_{index}", [depth])
    was_used = False

    def read(state: Any) -> tf.Tensor:
        nonlocal was_used
        with tf.variable_scope(f"Attention_{index}", reuse=was_used):
            query = linear(state, depth, True)
        was_used = True
        weights = tf.nn.softmax(tf.reduce_sum(v * tf.tanh(keys + query[:, None]), 2))
        return tf.reduce_sum(weights[:, :, None] * memory, 1)

    return read


def _embed(
    ids: Steps, shape: list[int], projection: Any, feed_previous: bool, train_fed: bool
) -> tuple[Steps, Function | None]:
    """The embedded `ids`, and the loop function that embeds the last output's best symbol."""
    table = tf.get_variable("embedding", shape)

    def embed_best(output: tf.Tensor, index: int) -> tf.Tensor:
        logits = output if projection is None else tf.nn.xw_plus_b(output, *projection)
        embedded = tf.nn.embedding_lookup(table, tf.argmax(logits, 1))
        return embedded if train_fed else tf.stop_gradient(embedded)

    steps = [tf.nn.embedding_lookup(table, step) for step in ids]
    return steps, embed_best if feed_previous else None


def embedding_rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    feedback = (output_projection, feed_previous, update_embedding_for_previous)
    with tf.variable_scope(scope or "embedding_rnn_decoder"):
        steps, loop_function = _embed(decoder_inputs, [num_symbols, embedding_size], *feedback)
        return rnn_decoder(steps, initial_state, cell, loop_function)


def embedding_attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    feedback = (output_projection, feed_previous, update_embedding_for_previous)
    with tf.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        steps, loop_function = _embed(decoder_inputs, [num_symbols, embedding_size], *feedback)
        return attention_decoder(
            steps,
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            loop_function,
            initial_state_attention=initial_state_attention,
        )


def basic_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> Decoded:
    """Encode with a copy of `cell`, and decode with `cell` from the copy's last state."""
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def _encode(ids: Steps, cell: Any, num_symbols: int, embedding_size: int) -> Decoded:
    encoder = EmbeddingWrapper(copy.deepcopy(cell), num_symbols, embedding_size)
    return tf.nn.static_rnn(encoder, ids, dtype=tf.get_variable_scope().dtype)


def _switch(feed_previous: Any, decode: Callable[[bool, bool], Decoded]) -> Decoded:
    """Call ``decode(feed_previous, update_embedding_for_previous)``, in a cond for a tensor."""
    if not tf.is_tensor(feed_previous):
        return decode(feed_previous, True)

    def branch(feed: bool) -> Decoded:
        with tf.variable_scope(tf.get_variable_scope(), reuse=None if feed else True):
            return decode(feed, False)

    return tf.cond(feed_previous, lambda: branch(True), lambda: branch(False), strict=True)


def embedding_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encode(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)

        def decode(feed: bool, train_fed: bool) -> Decoded:
            table = (num_decoder_symbols, embedding_size)
            return embedding_rnn_decoder(
                decoder_inputs, state, cell, *table, output_projection, feed, train_fed
            )

        return _switch(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        encoded, state = _encode(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        memory = tf.stack(encoded, 1)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)

        def decode(feed: bool, train_fed: bool) -> Decoded:
            return embedding_attention_decoder(
                decoder_inputs,
                state,
                memory,
                cell,
                num_decoder_symbols,
                embedding_size,
                num_heads,
                output_projection=output_projection,
                feed_previous=feed,
                update_embedding_for_previous=train_fed,
                initial_state_attention=initial_state_attention,
            )

        return _switch(feed_previous, decode)


def sequence_loss_by_example(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    softmax_loss_function: Function | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Return each row's weighted cross-entropy, summed or averaged over the steps."""
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            "logits, targets and weights must have the same length, "
            f"got {len(logits)}, {len(targets)} and {len(weights)}"
        )

    def cross_entropy(labels: Any, logits: Any) -> tf.Tensor:
        labels = tf.reshape(labels, [-1])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

    loss_of = softmax_loss_function or cross_entropy
    with tf.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n([loss_of(labels=y, logits=x) * weight for x, y, weight in steps])
        return total / (tf.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Function | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """`sequence_loss_by_example`, summed or averaged over the batch."""
    with tf.name_scope(name, "sequence_loss"):
        total = tf.reduce_sum(
            sequence_loss_by_example(
                logits, targets, weights, average_across_timesteps, softmax_loss_function
            )
        )
        rows = tf.cast(tf.shape(targets[0])[0], total.dtype)
        return total / rows if average_across_batch else total


def model_with_buckets(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    targets: Steps,
    weights: Steps,
    buckets: Sequence[tuple[int, int]],
    seq2seq: Function,
    softmax_loss_function: Function | None = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Steps], list[tf.Tensor]]:
    """Build `seq2seq` and its loss for each (encoder, decoder) length, on shared variables."""
    given = {"encoder_inputs": encoder_inputs, "targets": targets, "weights": weights}
    for (label, steps), side in zip(given.items(), (0, 1, 1), strict=True):
        if len(steps) < buckets[-1][side]:
            raise ValueError(f"{label} must fill the last bucket, {buckets[-1]}, got {len(steps)}")
    loss_of: Function = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Steps] = []
    losses = []
    with tf.name_scope(name, "model_with_buckets"):
        for read, written in buckets:
            with tf.variable_scope(tf.get_variable_scope(), reuse=bool(outputs)):
                outputs.append(seq2seq(encoder_inputs[:read], decoder_inputs[:written])[0])
                labels = (targets[:written], weights[:written])
                losses.append(
                    loss_of(outputs[-1], *labels, softmax_loss_function=softmax_loss_function)
                )
    return outputs, losses
