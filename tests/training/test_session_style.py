"""Scripts that call Session.run, use a stock Estimator, or were converted by the vendor's tool."""

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine
from npu_bridge import npu_init as npu
from npu_bridge.estimator.npu.npu_config import NpuExecutePlacement
from tests.support import (
    Watch,
    assert_same_weights,
    batches,
    device_config,
    device_session,
    npu_estimator,
    regressor,
    stock_estimator,
    weights,
)

pytestmark = pytest.mark.usefixtures("graph")


def counter():
    """A step that adds the next of 1, 2, 3... to a total."""
    iterator = tf.data.Dataset.range(1, 100).make_initializable_iterator()
    total = tf.Variable(0, dtype=tf.int64)
    return (
        total,
        tf.assign_add(total, iterator.get_next()).op,
        [iterator.initializer, total.initializer],
    )


def test_after_npu_init_every_session_is_on_the_device_and_its_config_is_edited(run_python):
    run_python("""
        import tensorflow as tf
        from npu_bridge.npu_init import *
        from npu_bridge import engine

        config = tf.ConfigProto(log_device_placement=True)
        sessions = [tf.Session(), tf.InteractiveSession(), session.Session("", None, config)]
        assert all(map(engine.device_session, sessions))
        assert config.allow_soft_placement and not config.log_device_placement
        (entry,) = config.graph_options.rewrite_options.custom_optimizers
        entry.parameter_map["use_off_line"].b = False
        assert engine.device_session(tf.Session(config=config)) is None
        assert backend.get_session is tf.keras.backend.get_session
        assert session_run_hook.SessionRunHook is tf.train.SessionRunHook

        from npu_bridge import *
        from npu_bridge.estimator import *
        from npu_bridge.estimator.npu import *
        from npu_bridge.estimator.npu.npu_config import *
        from npu_bridge.estimator.npu.npu_estimator import *
        from npu_bridge.estimator.npu.npu_hook import *
        assert tf.contrib.layers.l2_regularizer
        assert json.loads("1") == 1 and ops.Graph is tf.Graph and npu_hook.util is util
    """)


def test_npu_config_proto_keeps_an_entry_and_replaces_a_wrong_argument():
    config = device_config(iterations_per_loop=7)
    assert npu.npu_config_proto(config) is config
    rewrites = config.graph_options.rewrite_options
    assert (len(rewrites.custom_optimizers), rewrites.remapping) == (1, rewrites.OFF)
    assert rewrites.memory_optimization == rewrites.DEFAULT_MEM_OPT
    fresh = npu.npu_config_proto("wrong").graph_options
    assert fresh.rewrite_options.memory_optimization == rewrites.OFF
    assert fresh.optimizer_options.global_jit_level == tf.OptimizerOptions.OFF


def test_decorator_tf_session():
    assert engine.device_session(npu.decorator_tf_session(tf.Session)()) is not None


def test_set_iteration_per_loop_takes_that_many_batches():
    total, step, initializers = counter()
    with device_session(iterations_per_loop=4) as session:
        session.run(initializers)
        assert npu.util.set_iteration_per_loop(session, step, 1) is step
        loop = npu.util.set_iteration_per_loop(session, step, 4)
        session.run(loop)
        assert session.run(total) == 1 + 2 + 3 + 4
        session.run(step)
        assert session.run(total) == 15


def test_each_loop_has_its_own_size_also_in_one_run():
    counts = [tf.Variable(0) for _ in range(3)]
    with device_session(iterations_per_loop=9) as session:
        session.run(tf.global_variables_initializer())
        steps = zip((count.assign_add(1).op for count in counts), (5, 2, 3), strict=True)
        loops = [npu.util.set_iteration_per_loop(session, *pair) for pair in steps]
        for loop in loops:
            session.run(loop)
        assert session.run(counts) == [5, 2, 3]
        session.run(loops)
        assert session.run(counts) == [10, 4, 6]


def test_a_script_may_keep_the_loop_size_in_a_variable_of_its_own():
    size = tf.Variable(2, name="npu_runconfig/iterations_per_loop", dtype=tf.int64)
    count = tf.Variable(0)
    loop = tf.group(count.assign_add(1), name="IterationOp")
    with device_session(iterations_per_loop=9) as session:
        for setup in (count, size):
            session.run(setup.initializer)
            session.run(loop)
        assert session.run(count) == 9 + 3


def test_a_runs_timeout_holds_for_its_whole_loop():
    with device_session(iterations_per_loop=10**12) as session:
        loop = tf.group(tf.random_normal([]), name="IterationOp")
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(loop, options=tf.RunOptions(timeout_in_ms=100))


def test_without_the_option_a_run_is_one_step_and_that_is_said(warnings_logged):
    total, step, initializers = counter()
    with device_session() as session:
        session.run(initializers)
        session.run(npu.util.set_iteration_per_loop(session, step, 4))
        assert session.run(total) == 1
    assert "must set iterations_per_loop" in warnings_logged[0]


@pytest.mark.parametrize("by_hook", [False, True])
def test_a_loop_in_a_finalized_graph(by_hook):
    total, step, initializers = counter()
    halves = npu.util.IterationPerLoop()
    loop = (
        tf.group(step, name="IterationOp")
        if by_hook
        else halves.create_iteration_per_loop_var(step)
    )
    hooks = [npu.SetIterationsVarHook(3)] if by_hook else []
    config = device_config(iterations_per_loop=9)
    with tf.train.MonitoredTrainingSession(config=config, hooks=hooks) as session:
        session.run(initializers)
        if not by_hook:
            halves.load_iteration_per_loop_var(session, 3)
        session.run(loop)
        assert session.run(total) == 6


@pytest.mark.parametrize(
    ("train_op", "size", "error"),
    [
        (lambda: tf.constant(1), 2, ValueError),
        (tf.no_op, 0, ValueError),
        (tf.no_op, 2.0, TypeError),
    ],
)
def test_a_bad_loop_is_refused(train_op, size, error):
    with pytest.raises(error, match="Received"):
        npu.util.set_iteration_per_loop(device_session(), train_op(), size)


def test_a_stock_estimator_with_npu_run_config_init_runs_on_the_device(tmp_path):
    class OnDevice(tf.train.SessionRunHook):
        def end(self, session):
            self.seen = engine.device_session(session) is not None

    config = tf.estimator.RunConfig(str(tmp_path / "a"), tf_random_seed=1)
    assert npu.npu_run_config_init(config) is config
    hooks = npu.npu_hooks_append((OnDevice(), npu.NpuEmptyHook()))
    model_fn = regressor(optimizer=lambda: npu.npu_tf_optimizer(tf.train.AdamOptimizer(0.01)))
    estimator = tf.estimator.Estimator(model_fn, config=config).train(batches(5), hooks)
    assert hooks[0].seen
    assert_same_weights(
        weights(estimator), weights(stock_estimator(tmp_path / "b").train(batches(5)))
    )


@pytest.mark.parametrize("loop_size", [1, 2])
def test_npu_strategy_with_one_rank_changes_nothing(tmp_path, loop_size):
    def model_fn(features, labels, mode):
        return regressor(optimizer=lambda: tf.train.GradientDescentOptimizer(0.1))(
            features, labels, mode
        )

    strategy = npu.npu_strategy.NPUStrategy()
    assert strategy.num_replicas_in_sync == 1
    estimator = npu_estimator(
        tmp_path, model_fn, train_distribute=strategy, iterations_per_loop=loop_size
    )
    estimator.train(batches(), steps=101)
    assert weights(estimator)["global_step"] == 101
    np.testing.assert_allclose(
        weights(estimator)["head/kernel"].ravel(), [1, -2, 0.5, 3], atol=0.01
    )


def test_init_resource_records_the_ranks():
    session, shutdown = npu.init_resource()
    assert engine.device_session(session) is not None
    assert (npu.get_npu_rank_id(), npu.get_npu_rank_size()) == (0, 1)
    assert (npu.get_npu_local_rank_id(), npu.get_npu_local_rank_size()) == (0, 1)
    npu.shutdown_resource(session, shutdown)
    npu.close_session(session)
    with pytest.raises(RuntimeError, match="closed"):
        session.run(shutdown)


def test_a_host_variable_takes_no_device_memory():
    with npu.npu_scope.npu_variable_scope(NpuExecutePlacement.HOST):
        table = tf.get_variable("table", [1000], initializer=tf.ones_initializer())
    with device_session() as session:
        memory = engine.device_session(session).device.memory
        before = memory.used
        session.run(npu.util.variable_initializer_in_host([table]))
        assert memory.used == before
        assert session.run(table).sum() == 1000


def test_set_graph_exec_config_returns_its_fetch_and_checks_its_mode():
    x = tf.constant(1, name="x")
    assert npu.util.set_graph_exec_config(["x:0", x.op], True) == [x, x.op]
    with pytest.raises(ValueError, match="dynamic_graph_execute_mode"):
        npu.util.set_graph_exec_config(x, True, "lazy")
    with pytest.raises(ValueError, match="fetch"):
        npu.util.set_graph_exec_config(3)


@pytest.mark.parametrize(("every", "lengths"), [(2, [2, 2, 1]), (0, [5])])
def test_the_output_hook_hands_over_every_run(tmp_path, every, lengths):
    lists, losses = [], Watch(lambda run: "mean_squared_error/value:0")
    hook = npu.NPUOutputTensorHook({"loss": "mean_squared_error/value"}, None, lists.append, every)
    npu_estimator(tmp_path).train(batches(5), [hook, losses])
    assert list(map(len, lists)) == lengths
    assert [row["loss"] for rows in lists for row in rows] == losses.values


def test_the_telling_hook_prints_tensors_and_numbers(capsys):
    hook = npu.TellMeStepOrLossHook(total_step=9, loss=tf.constant(0.5, name="l").name)
    step = tf.no_op()
    with tf.train.MonitoredSession(hooks=[hook]) as session:
        session.run(step)
    assert capsys.readouterr().out == "total_step:9 loss:0.5\n"


@pytest.mark.parametrize(
    "name", [npu.hccl_ops.remote_read, npu.npu_plugin.init_rdma_pool, npu.npu_embedding.Worker]
)
def test_what_cannot_be_emulated_says_why(name):
    with pytest.raises(NotImplementedError, match="cannot be emulated: it needs"):
        name()
