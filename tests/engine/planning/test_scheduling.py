import threading

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops.data_flow_ops import StagingArea

from npu_bridge.engine.planning import scheduling
from tests.ops.support import needs_native
from tests.support import (
    assert_as_stock,
    assert_same_weights,
    batches,
    device_session,
    npu_estimator,
    regressor,
    weights,
)

pytestmark = pytest.mark.usefixtures("graph")


def from_dataset(change):
    iterator = tf.data.make_initializable_iterator(change(tf.data.Dataset.range(9)))
    return iterator.initializer, iterator.get_next()


def from_queue():
    queue = tf.FIFOQueue(1, tf.int32)
    return queue.enqueue(1), queue.dequeue()


def from_staging():
    area = StagingArea([tf.int32])
    return area.put([tf.constant(1)]), area.get()


def one_shot(dataset):
    return [], tf.data.make_one_shot_iterator(dataset).get_next()


def in_python():
    return tf.py_func(lambda: 1, [], tf.int64)


#: What builds a set-up and a step; and whether that runs in order, by default and if asked to.
PLANS = {
    "arithmetic": (lambda: ([], tf.random_normal([2]) * 2), True, True),
    "a pipeline": (lambda: from_dataset(lambda d: d.shuffle(3).map(tf.negative)), True, True),
    "a parallel pipeline": (lambda: from_dataset(lambda d: d.map(tf.negative, 2)), False, True),
    "a generator": (
        lambda: one_shot(tf.data.Dataset.from_generator(lambda: [1], "int64")),
        False,
        True,
    ),
    "Python": (lambda: ([], in_python()), False, True),
    "Python in a function": (lambda: ([], tf.function(in_python)()), False, True),
    "a queue": (from_queue, False, True),
    "a staging area": (from_staging, False, False),
}


@needs_native
@pytest.mark.parametrize("deterministic", [0, 1])
@pytest.mark.parametrize("plan", PLANS)
def test_the_plan_decides_which_threads_run_it(monkeypatch, plan, deterministic):
    build, *expected = PLANS[plan]
    (setup, step), ordered = build(), []
    with device_session(deterministic=deterministic) as session:
        session.run(setup)
        monkeypatch.setattr(scheduling, "in_order", lambda step: ordered.append(step) or step)
        session.run(step)
    assert bool(ordered) == expected[deterministic]


def test_subnormals_are_flushed_as_on_tensorflows_threads_and_only_during_the_run():
    x = tf.placeholder(tf.float32)
    assert assert_as_stock(lambda s: s.run(tf.log(x * 1e-10), {x: 1e-30})) == -np.inf
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_python_ops_of_one_step_may_wait_for_each_other():
    meeting = threading.Barrier(2, timeout=30)
    turns = [tf.py_func(meeting.wait, [], tf.int64) for _ in range(2)]
    config = tf.ConfigProto(session_inter_op_thread_pool=[{"num_threads": 2}])
    assert assert_as_stock(lambda session: sorted(session.run(turns)), config) == [0, 1]


def test_a_job_gives_the_same_bits_on_a_busy_machine(tmp_path):
    def body(x, training):
        for _ in range(3):
            x = x + tf.layers.dense(x, 4, tf.tanh) * tf.nn.dropout(tf.layers.dense(x, 4), rate=0.1)
        return x

    def train(name):
        estimator = npu_estimator(tmp_path / name, regressor(body), iterations_per_loop=50)
        return weights(estimator.train(batches(), steps=300))

    def keep_busy():
        while not is_done.is_set():
            np.sort(np.random.default_rng(0).random(100_000))

    idle, is_done = train("idle"), threading.Event()
    threading.Thread(target=keep_busy, daemon=True).start()
    try:
        assert_same_weights(train("busy"), idle, 0)
    finally:
        is_done.set()
