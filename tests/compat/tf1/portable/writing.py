"""Trains a model on the device, and writes it in each way that a script can."""

import numpy as np
import tensorflow as tf

from npu_bridge.npu_init import npu_config_proto
from tests.compat.tf1.portable.models import MODELS


def write(name, folder):
    """Write the model's files, and in values.npz what reading.py should get from them."""
    build, feed, optimizer = MODELS[name]
    folder.mkdir(parents=True, exist_ok=True)
    with tf.Graph().as_default() as graph, tf.Session(config=npu_config_proto()) as session:
        tf.set_random_seed(0)
        x = tf.placeholder(tf.string if feed.dtype == object else feed.dtype, feed.shape, "x")
        y = tf.identity(build(x), "y")
        tf.group(optimizer().minimize(tf.reduce_mean(tf.square(y - 1))), name="train")
        tables, saver = tf.tables_initializer("tables"), tf.train.Saver(sharded=True)
        session.run([tf.global_variables_initializer(), tables])
        session.run("train", {x: feed})
        saver.save(session, str(folder / "model"))
        saver.export_meta_graph(str(folder / "model.meta.pbtxt"), as_text=True, clear_devices=True)
        tf.train.write_graph(graph, str(folder), "graph.pbtxt")
        tf.summary.FileWriter(str(folder / "events"), graph).close()
        tf.saved_model.simple_save(session, str(folder / "export"), {"x": x}, {"y": y})
        freeze = tf.graph_util.convert_variables_to_constants
        frozen = freeze(session, session.graph_def, ["y", "tables"])
        with tf.Graph().as_default():  # Scripts try a frozen graph before they write it.
            tf.import_graph_def(frozen)
        (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
        before = session.run(y, {x: feed})
        session.run("train", {x: feed})
        after = session.run(y, {x: feed})
    if feed.dtype == object:  # NumPy would drop the zeros that end a string.
        feed = np.vectorize(bytes.hex)(feed)
    np.savez(folder / "values.npz", x=feed, y=before, trained=after)
