import numpy as np
import pytest
import tensorflow as tf
from tensorflow.contrib import rnn

from tests.compat.tf1.contrib.sequence_support import assert_as_in_1_15, each_case


@each_case("rnn_")
def test_variables_outputs_and_gradients_are_those_of_tensorflow_1_15(name):
    assert_as_in_1_15(name)


@pytest.mark.parametrize("resource", [False, True])
def test_a_fused_cell_takes_a_list_of_steps_and_equals_the_step_cell(resource):
    with tf.Graph().as_default(), tf.Session() as session:
        steps = tf.unstack(np.random.default_rng(0).random((3, 2, 4), np.float32))
        with tf.variable_scope("shared", use_resource=resource):
            fused = rnn.LSTMBlockFusedCell(3)(steps, dtype=tf.float32, scope="rnn/lstm_cell")
        with tf.variable_scope("shared", reuse=True):
            unrolled = rnn.static_rnn(rnn.LSTMBlockCell(3), steps, dtype=tf.float32)
        assert len(tf.global_variables()) == 2
        session.run(tf.global_variables_initializer())
        fused, unrolled = session.run([tf.nest.flatten(fused), tf.nest.flatten(unrolled)])
    np.testing.assert_allclose(fused, unrolled, atol=1e-6)


def test_a_stack_needs_as_many_cells_in_each_direction():
    with pytest.raises(ValueError, match="cells_bw must have 1 items, like cells_fw, got 0"):
        rnn.stack_bidirectional_dynamic_rnn([rnn.GRUCell(2)], [], None)
