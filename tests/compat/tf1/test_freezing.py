import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import function
from tensorflow.python.ops import control_flow_ops, control_flow_util
from tensorflow.python.tools import freeze_graph

from tests.compat.tf1.contrib.cases.support import noise

FEED = {"model/x:0": noise(2, 3, seed=1)}


def weight(*shape, name="w"):
    return tf.get_variable(name, initializer=noise(*shape))


def cond_on_a_variable(x):
    is_training, w = tf.get_variable("is_training", initializer=False), weight(3)
    return tf.cond(is_training, lambda: x, lambda: x * w)


def batch_norm_on_a_variable(x):
    is_training = tf.get_variable("is_training", initializer=False, trainable=False)
    return tf.layers.batch_normalization(x, training=tf.identity(is_training))


def case_on_a_variable(x):
    index, w = tf.get_variable("index", initializer=1), weight(3)
    return tf.switch_case(tf.identity(index), [lambda: x, lambda: x * w, lambda: -x])


def loop_from_a_variable(x):
    """The loop's value starts as a variable's, and grows."""
    count, w = tf.get_variable("count", initializer=2), weight(1, 3)
    return tf.while_loop(
        lambda i, rows: i < count,
        lambda i, rows: (i + 1, tf.concat([rows, x * w], 0)),
        (0, tf.identity(w)),
        (tf.TensorShape([]), tf.TensorShape([None, 3])),
    )[1]


def embedding_in_a_loop(x):
    table = weight(4, 3)
    return tf.map_fn(lambda i: tf.nn.embedding_lookup(table, i), tf.range(2), tf.float32) + x


def tables(x):
    words = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2])
    table = tf.lookup.StaticHashTable(words, 0)
    keys = tf.get_variable("keys", initializer=["b", "?"])
    ids = tf.cond(
        x[0, 0] < 9, lambda: table.lookup(tf.identity(keys)), lambda: tf.zeros(2, "int32")
    )
    return x + tf.gather(weight(3, 3), ids)


def dataset(x):
    rows = tf.data.Dataset.range(3).map(lambda i: tf.cast(i + 1, tf.float32))
    return x * weight(3) + rows.make_one_shot_iterator().get_next()


def call(x):
    return function.Defun(tf.float32, tf.float32, func_name="product")(lambda a, b: a * b)(
        x, tf.identity(weight(3))
    )


def recurrent(x):
    return tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), x[None], dtype=tf.float32)[0]


def keras(x):
    layers = tf.keras.layers
    model = [
        layers.Embedding(9, 2, mask_zero=True),
        layers.LSTM(2),
        layers.BatchNormalization(),
        layers.Dropout(0.5),
        layers.Dense(2),
    ]
    return tf.keras.Sequential(model)(tf.cast(abs(x) * 8, tf.int32))


def merged_handle(x):
    w = tf.get_variable("w", initializer=noise(3), use_resource=True)
    handle, taken = control_flow_ops.merge(control_flow_ops.switch(w.handle, x[0, 0] < 9))
    read = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    return x * read + tf.cast(tf.identity(taken), tf.float32)


def build(model, is_resource):
    with tf.variable_scope("model", use_resource=is_resource):
        tf.identity(model(tf.placeholder(tf.float32, [2, 3], "x")), "y")
    return ["model/y", tf.tables_initializer().name]


def assert_gives(graph_def, kept, expected):
    assert not [node.name for node in graph_def.node if node.op in ("VariableV2", "VarHandleOp")]
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run(kept[1])
        np.testing.assert_allclose(session.run("model/y:0", FEED), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("is_resource", [False, True], ids=["reference", "resource"])
@pytest.mark.parametrize("is_v2", [False, True], ids=["v1", "v2"])
@pytest.mark.parametrize(
    "model",
    [
        *(cond_on_a_variable, batch_norm_on_a_variable, case_on_a_variable, loop_from_a_variable),
        *(embedding_in_a_loop, tables, dataset, call, recurrent, keras, merged_handle),
    ],
)
def test_a_frozen_graph_computes_what_the_session_did(
    graph, monkeypatch, model, is_v2, is_resource
):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", is_v2)
    # As on 1.15, a function cannot assign to a reference variable.
    kept = build(model, is_resource or (is_v2 and model is batch_norm_on_a_variable))
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), kept[1]])
        expected = session.run("model/y:0", FEED)
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, kept)
    assert_gives(frozen, kept, expected)


def test_the_tool_freezes_a_checkpoint(graph, tmp_path):
    kept = build(cond_on_a_variable, is_resource=False)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        expected = session.run("model/y:0", FEED)
        checkpoint = tf.train.Saver().save(session, str(tmp_path / "model"))
    path = tf.io.write_graph(graph, str(tmp_path), "model.pbtxt")
    with tf.Graph().as_default():
        frozen = freeze_graph.freeze_graph(
            path, "", False, checkpoint, ",".join(kept), "", "", str(tmp_path / "a.pb"), True, ""
        )
    assert_gives(frozen, kept, expected)
