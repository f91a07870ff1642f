import errno
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.observers.dump import dumper
from npu_bridge.engine.passes.precision import rounders
from npu_bridge.optimizers import NPUAdamWOptimizer
from npu_bridge.options import DumpConfig
from tests.support import ENCLOSURES, batches, device_session, npu_estimator, regression_data

pytestmark = pytest.mark.usefixtures("graph")


def dumping(path, **options):
    return device_session(enable_dump=True, dump_path=path, **options)


def debugging(path, **options):
    return device_session(enable_dump_debug=True, dump_path=path, **options)


def steps_in(path):
    return sorted(int(folder.name.removeprefix("step_")) for folder in path.glob("*/step_*"))


def rows_of(path, step=0):
    (index,) = path.glob(f"*/step_{step}/index.json")
    return json.loads(index.read_text())["tensors"]


def arrays_of(path, step=0):
    (folder,) = path.glob(f"*/step_{step}")
    return {
        (row["op"], row["side"], row["position"], *row["iteration"]): np.load(folder / row["file"])
        for row in rows_of(path, step)
    }


def model(optimizer=None, use_resource=False):
    tf.set_random_seed(1)
    x, y = map(tf.constant, regression_data(8))
    weight = tf.Variable(tf.ones([4, 1]), name="w", use_resource=use_resource)
    product = tf.matmul(tf.nn.dropout(x, rate=0.25), weight, name="product")
    loss = tf.reduce_mean((product - y) ** 2)
    step = (optimizer or tf.train.AdamOptimizer(0.1)).minimize(loss)
    return weight, product, step


@pytest.mark.parametrize("use_resource", [False, True])
def test_the_chosen_steps_hold_what_their_ops_took_and_gave(tmp_path, use_resource):
    weight, product, step = model(use_resource=use_resource)
    with dumping(tmp_path, dump_step="0|3-4", dump_mode="all") as session:
        session.run(tf.global_variables_initializer())
        seen = [(session.run(weight).copy(), session.run([product, step])[0]) for _ in range(6)]
    assert steps_in(tmp_path) == [0, 3, 4]
    for number in (0, 3, 4):
        arrays = arrays_of(tmp_path, number)
        np.testing.assert_array_equal(arrays["product", "input", 1], seen[number][0])
        np.testing.assert_array_equal(arrays["product", "output", 0], seen[number][1])
        if not use_resource:
            update = "Adam/update_w/ApplyAdam"
            np.testing.assert_array_equal(arrays[update, "input", 0], seen[number][0])
            np.testing.assert_array_equal(arrays[update, "output", 0], seen[number + 1][0])


@pytest.mark.parametrize("precision_mode", ["must_keep_origin_dtype", "force_fp16"])
def test_dumping_changes_neither_results_nor_random_streams(tmp_path, precision_mode):
    weight, _, step = model(NPUAdamWOptimizer(0.1))
    both = {"enable_dump_debug": True, "dump_step": "1|3", "dump_mode": "all"}
    results = []
    for options in ({}, {"enable_dump": True, "dump_path": tmp_path, **both}):
        with device_session(precision_mode=precision_mode, **options) as session:
            session.run(tf.global_variables_initializer())
            for _ in range(5):
                session.run(step)
            results.append(session.run(weight))
    np.testing.assert_array_equal(*results)
    assert steps_in(tmp_path) == [1, 3]
    assert not any("_npu_" in row["op"] for row in rows_of(tmp_path, 1))


def test_steps_are_counted_inside_a_loop_and_sessions_keep_apart(tmp_path):
    config = DumpConfig(True, str(tmp_path / "dump"), "2|7", "input", dump_layer="head/MatMul")
    estimator = npu_estimator(tmp_path / "model", iterations_per_loop=5, dump_config=config)
    estimator.train(batches(), steps=10)
    x = regression_data()[0]
    for number in (2, 7):
        arrays = arrays_of(tmp_path / "dump", number)
        assert set(arrays) == {("head/MatMul", "input", 0), ("head/MatMul", "input", 1)}
        np.testing.assert_array_equal(arrays["head/MatMul", "input", 0], x[8 * number :][:8])
    estimator.evaluate(batches(7))  # Its eighth run meets the end of the input.
    assert steps_in(tmp_path / "dump") == [2, 2, 7]


def test_each_iteration_of_nested_loops_has_its_file_and_an_idle_branch_has_none(tmp_path):
    x = tf.placeholder(tf.float32, [])

    def inner(i):
        def body(j, total):
            return j + 1, total + tf.multiply(x, 10 * i + j, name="term")

        return tf.while_loop(lambda j, _: j < 3, body, [0.0, 0.0], name="inner")[1]

    def outer():
        body = lambda i, total: (i + 1, total + inner(i))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 2, body, [0.0, x], name="outer")[1]

    result = tf.cond(x > 0, outer, lambda: tf.negative(x, name="flip"))
    with dumping(tmp_path, dump_mode="all") as session:
        assert [session.run(result, {x: value}) for value in (2, -2)] == [74, 2]
    first, second = arrays_of(tmp_path, 0), arrays_of(tmp_path, 1)
    terms = {k[3:]: v for k, v in first.items() if k[0].endswith("term") and k[1] == "output"}
    assert terms == {(i, j): 2 * (10 * i + j) for i in range(2) for j in range(3)}
    assert ("cond/flip", "output", 0) not in first
    assert second["cond/flip", "output", 0] == 2
    assert not any("outer" in key[0] for key in second)


def test_a_recurrent_network_trains_the_same(tmp_path):
    tf.set_random_seed(1)
    x = tf.constant(regression_data(6)[0].reshape(2, 3, 4))
    weight = tf.Variable(tf.eye(4))
    states = tf.scan(lambda h, row: tf.tanh(tf.matmul(h, weight, name="cell") + row), x)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(states))
    results = []
    for session in (device_session(), dumping(tmp_path, dump_mode="all")):
        with session:
            session.run(weight.initializer)
            session.run(step)
            results.append(session.run(weight))
    np.testing.assert_array_equal(*results)
    np.testing.assert_array_equal(arrays_of(tmp_path)["scan/while/cell", "input", 1, 0], np.eye(4))


def test_a_step_may_initialize_a_variable(tmp_path):
    x = tf.placeholder(tf.float32, [])
    variable = tf.Variable(x * 2)
    with dumping(tmp_path, dump_mode="all") as session:
        session.run(variable.initializer, {x: 2})
    assert arrays_of(tmp_path)["Variable/Assign", "output", 0] == 4


def test_statistics_take_the_place_of_arrays(tmp_path):
    x = tf.placeholder(tf.float32)
    with dumping(tmp_path, dump_data="stats") as session:
        session.run(tf.negative(x), {x: [1, -4, np.inf, np.nan, np.nan]})
    (row,) = rows_of(tmp_path)
    figures = [row[key] for key in ("shape", "min", "max", "mean", "inf_count", "nan_count")]
    assert figures == [[5], -1, 4, 1.5, 1, 2]
    assert not list(tmp_path.rglob("*.npy"))


def test_every_type_loads_without_pickle(tmp_path):
    x = tf.placeholder(tf.float32)
    fetches = [tf.cast(x, tf.bfloat16, "b"), tf.as_string(x, 1, name="s"), tf.greater(x, 0, "g")]
    with dumping(tmp_path) as session:
        session.run([*fetches, tf.complex(x, x, "c")], {x: 1.5})
    values = {key[0]: array.item() for key, array in arrays_of(tmp_path).items()}
    assert values == {"b": 1.5, "s": b"1.5", "g": True, "c": 1.5 + 1.5j}


def test_no_name_leads_out_of_the_folder_or_onto_anothers_file(tmp_path):
    names = ["../../../out", "a/b", "a_b", "./A_b", "x" * 300 + "1", "x" * 300 + "2"]
    x = tf.placeholder(tf.float32)
    results = [tf.add(x, float(i), name=name) for i, name in enumerate(names)]
    with dumping(tmp_path / "a/b/dump") as session:
        session.run(results, {x: 0})
    assert arrays_of(tmp_path / "a/b/dump") == {(n, "output", 0): i for i, n in enumerate(names)}
    assert {file.parent.name for file in tmp_path.rglob("*.npy")} == {"step_0"}


def test_a_missing_folder_and_an_unknown_layer_warn(tmp_path, warnings_logged):
    x = tf.placeholder(tf.float32)
    with dumping(tmp_path / "new", dump_layer="Neg nothing") as session:
        session.run(tf.negative(x) + 1, {x: 1})
    assert arrays_of(tmp_path / "new") == {("Neg", "output", 0): -1}
    assert "a card would refuse it" in warnings_logged[0]
    assert "'nothing', which is no op" in warnings_logged[1]


@pytest.mark.parametrize("fault", ["under a file", "full", "nearly full"])
def test_a_dump_that_cannot_be_written_warns_once(tmp_path, monkeypatch, warnings_logged, fault):
    def fill_up(file, *_, **__):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    if fault == "under a file":
        (tmp_path / "disk").touch()
    elif fault == "full":
        monkeypatch.setattr(np, "save", fill_up)
    else:
        usage = shutil.disk_usage(tmp_path)._replace(free=1000)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    x = tf.placeholder(tf.float32)
    result = -x * 2
    with dumping(tmp_path / "disk/dump") as session:
        assert [session.run(result, {x: value}) for value in (1, 2)] == [-2, -4]
    assert sum("cannot be written" in message for message in warnings_logged) == 1
    assert not list(tmp_path.rglob("*.npy*"))


@pytest.mark.parametrize("is_native", [True, False])
def test_only_the_ops_that_overflow_are_written(tmp_path, monkeypatch, is_native):
    if not is_native:
        monkeypatch.setattr(rounders.native, "ops_or_warn", lambda: None)
    x = tf.placeholder(tf.float32, [1, 1])
    result = tf.tanh(tf.matmul(x, x, name="square")) + tf.minimum(x, 1e9, name="limit")
    with debugging(tmp_path, precision_mode="force_fp16") as session:
        for value in (2, 300, np.inf, 1e5):
            session.run(result, {x: [[value]]})
    assert steps_in(tmp_path) == [1, 3]
    assert arrays_of(tmp_path, 1) == {
        ("square", "input", 0): 300,
        ("square", "input", 1): 300,
        ("square", "output", 0): 65504,
        ("square", "unrounded", 0): 90000,
    }
    assert {row["op"] for row in rows_of(tmp_path, 3)} == {"square", "limit"}


@pytest.mark.parametrize(
    ("mode", "ops"),
    [("all", {"big", "sum"}), ("aicore_overflow", {"big"}), ("atomic_overflow", {"sum"})],
)
def test_a_declared_float16_op_is_written_where_the_inf_begins(tmp_path, mode, ops):
    x = tf.placeholder(tf.float16, [2])
    result = tf.multiply(x, x, name="big") + tf.reduce_sum(x, name="sum")
    with debugging(tmp_path, dump_debug_mode=mode) as session:
        session.run(result, {x: [60000, 60000]})
    assert {row["op"] for row in rows_of(tmp_path)} == ops


def test_an_op_that_always_overflows_is_written_a_bounded_number_of_times(tmp_path):
    x = tf.placeholder(tf.float16)
    result = x * x
    with debugging(tmp_path) as session:
        for _ in range(dumper.MAX_OVERFLOWS_PER_OP + 3):
            session.run(result, {x: 300})
    assert steps_in(tmp_path) == list(range(dumper.MAX_OVERFLOWS_PER_OP))


@pytest.mark.parametrize("enclosure", ENCLOSURES)
def test_the_inside_of_anything_is_dumped_like_other_ops(tmp_path, enclosure):
    x = tf.placeholder(tf.float32, [1, 1])
    result = ENCLOSURES[enclosure](lambda y: -tf.matmul(y, y, name="square"), x)
    options = {"dump_step": "1", "dump_mode": "all", "enable_dump_debug": True}
    with dumping(tmp_path, precision_mode="force_fp16", **options) as session:
        assert [session.run(result, {x: [[v]]}).item() for v in (2, 3, 300)] == [-4, -9, -65504]
    assert steps_in(tmp_path) == [1, 2]

    def seen(step):
        arrays = arrays_of(tmp_path, step).items()
        return sorted((key[1], array.item()) for key, array in arrays if key[0].endswith("/square"))

    assert seen(1) == [("input", 3), ("input", 3), ("output", 9)]
    assert seen(2) == [("input", 300), ("input", 300), ("output", 65504), ("unrounded", 90000)]
    assert not any("_npu_" in row["op"] for row in rows_of(tmp_path, 1))


def test_iterations_are_counted_through_loops_of_both_kinds_and_calls(tmp_path):
    x = tf.placeholder(tf.float32, [])

    @tf.function(autograph=False)
    def inner(i):
        body = lambda j, total: (j + 1, total + tf.multiply(x, 10 * i + j, name="term"))  # noqa: E731
        return tf.while_loop(lambda j, _: j < 3, body, [0.0, 0.0], name="inner")[1]

    body = lambda i, total: (i + 1, total + inner(i))  # noqa: E731
    result = tf.while_loop(lambda i, _: i < 2, body, [0.0, x], name="outer")[1]
    with dumping(tmp_path, dump_layer="outer/PartitionedCall") as session:
        assert session.run(result, {x: 2}) == 74
    arrays = arrays_of(tmp_path)
    terms = {k[3:]: v for k, v in arrays.items() if k[0].endswith("/inner/body/term")}
    assert terms == {(i, j): 2 * (10 * i + j) for i in range(2) for j in range(3)}
    assert all(key[0].startswith("outer/PartitionedCall/") for key in arrays)


def test_the_index_follows_the_data_flow_and_has_the_edges(graph, tmp_path):
    x = h = tf.placeholder(tf.float32, [4, 8, 8])
    for _ in range(3):
        h = tf.layers.dense(h, 8) + 1
    with device_session(enable_dump=True, dump_path=tmp_path) as session:
        session.run(tf.global_variables_initializer())
        session.run(h, {x: np.ones([4, 8, 8])})
    index = json.loads(next(tmp_path.rglob("index.json")).read_text())
    edges = {op["op"]: op["inputs"] for op in index["ops"]}
    places = {row["op"]: place for place, row in enumerate(index["tensors"])}
    for name, place in places.items():
        inputs = graph.get_operation_by_name(name).inputs
        assert edges[name] == [tensor.name for tensor in inputs]
        assert all(places.get(tensor.op.name, -1) < place for tensor in inputs)
