import numpy as np
import pytest
import tensorflow as tf
from tensorflow.contrib.cudnn_rnn.python.layers import cudnn_rnn

from tests.compat.tf1.contrib.sequence_cases import LENGTHS, given
from tests.compat.tf1.contrib.sequence_support import assert_as_in_1_15, each_case

LAYERS = {
    "cudnn_lstm": cudnn_rnn.CudnnLSTM,
    "cudnn_gru": cudnn_rnn.CudnnGRU,
    "cudnn_rnn_tanh": cudnn_rnn.CudnnRNNTanh,
    "cudnn_rnn_relu": cudnn_rnn.CudnnRNNRelu,
}
DIRECTIONS = {"1": cudnn_rnn.CUDNN_RNN_UNIDIRECTION, "2": cudnn_rnn.CUDNN_RNN_BIDIRECTION}


@each_case("cudnn_cell")
def test_a_compatible_cell_is_that_of_tensorflow_1_15(name):
    assert_as_in_1_15(name)


@each_case("cudnn_stack")
def test_a_layer_equals_the_cells_that_tensorflow_1_15_restores_it_into(name):
    _, kind, ways = name.split("-")

    def build():
        layer = LAYERS[kind](2, 3, direction=DIRECTIONS[ways])
        return layer(given("x", 4, 3, 2), sequence_lengths=LENGTHS)

    assert_as_in_1_15(name, build)


@pytest.mark.parametrize("kind", ["cudnn_lstm", "cudnn_gru"])
def test_the_state_carries_a_sequence_on_and_dropout_acts_only_in_training(kind):
    with tf.Graph().as_default(), tf.Session() as session:
        layer, x = LAYERS[kind](2, 3, dropout=0.5, seed=1), given("x", 3, 4, 2)
        settings = {"time_major": False, "training": False}
        whole, _ = layer(x, **settings)
        _, state = layer(x[:, :2], **settings)
        rest, _ = layer(x[:, 2:], state, **settings)
        dropped, _ = layer(x, time_major=False)
        session.run(tf.global_variables_initializer())
        whole, rest, dropped = session.run([whole, rest, dropped])
    np.testing.assert_allclose(rest, whole[:, 2:], atol=1e-6)
    assert not np.allclose(dropped, whole)
