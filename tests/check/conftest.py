import hashlib
import textwrap

import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.check.watch import check_in_process

PRELUDE = """\
import os, shutil
import numpy as np
import tensorflow.compat.v1 as tf
from npu_bridge.estimator.npu import NPUEstimator, NPURunConfig, npu_plugin, util
from npu_bridge.estimator.npu.npu_loss_scale_manager import *
from npu_bridge.estimator.npu.npu_loss_scale_optimizer import NPULossScaleOptimizer

tf.set_random_seed(0)
DATA = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
sgd = tf.train.GradientDescentOptimizer(1e-3)

def batches():
    return tf.data.Dataset.from_tensors(DATA).repeat()

def loss_of(x):
    return tf.reduce_mean(tf.tanh(tf.layers.dense(tf.layers.dense(x, 4), 3)))

def model_fn(features, mode):
    loss = loss_of(features)
    train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

def config_of(**options):
    config = tf.ConfigProto()
    npu = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    for key, value in options.items():
        field = {bool: "b", int: "i", str: "s"}[type(value)]
        setattr(npu.parameter_map[key], field, value.encode() if field == "s" else value)
    return config

def session(**options):
    sess = tf.Session(config=config_of(**options))
    sess.run([tf.global_variables_initializer(), tf.tables_initializer()])
    return sess

def train(op, feeds=lambda step: {}, **options):
    with session(**options) as sess:
        for step in range(5):
            sess.run(op, feeds(step))
"""


@pytest.fixture
def write_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(body):
        path = tmp_path / "script.py"
        path.write_text(PRELUDE + textwrap.dedent(body))
        return path

    return write


@pytest.fixture
def check(write_script):
    """Check `PRELUDE` followed by the given source, in this process."""

    def check(body, steps=3):
        try:
            with tf.Graph().as_default():
                return check_in_process(write_script(body), steps=steps)
        finally:
            runtime.set_overflow_gives_inf(False)

    return check


@pytest.fixture
def contents():
    """Gives a hash and a time for all that is in a folder."""

    def contents(folder):
        return {
            path: path.is_dir()
            or (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns)
            for path in folder.rglob("*")
            if path.name != "script.py"
        }

    return contents
