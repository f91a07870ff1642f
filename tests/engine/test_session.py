from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine
from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.support import device_session


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def test_only_sessions_that_ask_for_the_device_get_it():
    assert engine.device_session(device_session()) is not None
    assert engine.device_session(device_session(use_off_line=False)) is None
    assert engine.device_session(tf.Session()) is None


def test_the_users_graph_is_unchanged_and_the_copy_runs_the_kernel(graph):
    weight = tf.Variable([1.0, 2.0])
    step = NPUAdamWOptimizer(0.1).minimize(tf.reduce_sum(weight**2))
    initializer = tf.global_variables_initializer()
    before, trace = graph.as_graph_def(), tf.RunMetadata()
    with device_session() as session:
        session.run(initializer)
        options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        session.run(step, options=options, run_metadata=trace)
        assert session.graph_def == before
    assert not any("AdamW" in node.op for node in before.node)
    labels = [node.timeline_label for node in trace.step_stats.dev_stats[0].node_stats]
    assert any("AdamW" in label.split(" = ")[-1].split("(")[0] for label in labels)


def test_the_graph_may_grow_between_runs():
    count = tf.Variable(1)
    with device_session() as session:
        session.run(count.initializer)
        with tf.control_dependencies([count.assign_add(1)]):
            doubled = tf.function(lambda x: 2 * x)(count.read_value())
        assert session.run(doubled) == 4
        total = tf.while_loop(lambda x: x < 10, lambda x: x + count, [doubled])
        assert session.run(total) == 12


def test_plans_share_one_random_stream():
    noise = tf.random_uniform([], seed=3)
    variants = [noise, noise + 0, noise * 1]
    with tf.Session() as stock, device_session() as ours:
        assert [ours.run(each) for each in variants] == [stock.run(noise) for _ in variants]


def test_every_way_of_running_reaches_the_same_state():
    x = tf.placeholder(tf.float32, [])
    value = tf.Variable(3.0)
    product, total = value * x, value + x
    with device_session() as session:
        session.make_callable(value.initializer)()
        assert session.make_callable({"value": value})() == {"value": 3}
        assert session.make_callable(product, [x])(2) == 6
        assert session.make_callable(value, accept_options=True)(tf.RunOptions()) == 3
        handle = session.partial_run_setup([product, total], [x])
        assert session.partial_run(handle, product, {x: 4}) == 12
        assert session.partial_run(handle, total) == 7
        assert session.run(tf.get_session_handle(tf.identity(value))).eval() == 3
        tf.keras.backend.set_session(session)
        assert tf.keras.backend.function([x], product)([5]) == 15
    tf.keras.backend.set_session(None)


def test_a_script_written_for_a_gpu_runs():
    with tf.device("/gpu:1"):
        value = tf.Variable(2.0)
    with device_session() as session:
        session.run(value.initializer)
        assert session.run(value * 2) == 4


def test_errors_name_the_users_op():
    checked = tf.check_numerics(tf.placeholder_with_default(np.nan, []), "bad", name="guard")
    with device_session() as session, pytest.raises(tf.errors.InvalidArgumentError) as failure:
        session.run(checked)
    assert failure.value.op is checked.op
    with pytest.raises(RuntimeError, match="closed Session"):
        session.run(checked)


def test_a_timeout_ends_a_blocked_run():
    blocked = tf.FIFOQueue(1, tf.int32).dequeue()
    with device_session() as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(blocked, options=tf.RunOptions(timeout_in_ms=50))


def test_threads_may_plan_and_run_at_once():
    x = tf.placeholder(tf.int32, [])
    sums = [x + i for i in range(12)]
    with device_session() as session, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: session.run(sums[i % 12], {x: i}), range(60)))
        assert len(engine.device_session(session)._plans) == 12
    assert results == [i + i % 12 for i in range(60)]


def test_variables_placed_on_the_host_are_not_charged():
    value = tf.Variable(tf.zeros([1000]))
    for placement, charged in (("Device", 4000), ("Host", 0)):
        with device_session(variable_placement=placement, session_device_id=5) as session:
            session.run(value.initializer)
            assert engine.device_session(session).device.memory.used == charged


@pytest.mark.parametrize("use_resource", [False, True])
def test_fetched_and_fed_arrays_share_no_memory_with_variables(graph, use_resource):
    weight = tf.Variable(np.ones(64, np.float32), use_resource=use_resource)
    grow = weight.assign_add(np.ones(64, np.float32))
    with device_session() as session:
        loaded = np.ones(64, np.float32)
        weight.load(loaded, session)
        before = session.run(weight)
        session.run(grow)[:] = 0
        assert (loaded.sum(), before.sum(), session.run(weight).sum()) == (64, 64, 128)


def test_a_loop_raises_for_a_fetch_from_a_branch_that_is_not_taken(graph):
    count = tf.Variable(0.0)
    dead, _ = tf.raw_ops.Switch(data=count + 1, pred=count < 9)
    loop = engine.make_loop_op([count.assign_add(1)])
    with device_session(iterations_per_loop=3) as session:
        session.run(count.initializer)
        with pytest.raises(tf.errors.InvalidArgumentError, match="does not have value"):
            session.run([loop, tf.identity(dead)])


@pytest.mark.parametrize("value", [np.float32(1), np.float32([]), np.int64(1), np.array(b"text")])
def test_a_loop_tells_a_dead_fetch_from_a_live_one_of_any_type(graph, value):
    count = tf.Variable(0.0)
    dead, taken = tf.raw_ops.Switch(data=value, pred=count < 90)
    loop = engine.make_loop_op([count.assign_add(1)])
    with device_session(iterations_per_loop=3) as session:
        session.run(count.initializer)
        np.testing.assert_array_equal(session.run([loop, taken])[1], value)
        for fetch in (dead, tf.identity(dead)):
            with pytest.raises(tf.errors.InvalidArgumentError, match="does not have value"):
                session.run([loop, fetch])
