"""The roundings that a loop leaves out change neither a result nor the flag."""

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.passes.precision import loops, pooling
from npu_bridge.ops import float_status, native
from tests.support import device_session

pytestmark = pytest.mark.skipif(not native.available(), reason="needs the native kernels")
MIXED = {"precision_mode": "allow_mix_precision"}


def results_and_flag(fetches, feeds=None):
    """Also gives the number of the plan's nodes that round each time that they run."""
    flag, metadata = float_status.npu_get_float_status_v2(), tf.RunMetadata()
    with device_session(**MIXED) as session:
        session.run(tf.global_variables_initializer())
        results = session.run(fetches, feeds, tf.RunOptions(output_partition_graphs=True), metadata)
        ops = [node.op for part in metadata.partition_graphs for node in part.node]
        return (results, session.run(flag).any()), ops.count("NpuRound")


@pytest.mark.parametrize("loss_scale", [1.0, 3e4])
def test_an_lstm_keeps_its_bits_with_fewer_roundings(monkeypatch, loss_scale):
    x = tf.placeholder(tf.float32, [8, 6, 5])
    feeds = {x: np.random.default_rng(0).normal(size=x.shape)}
    cell = tf.nn.rnn_cell.LSTMCell(7, initializer=tf.random_normal_initializer(seed=1))
    outputs, _ = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
    fetches = [outputs, tf.gradients(outputs * loss_scale, [x, *cell.weights])]
    actual, fewer = results_and_flag(fetches, feeds)
    monkeypatch.setattr(loops, "carried_by_gradient", lambda *_: [])
    expected, count = results_and_flag(fetches, feeds)
    np.testing.assert_equal(actual, expected)
    assert actual[1] == (loss_scale > 1)
    assert fewer < count


@pytest.mark.parametrize("stride", [1, 2])
def test_a_poolings_gradient_is_rounded_only_where_windows_overlap(monkeypatch, stride):
    x = tf.placeholder(tf.float32, [2, 8, 8, 3])
    y = tf.nn.max_pool(x, 2, stride, "VALID")
    rng = np.random.default_rng(0)
    gradient = tf.gradients(y, x, tf.constant(rng.normal(size=y.shape), tf.float32))
    feeds = {x: rng.normal(size=x.shape)}
    actual, fewer = results_and_flag(gradient, feeds)
    monkeypatch.setattr(pooling, "only_selects", lambda _: False)
    expected, count = results_and_flag(gradient, feeds)
    np.testing.assert_equal(actual, expected)
    assert count - fewer == (stride == 2)
