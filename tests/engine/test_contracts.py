"""``run``, ``partial_run``, ``make_callable`` and Keras's callables, against a stock session."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework.function import Defun

from npu_bridge import engine
from npu_bridge.compat.tf1.internals import uses_onednn
from tests.support import ENCLOSURES, assert_as_stock, device_session, outcome

pytestmark = pytest.mark.usefixtures("graph")
each_mode = pytest.mark.parametrize("mode", ["must_keep_origin_dtype", "force_fp16"])
errors = tf.errors


def raising(kind, function, *args):
    with pytest.raises(kind) as caught:
        function(*args)
    return caught.type


@each_mode
def test_a_dead_tensor_cannot_be_fetched(mode):
    dead, _ = tf.raw_ops.Switch(data=tf.placeholder_with_default([1.0], [1]) * 2, pred=True)

    def program(session):
        return [outcome(session.run, dead), outcome(session.make_callable(dead))]

    assert assert_as_stock(program, precision_mode=mode) == [errors.InvalidArgumentError] * 2


@each_mode
def test_a_tensor_handle_can_be_read_fed_and_deleted(mode):
    x = tf.placeholder(tf.float32, [2])
    inner = x * 3
    kept, outer = tf.get_session_handle(inner), inner + 1

    def program(session):
        handle = session.run(kept, {x: [1, 2]})
        values = [handle.eval(), *session.run([outer, inner], {inner: handle})]
        handle.delete()
        return values, raising(TypeError, handle.eval)

    values, after = assert_as_stock(program, precision_mode=mode)
    assert (np.ravel(values).tolist(), after) == ([3, 6, 4, 7, 3, 6], TypeError)


@each_mode
def test_partial_runs(mode):
    x, rows = tf.placeholder(tf.float32), tf.sparse_placeholder(tf.float32)
    total = tf.Variable(0.0)
    doubled, summed = x * 2, tf.reduce_sum(rows.values)
    update = total.assign_add(doubled)
    sparse = tf.SparseTensorValue([[0], [2]], [1, 2], [3])

    def program(session):
        session.run(total.initializer)
        handle = session.partial_run_setup([doubled, summed, update], [x, rows])
        return [
            outcome(session.partial_run, handle, doubled),
            session.partial_run(handle, doubled, {x: 2}),
            outcome(session.partial_run, handle, doubled),
            raising(RuntimeError, session.partial_run, handle, update.op),
            session.partial_run(handle, [summed, update], {rows: sparse}),
            outcome(session.partial_run, "no such handle", summed),
            raising(TypeError, session.partial_run_setup, 5),
        ]

    assert assert_as_stock(program, precision_mode=mode)[4] == [3, 4]


def test_make_callable_in_each_form():
    x, count = tf.placeholder_with_default(1, []), tf.Variable(0)
    step, trace = count.assign_add(x), tf.RunOptions(trace_level="FULL_TRACE")

    def program(session):
        metadata = tf.RunMetadata()
        results = [
            session.make_callable(count.initializer)(),
            session.make_callable({"a": [step, step.op]})(),
            session.make_callable(step, [x])(5),
            session.make_callable(step, accept_options=True)(trace, metadata),
            bool(metadata.step_stats.dev_stats),
            raising(TypeError, session.make_callable, step, x),
        ]
        call = session.make_callable(step)
        session.close()
        return [*results, outcome(call), raising(RuntimeError, session.run, step)]

    assert assert_as_stock(program)[2:5] == [6, 7, True]


def test_a_connection_takes_its_source_from_the_same_run():
    data = np.arange(4, dtype=np.float32)
    rows = tf.data.Dataset.from_tensor_slices((data, data))
    source, label = tf.data.make_one_shot_iterator(rows).get_next()
    x = tf.placeholder(tf.float32)
    options = config_pb2.CallableOptions(fetch=[(x - label).name, label.name])
    options.tensor_connection.add(from_tensor=source.name, to_tensor=x.name)
    unknown = config_pb2.CallableOptions(fetch=["nothing:0"])

    def program(session):
        call = session._make_callable_from_options(options)
        steps = [outcome(call) for _ in range(5)]
        return steps, outcome(session._make_callable_from_options, unknown)

    assert assert_as_stock(program)[0] == [*([0, i] for i in range(4)), errors.OutOfRangeError]


@pytest.mark.parametrize("deterministic", [0, 1])
@pytest.mark.parametrize("source", ["config", "options"])
def test_a_timeout_ends_a_busy_run(source, deterministic):
    endless = tf.while_loop(lambda i: i >= 0, lambda i: (i + 1) % 2, [0])
    config = tf.ConfigProto(operation_timeout_in_ms=50 * (source == "config"))
    options = tf.RunOptions(timeout_in_ms=50 * (source == "options"))
    program = lambda session: session.run(endless, options=options)  # noqa: E731
    late = errors.DeadlineExceededError
    assert_as_stock(program, config, raises=late, deterministic=deterministic)


@each_mode
def test_a_function_keeps_its_own_gradient(mode):
    backward = Defun(tf.float32, tf.float32, func_name="backward")(lambda x, dy: dy * 100)
    forward = Defun(tf.float32, func_name="forward", grad_func=backward)(lambda x: x * x)
    outer = Defun(tf.float32, func_name="outer")(lambda x: forward(x) * x)
    x = tf.placeholder(tf.float32, [])
    grads = tf.gradients(forward(x), x) + tf.gradients(outer(x), x)
    assert assert_as_stock(lambda s: s.run(grads, {x: 3}), precision_mode=mode) == [100, 309]


@pytest.mark.parametrize(
    ("options", "build"),
    [
        ({"precision_mode": "force_fp16"}, lambda x: tf.matmul(x, tf.ones([3, 2]), name="mine")),
        ({"precision_mode": "force_fp16"}, lambda x: tf.Variable(1.0).assign(x + [1, 2, 3])),  # noqa: RUF005
        ({}, lambda x: tf.nn.max_pool(x, 1, 1, "SAME", "NCHW", name="mine")),
    ],
)
def test_an_error_of_a_rewritten_op_names_the_scripts_op_and_line(graph, options, build):
    x = tf.placeholder(tf.float32)
    result = build(x)
    faulty = result.op.inputs[1].op if result.op.type == "Assign" else result.op
    with device_session(**options) as session, pytest.raises(errors.InvalidArgumentError) as caught:
        session.run(result, {x: np.ones((1, 4))})
    assert caught.value.op is faulty
    assert "test_contracts.py" in caught.value.message
    assert "/_npu_" not in caught.value.message


@pytest.mark.parametrize("enclosure", ["cond", "loop", "function"])
def test_an_error_inside_something_names_what_stock_names(enclosure):
    x = tf.placeholder(tf.float32, [2, 2])
    hidden = tf.placeholder_with_default(tf.ones([3, 2]), [None, 2])
    result = ENCLOSURES[enclosure](lambda y: tf.matmul(y, hidden, name="mine"), x)

    def program(session):
        with pytest.raises(errors.InvalidArgumentError) as caught:
            session.run(result, {x: np.ones((2, 2))})
        return caught.value.op, caught.value.message.partition("{{node ")[2].partition("}}")[0]

    _, node = assert_as_stock(program, precision_mode="force_fp16")
    is_bare = enclosure == "function" and not uses_onednn()  # As a stock session names it there.
    assert node == "mine" if is_bare else node.endswith("/mine")


def test_a_name_may_be_that_of_an_older_scope():
    first = tf.constant(1.0, name="loss/x")
    with device_session() as session:
        session.run(first)
        assert session.run(tf.identity(first, name="loss")) == 1


def test_loops_whose_shapes_grow_and_loops_over_references():
    grow = lambda x: tf.concat([x, x], 0)  # noqa: E731
    grown = tf.while_loop(lambda x: tf.size(x) < 9, grow, [tf.ones(1)], [tf.TensorShape([None])])
    count = tf.Variable(0)
    counted = tf.while_loop(lambda v: v < 3, lambda v: tf.assign_add(v, 1), [count._ref()])

    def program(session):
        session.run(count.initializer)
        return session.run([tf.size(grown), counted])

    assert assert_as_stock(program) == [16, 3]


def test_a_fresh_result_is_not_copied():
    x = tf.placeholder(tf.float32, [])
    filled = tf.fill([1000], x)
    assert assert_as_stock(lambda session: session.run(filled, {x: 1}).flags.owndata) is False


def test_a_plan_is_made_once_whatever_the_options_and_however_many_there_are(monkeypatch):
    x = tf.placeholder(tf.int32, [])
    sums, planned = [x + i for i in range(300)], []
    with device_session() as session:
        planner = engine.device_session(session)._planner
        step = planner.step
        monkeypatch.setattr(planner, "step", lambda work: planned.append(work) or step(work))
        for timeout in (0, 60_000, 60_001):
            options = tf.RunOptions(timeout_in_ms=timeout)
            assert [session.run(each, {x: 0}, options) for each in sums] == list(range(300))
    assert len(planned) == 300


def test_a_large_constant_is_whole_in_the_run_and_not_kept_in_python(graph):
    table = np.arange(2**18, dtype=np.float32) % 1000
    ids = tf.placeholder(tf.int32, [2])
    inside = tf.function(lambda ids: tf.gather(tf.constant(table), ids) * 1.0)(ids)
    with device_session(precision_mode="force_fp16") as session:
        values = session.run([tf.gather(table, ids), inside], {ids: [5, 2**18 - 1]})
        device_graph = engine.device_session(session).device_graph
    assert np.ravel(values).tolist() == [5, 143] * 2
    kept = [*device_graph.nodes.values(), *device_graph.inlined.nodes.values()]
    assert sum(node.ByteSize() for node in kept) < table.nbytes / 100


@pytest.mark.parametrize("switch", ["remapping", "arithmetic_optimization", "constant_folding"])
def test_what_the_script_switched_off_stays_off(switch):
    x = tf.placeholder(tf.float32, [2, 2])
    y = tf.nn.relu(tf.nn.bias_add(x @ (tf.eye(2) * 2), tf.ones(2))) + x + x
    config = tf.ConfigProto()
    setattr(config.graph_options.rewrite_options, switch, "OFF")

    def program(session):
        metadata, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
        value = session.run(y, {x: [[np.nan, 1], [2, 3]]}, options, metadata)
        nodes = metadata.partition_graphs[0].node
        chained = [name.decode() for node in nodes for name in node.attr["nodes"].list.s]
        return value, sorted({*chained, *(node.name for node in nodes if node.name[0] != "_")})

    assert_as_stock(program, config)


@pytest.mark.parametrize("mode", ["must_keep_origin_dtype", "allow_fp32_to_fp16"])
def test_what_tensorflows_own_optimizer_gets_wrong_is_the_same_on_both(mode):
    x, is_first = tf.placeholder(tf.float32, [1]), tf.placeholder(tf.bool, [])
    inner = tf.tanh(x)
    either = tf.cond(is_first, lambda: tf.square(x + x), lambda: (x + x) * 3)

    def program(session):
        branches = [outcome(session.run, either, {x: [1], is_first: way}) for way in (True, False)]
        return branches, outcome(session.run, inner + inner, {inner: [1]})

    assert_as_stock(program, precision_mode=mode)


@pytest.mark.parametrize("mode", ["must_keep_origin_dtype", "allow_fp32_to_fp16"])
def test_a_loop_of_no_steps_takes_as_much_from_a_queue_as_in_stock(mode):
    queue = tf.FIFOQueue(4, tf.float32, [[1, 1]])
    fill, size, taken = queue.enqueue_many(tf.ones([4, 1, 1])), queue.size(), queue.dequeue()
    _, result = tf.while_loop(lambda i, _: i < 0, lambda i, x: (i + 1, x @ taken), (0, tf.eye(1)))

    def program(session):
        return [session.run(each) for each in (fill, result, size)]

    assert assert_as_stock(program, precision_mode=mode)[-1] == 4


@pytest.mark.parametrize("mode", ["must_keep_origin_dtype", "allow_fp32_to_fp16"])
def test_a_call_that_reads_a_variable_waits_for_its_arguments(mode):
    weight, x = tf.Variable([[1.0]], use_resource=True), tf.placeholder(tf.float32, [1, 1])
    with tf.control_dependencies([weight.assign_add(x @ x)]):
        argument = tf.abs(x)
    result = tf.function(lambda y: y @ weight, autograph=False)(argument) + 0.5

    def program(session):
        session.run(weight.initializer)
        return session.run(result, {x: [[2]]}), outcome(session.run, result, {argument: [[2]]})

    assert assert_as_stock(program, precision_mode=mode)[0] == 10.5


def test_a_typo_does_not_agree_with_itself():
    with pytest.raises(TypeError):
        assert_as_stock(lambda session: session.run(tf.constant(1), feed={}))
    with pytest.raises(TypeError):
        assert_as_stock(lambda session: outcome(session.run, tf.constant(1), feed={}))
