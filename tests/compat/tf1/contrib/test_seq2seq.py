import numpy as np
import pytest
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq
from tensorflow.contrib.seq2seq.python.ops import attention_wrapper, decoder, helper

from tests.compat.tf1.contrib.sequence_support import assert_as_in_1_15, each_case


@each_case("seq2seq_")
def test_variables_outputs_and_gradients_are_those_of_tensorflow_1_15(name):
    assert_as_in_1_15(name)


def attending_decoder(memory, batch_size, make):
    mechanism = attention_wrapper.BahdanauAttention(3, memory)
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(3), mechanism, 4)
    return make(cell, tf.eye(4), cell.zero_state(batch_size, tf.float32))


def test_a_beam_of_one_is_greedy_when_sizes_are_known_only_at_run_time():
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(1)
        memory = tf.placeholder(tf.float32, [None, None, 2])
        size = tf.shape(memory)[0]
        starts = tf.fill([size], 0)

        def greedy(cell, table, state):
            return seq2seq.BasicDecoder(cell, helper.GreedyEmbeddingHelper(table, starts, 9), state)

        def beam(cell, table, state):
            return seq2seq.BeamSearchDecoder(cell, table, starts, 9, state, 1)

        results = []
        for make in (greedy, beam):
            with tf.variable_scope("shared", reuse=tf.AUTO_REUSE):
                built = attending_decoder(memory, size, make)
                results.append(decoder.dynamic_decode(built, maximum_iterations=4)[0])
        session.run(tf.global_variables_initializer())
        one, other = session.run(results, {memory: np.random.default_rng(0).normal(size=(6, 5, 2))})
    assert len(np.unique(one.sample_id)) > 1
    np.testing.assert_array_equal(one.sample_id, other.predicted_ids[..., 0])


def test_scheduled_sampling_feeds_the_embedding_of_what_it_drew():
    with tf.Graph().as_default(), tf.Session() as session:
        scheduled = seq2seq.ScheduledEmbeddingTrainingHelper(
            tf.zeros([400, 2, 3]), [2] * 400, tf.eye(3), 0.25, seed=1, scheduling_seed=2
        )
        logits = tf.tile([[-50.0, -50.0, 50.0]], [400, 1])
        ids = scheduled.sample(0, logits, None)
        ids, inputs = session.run([ids, scheduled.next_inputs(0, logits, None, ids)[1]])
    assert set(ids) == {-1, 2}
    assert np.mean(ids == 2) == pytest.approx(0.25, abs=0.07)
    np.testing.assert_array_equal(inputs, np.outer(ids == 2, [0, 0, 1]))


def test_a_memory_that_was_not_tiled_is_refused():
    with tf.Graph().as_default(), pytest.raises(tf.errors.InvalidArgumentError, match="tile_batch"):
        attending_decoder(tf.zeros([2, 4, 2]), 6, None)
