import importlib.util

import numpy as np
import pytest
import tensorflow as tf


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def test_moved_functions_build_v1_graphs():
    from tensorflow.python.framework import graph_util, ops
    from tensorflow.python.ops import array_ops, control_flow_ops, variable_scope
    from tensorflow.python.util import nest

    start = variable_scope.variable(2, name="start")
    doubled = control_flow_ops.while_loop(lambda n: n < 10, lambda n: 2 * n, [start])
    chosen = control_flow_ops.cond(doubled > 0, lambda: doubled, lambda: -doubled)
    result = array_ops.stack([chosen, start], name="result")
    assert isinstance(result, ops.Tensor) and nest.is_sequence([result])
    with tf.Session() as session:
        session.run(start.initializer)
        assert list(session.run(result)) == [16, 2]
        frozen = graph_util.convert_variables_to_constants(session, session.graph_def, ["result"])
    assert {node.name: node.op for node in frozen.node}["start"] == "Const"


def test_aliases_are_the_modules_themselves():
    from tensorflow.python.estimator import estimator
    from tensorflow.python.framework import ops
    from tensorflow.python.training.tracking.base import Trackable
    from tensorflow_core.python.framework import ops as core_ops
    from tensorflow_core.python.keras.layers import Activation

    assert core_ops is ops
    assert estimator.Estimator is tf.estimator.Estimator
    assert Activation is tf.keras.layers.Activation
    assert issubclass(tf.Variable, Trackable)


def test_private_layers_and_cells_are_the_public_ones():
    from tensorflow.python.layers import base, core, normalization
    from tensorflow.python.ops import rnn_cell, rnn_cell_impl

    assert (base.Layer, core.Dense) == (tf.layers.Layer, tf.layers.Dense)
    assert normalization.BatchNormalization is tf.layers.BatchNormalization
    assert rnn_cell_impl.LSTMStateTuple is tf.nn.rnn_cell.LSTMStateTuple
    assert rnn_cell.DropoutWrapper is tf.nn.rnn_cell.DropoutWrapper


@pytest.mark.filterwarnings("ignore:To make it possible to preserve tf.data options")
def test_a_private_thread_pool_sizes_the_dataset_s_own():
    from tensorflow.python.data.experimental.ops import threadpool

    pool = threadpool.PrivateThreadPool(3, display_name="input")
    dataset = threadpool.override_threadpool(tf.data.Dataset.range(4).batch(4), pool)
    assert dataset.options().threading.private_threadpool_size == 3
    with tf.Session() as session:
        np.testing.assert_equal(session.run(dataset.make_one_shot_iterator().get_next()), range(4))


def test_graph_transforms_run(graph):
    from tensorflow.tools.graph_transforms import TransformGraph

    tf.negative(tf.placeholder(tf.float32, name="x"), name="y")
    tf.constant(1, name="unused")
    stripped = TransformGraph(graph.as_graph_def(), ["x"], ["y"], ["strip_unused_nodes"])
    assert {node.name for node in stripped.node} == {"x", "y"}


@pytest.mark.parametrize(
    ("statement", "error", "name"),
    [
        ("tf.absent", AttributeError, "tensorflow.absent"),
        ("tf.train.absent", AttributeError, "tensorflow.train.absent"),
        ("tf.keras.layers.absent", AttributeError, "tensorflow.keras.layers.absent"),
        ("import tensorflow.absent", ModuleNotFoundError, "tensorflow.absent"),
        ("from tensorflow import absent", ImportError, "tensorflow.absent"),
        ("from tensorflow.train import absent", ImportError, "tensorflow.train.absent"),
        (
            "from tensorflow.keras.layers import absent",
            ImportError,
            "tensorflow.keras.layers.absent",
        ),
        ("from tensorflow.python.ops import absent", ImportError, "tensorflow.python.ops.absent"),
        ("from keras.layers import absent", ImportError, "keras.layers.absent"),
    ],
)
def test_a_missing_name_is_named_with_the_page_to_read(statement, error, name):
    with pytest.raises(error, match=rf"provide {name}\. See docs/compatibility\.md"):
        exec(statement, {"tf": tf})


def test_asking_for_a_missing_name_is_no_error():
    assert importlib.util.find_spec("tensorflow.python.absent") is None
    assert not hasattr(tf, "absent")
