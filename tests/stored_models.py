"""Small models on disk, for the tests of everything that loads one."""

import numpy as np
import tensorflow as tf2
import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import eager_mode

_rng = np.random.default_rng(0)
W1 = _rng.standard_normal((16, 32), np.float32)
W2 = _rng.standard_normal((32, 8), np.float32)
WEIGHT_BYTES = W1.nbytes + W2.nbytes


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 16), np.float32)


def expected(x):
    return np.maximum(x @ W1, 0) @ W2


def mlp(make=tf.constant, batch=None):
    x = tf.placeholder(tf.float32, [batch, 16], "x")
    hidden = tf.nn.relu(tf.matmul(x, make(W1, name="w1")), "hidden")
    return {"x": x}, {"y": tf.matmul(hidden, make(W2, name="w2"), name="y")}


def freeze(path, build=mlp):
    with tf.Graph().as_default() as graph:
        build()
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def export(folder, build=lambda: mlp(tf.Variable), **arguments):
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.predict_signature_def(*build())
        session.run(tf.global_variables_initializer())
        builder = tf.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            assets_collection=tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
            main_op=tf.tables_initializer(),
            strip_default_attrs=True,
        )
        builder.save(**arguments)
    return folder


def export_from_tensorflow_2(folder):
    with eager_mode():
        module = tf2.Module()
        module.w1, module.w2 = tf2.Variable(W1), tf2.Variable(W2)
        serve = tf2.function(lambda x: {"y": tf.nn.relu(x @ module.w1) @ module.w2})
        signature = serve.get_concrete_function(tf.TensorSpec([None, 16], name="x"))
        tf2.saved_model.save(module, str(folder), signature)
    return folder
