import os
import signal
import threading

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.support import (
    Watch,
    assert_same_weights,
    batches,
    npu_estimator,
    regression_data,
    regressor,
    stock_estimator,
    watch_loss,
    weights,
)


def dropout(x, training):
    return tf.layers.dropout(tf.layers.dense(x, 16, name="wide"), 0.5, training=training)


def batch_norm(x, training):
    # A bias here would have no gradient but rounding noise, which Adam makes into whole steps.
    return tf.layers.batch_normalization(tf.layers.dense(x, 8, use_bias=False), training=training)


def inner_loop(x, training):
    kernel = tf.get_variable("kernel", [4, 4])

    def step(i, h):
        return i + 1, tf.nn.dropout(tf.tanh(h @ kernel), rate=0.2)

    # Parallel iterations would draw their masks in any order, on stock TensorFlow too.
    return tf.while_loop(lambda i, h: i < 3, step, [0, x], parallel_iterations=1)[1]


def inner_function(x, training):
    return tf.function(lambda h: tf.nn.dropout(h, rate=0.3, seed=5))(tf.layers.dense(x, 8))


def lookup_table(x, training):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["0", "1"], [2, 1]), 0)
    ids = table.lookup(tf.as_string(tf.cast(x[:, 0] > 0, tf.int32)))
    return x + tf.nn.embedding_lookup(tf.get_variable("embedding", [3, 4]), ids)


def resource_variables(x, training):
    with tf.variable_scope("resource", use_resource=True):
        return batch_norm(dropout(x, training), training)


def queue_input():
    x, y = regression_data()
    return tf.train.batch([x, y], 8, enqueue_many=True)


@pytest.mark.parametrize(
    ("body", "input_fn"),
    [
        *[
            (body, batches())
            for body in (
                dropout,
                batch_norm,
                inner_loop,
                inner_function,
                lookup_table,
                resource_variables,
            )
        ],
        (dropout, queue_input),
    ],
)
def test_every_loop_size_gives_the_weights_of_a_stock_estimator(tmp_path, body, input_fn):
    stock = stock_estimator(tmp_path / "stock", regressor(body)).train(input_fn, steps=11)
    for size in (1, 4):
        ours = npu_estimator(tmp_path / str(size), regressor(body), iterations_per_loop=size)
        assert_same_weights(weights(ours.train(input_fn, steps=11)), weights(stock))


@pytest.mark.parametrize("body", [dropout, inner_function, inner_loop])
def test_a_hook_that_changes_its_fetches_changes_no_number(tmp_path, body):
    def fetch(run):
        graph = tf.get_default_graph()
        choices = [(), "head/BiasAdd:0", graph.get_collection(tf.GraphKeys.SUMMARY_OP)]
        return choices[run % 3]

    stock = stock_estimator(tmp_path / "stock", regressor(body)).train(batches(), steps=12)
    ours = npu_estimator(tmp_path / "ours", regressor(body), iterations_per_loop=2)
    ours.train(batches(), [Watch(fetch)], steps=12)
    assert_same_weights(weights(ours), weights(stock))


def test_an_update_that_hangs_on_the_loss_alone_runs_every_step(tmp_path):
    def model_fn(features, labels, mode):
        spec = regressor()(features, labels, mode)
        count = tf.get_variable("taken", initializer=0, trainable=False)
        with tf.control_dependencies([count.assign_add(1)]):
            return spec._replace(loss=tf.identity(spec.loss))

    estimator = npu_estimator(tmp_path, model_fn, iterations_per_loop=5).train(batches(), steps=10)
    assert estimator.get_variable_value("taken") == 10


def test_hooks_run_once_per_loop_and_see_its_last_step(tmp_path, warnings_logged):
    each, looped = watch_loss(), watch_loss()
    stock_estimator(tmp_path / "stock").train(batches(), [each], steps=10)
    npu_estimator(tmp_path / "ours", iterations_per_loop=4).train(batches(), [looped], steps=10)
    assert looped.steps == [4, 8, 10]
    np.testing.assert_allclose(looped.values, [each.values[i] for i in (3, 7, 9)], 1e-6)
    assert sum("does not divide the 10 steps" in text for text in warnings_logged) == 1


def test_what_a_hook_assigns_is_assigned_once_per_loop(tmp_path):
    def model_fn(features, labels, mode):
        tf.add_to_collection("tick", tf.get_variable("ticks", initializer=0).assign_add(1))
        return regressor()(features, labels, mode)

    hook = Watch(lambda run: tf.get_collection("tick")[0])
    npu_estimator(tmp_path, model_fn, iterations_per_loop=5).train(batches(), [hook], steps=15)
    assert hook.values == [1, 2, 3]


def test_a_loop_is_not_cut_for_a_checkpoint_or_a_summary(tmp_path):
    hook = Watch()
    options = {"save_checkpoints_steps": 3, "save_summary_steps": 2}
    npu_estimator(tmp_path, iterations_per_loop=5, **options).train(batches(), [hook], steps=10)
    assert hook.steps == [5, 10]
    assert {path.stem for path in tmp_path.glob("*.index")} == {
        f"model.ckpt-{step}" for step in (0, 5, 10)
    }


def test_steps_max_steps_and_a_stop_hook_are_met_exactly(tmp_path):
    estimator = npu_estimator(tmp_path, iterations_per_loop=1000)
    reached = []
    stop_hook = tf.train.StopAtStepHook(last_step=23)
    for arguments in ({"steps": 7}, {"steps": 1}, {"max_steps": 20}, {"hooks": [stop_hook]}):
        reached.append(estimator.train(batches(), **arguments).get_variable_value("global_step"))
    assert reached == [7, 8, 20, 23]


def test_a_step_that_adds_two_to_the_global_step_does_not_finish_the_loop(tmp_path):
    def model_fn(features, labels, mode):
        spec = regressor()(features, labels, mode)
        with tf.control_dependencies([spec.train_op]):
            return spec._replace(train_op=tf.train.get_global_step().assign_add(1))

    ours = npu_estimator(tmp_path / "ours", model_fn, iterations_per_loop=50)
    reached = ours.train(batches(), steps=12).get_variable_value("global_step")
    # The stop hook reads the step while it changes, so stock takes one step more at times.
    assert reached in (12, 14)


@pytest.mark.parametrize("count", [3, 10, 13])
def test_input_that_ends_inside_a_loop_loses_no_batch(tmp_path, count):
    each, looped = watch_loss(), watch_loss()
    stock = stock_estimator(tmp_path / "stock").train(batches(count), [each])
    ours = npu_estimator(tmp_path / "ours", iterations_per_loop=5).train(batches(count), [looped])
    assert_same_weights(weights(ours), weights(stock))
    assert looped.steps[-1] == count
    assert looped.values[-1] == pytest.approx(each.values[-1])


def test_input_may_end_while_a_hook_wants_a_costly_fetch(tmp_path):
    def model_fn(features, labels, mode):
        tf.add_to_collection("costly", tf.reduce_sum(tf.tile(features, [1000, 1])))
        return regressor()(features, labels, mode)

    hook = Watch(lambda run: tf.get_collection("costly")[0])
    estimator = npu_estimator(tmp_path, model_fn, iterations_per_loop=5).train(batches(8), [hook])
    assert estimator.get_variable_value("global_step") == 8


def test_a_one_shot_iterator_works_and_warns(tmp_path, warnings_logged):
    estimator = npu_estimator(tmp_path, iterations_per_loop=3)
    estimator.train(lambda: batches()().make_one_shot_iterator().get_next(), steps=6)
    assert estimator.get_variable_value("global_step") == 6
    assert sum("one-shot iterator" in text for text in warnings_logged) == 1


def test_ctrl_c_stops_an_endless_loop_and_frees_the_device(tmp_path, request):
    # A shell starts its background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))

    class Interrupt(tf.train.SessionRunHook):
        def before_run(self, run_context):
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()

    estimator = npu_estimator(tmp_path, iterations_per_loop=10**12)
    with pytest.raises(KeyboardInterrupt):
        estimator.train(batches(), [Interrupt()])
    assert estimator.stream.idle
    assert estimator.device.memory.used == 0


def test_a_resumed_adamw_run_equals_an_unbroken_one(tmp_path):
    model_fn = regressor(batch_norm, lambda: NPUAdamWOptimizer(0.01, 0.1))
    epoch = 12  # So that the resumed input starts where the first run's stopped.
    unbroken = npu_estimator(tmp_path / "a", model_fn, iterations_per_loop=6)
    resumed = npu_estimator(tmp_path / "b", model_fn, iterations_per_loop=4)
    stock = stock_estimator(tmp_path / "c", model_fn).train(batches(), steps=2 * epoch)
    unbroken.train(batches(), steps=2 * epoch)
    resumed.train(batches(), steps=epoch).train(batches(), steps=epoch)
    assert_same_weights(weights(resumed), weights(unbroken), 0)
    assert_same_weights(weights(unbroken), weights(stock))
