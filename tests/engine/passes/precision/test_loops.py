"""The roundings that a loop leaves out change neither a result nor the flag."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.passes.precision import loops, pooling
from npu_bridge.ops import float_status, native
from tests.support import control_flow_v2, device_session, ops_run_by

pytestmark = pytest.mark.skipif(not native.available(), reason="needs the native kernels")
MIXED = {"precision_mode": "allow_mix_precision"}


@pytest.fixture(params=["reference", "resource", "resource v2"])
def variable(request):
    with control_flow_v2() if "v2" in request.param else contextlib.nullcontext():
        yield lambda value: tf.Variable(np.float32(value), use_resource="resource" in request.param)


def repeated(count, step, x):
    body = lambda i, y: (i + 1, step(y))  # noqa: E731
    return tf.while_loop(lambda i, _: i < count, body, (0, x), parallel_iterations=1)[1]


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
    monkeypatch.setattr(loops.SteadyLoops, "keep_weight", lambda *_: False)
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


def test_a_weight_raises_the_flag_only_in_a_run_that_enters_the_loop(variable):
    weight, count = variable([[1e5]]), tf.placeholder(tf.int32, [])
    y = repeated(count, lambda y: tf.matmul(y, weight), tf.zeros([1, 1]))
    flag, clear = float_status.npu_get_float_status_v2(), float_status.npu_clear_float_status_v2()
    with device_session(**MIXED) as session:
        session.run(weight.initializer)
        assert "NpuRoundOnce" in ops_run_by(session, y, {count: 1})
        for iterations in (0, 3, 0, 1):
            session.run(clear)
            session.run(y, {count: iterations})
            assert session.run(flag).any() == bool(iterations)


def test_each_run_rounds_the_weights_as_they_are_then(variable):
    weight = variable([[2.0001]])
    y, update = repeated(3, lambda y: tf.matmul(y, weight), tf.ones([1, 1])), weight.assign([[3]])
    with device_session(**MIXED) as session:
        session.run(weight.initializer)
        assert session.run(y) == 8
        session.run(update)
        assert session.run(y) == 27


def test_an_update_in_an_outer_loop_reaches_the_inner_one(variable):
    weight = variable([[1.0]])

    def step(y):
        with tf.control_dependencies([y]):
            update = weight.assign_add([[1.0]])
        with tf.control_dependencies([update]):
            return repeated(2, lambda z: tf.matmul(z, weight), tf.identity(y))

    (result, _), _ = results_and_flag(repeated(3, step, tf.ones([1, 1])))
    assert result == (2 * 3 * 4) ** 2


def test_each_iteration_may_take_another_part_of_a_weight(variable):
    weights = variable(np.reshape([2, 3, 5], [3, 1, 1]))
    y = tf.foldl(tf.matmul, weights, tf.ones([1, 1]))
    assert results_and_flag(y)[0][0] == 30
