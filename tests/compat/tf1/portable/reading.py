"""Loads and runs the files of writing.py, and prints what fails as JSON: reading.py FOLDER

It runs on any TensorFlow from 1.15 on, and needs nothing of this package.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format


def frozen(session, folder):
    tf.import_graph_def(tf.GraphDef.FromString((folder / "frozen.pb").read_bytes()), name="")


def checkpoint(session, folder):
    tf.train.import_meta_graph(str(folder / "model.meta")).restore(session, str(folder / "model"))


def text_meta(session, folder):
    saver = tf.train.import_meta_graph(str(folder / "model.meta.pbtxt"))
    saver.restore(session, str(folder / "model"))


def restore(session, folder, graph_def):
    tf.import_graph_def(graph_def, name="")
    session.run("save/restore_all", {"save/Const:0": str(folder / "model")})


def text_graph(session, folder):
    restore(session, folder, text_format.Parse((folder / "graph.pbtxt").read_text(), tf.GraphDef()))


def events(session, folder):
    (file,) = (folder / "events").glob("events.*")
    graph = next(each.graph_def for each in tf.train.summary_iterator(str(file)) if each.graph_def)
    restore(session, folder, tf.GraphDef.FromString(graph))


def export(session, folder):
    tf.saved_model.loader.load(session, ["serve"], str(folder / "export"))


LOADERS = (frozen, checkpoint, text_meta, text_graph, events, export)


def compare(load, folder, config=None):
    """Run the model from one kind of file, and again after a training step unless it is frozen."""
    values = dict(np.load(str(folder / "values.npz")))
    x = values["x"]
    feeds = {"x:0": np.vectorize(bytes.fromhex, [object])(x) if x.dtype.kind == "U" else x}
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        load(session, folder)
        session.run("tables")
        np.testing.assert_allclose(session.run("y:0", feeds), values["y"], 1e-4, 1e-5)
        if load is not frozen:
            session.run("train", feeds)
            np.testing.assert_allclose(session.run("y:0", feeds), values["trained"], 1e-4, 1e-5)


def failures(root):
    for folder in sorted(root.iterdir()):
        for load in LOADERS:
            try:
                compare(load, folder)
            except Exception as error:
                yield f"{folder.name}: {load.__name__}", f"{type(error).__name__}: {error}"[:400]


if __name__ == "__main__":
    tf.disable_eager_execution()
    if tf.__version__.startswith("1."):
        __import__("tensorflow.contrib.image")  # It registers the op that rotates.
    print(json.dumps(dict(failures(Path(sys.argv[1]))), indent=1))
