import gc
import threading

import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf
import tf_keras
from tensorflow.python.eager.context import eager_mode

from examples import shard_transformer
from npu_bridge import ge, runtime
from tests.ge.support import assert_close, graph_of, parallel, run, session_for
from tests.stored_models import (
    W1,
    WEIGHT_BYTES,
    expected,
    export,
    export_from_tensorflow_2,
    freeze,
    mlp,
    rows,
)


def used():
    return [runtime.get_device(number).memory.used for number in range(4)]


def counter(use_resource):
    """Graphs that set, add to and read one variable, each made on its own."""

    def build(action):
        count = tf.Variable(5, name="count", use_resource=use_resource)
        step = tf.placeholder(tf.int32, [])
        return action(count, step)

    return [
        graph_of(lambda: build(lambda count, _: ([], [count.initializer]))),
        graph_of(lambda: build(lambda count, step: ([step], [count.assign_add(step).op]))),
        graph_of(lambda: build(lambda count, _: ([], [count]))),
    ]


@pytest.mark.parametrize("use_resource", [False, True])
def test_graphs_share_variables_by_name(use_resource):
    session = ge.Session()
    for number, graph in enumerate(counter(use_resource)):
        assert session.add_graph(number, graph) == ge.SUCCESS
    with pytest.raises(ge.GeError, match="count") as failure:
        session.run_graph(1, [1])
    assert failure.value.status == ge.FAILED == 0xFFFFFFFF
    assert session.run_graph(0) == []
    for total in (7, 9):
        session.run_graph(1, [2])
        assert session.run_graph(2) == [total]
    session.run_graph(1, [1])
    assert session.remove_graph(1) == ge.SUCCESS
    assert (session.graph_ids(), session.run_graph(2)) == ([0, 2], [10])

    session.add_graph(3, graph_of(lambda: ([], [tf.Variable([1.0], name="count")])))
    with pytest.raises(ge.GeError, match=r"'count'.*int32 \[\].*float32 \[1\]"):
        session.run_graph(3)


def test_adding_and_running_by_the_published_rules(warnings_logged):
    session, graph = ge.Session({"ge.exec.deviceID": "0"}), graph_of(mlp)
    assert "Did you mean 'ge.exec.deviceId'" in warnings_logged.pop()
    session.add_graph(7, graph)
    assert session.add_graph(7, counter(False)[0]) == ge.SUCCESS
    assert "keeps" in warnings_logged.pop()
    assert_close(session.run_graph(7, {"x:0": rows(2)}), [expected(rows(2))])
    for call, message in [
        (lambda: session.add_graph(8, graph), "already added, as 7"),
        (lambda: session.add_graph(-1, graph), "graph_id must be"),
        (lambda: session.add_graph(8, None), "ge.Graph"),
        (lambda: session.run_graph(8), r"no graph 8. It has \[7\]"),
        (lambda: session.remove_graph(8), "no graph 8"),
        (lambda: session.run_graph(7, []), "number of inputs"),
        (lambda: session.run_graph(7, [rows(2).T]), "'x:0' must be of shape"),
        (lambda: session.run_graph(7, [[[1], [1, 2]]]), "'x:0' must be rectangular"),
        (lambda: ge.Session({"ge.enableGraphParallel": "yes"}), "'0' or '1'"),
        (lambda: ge.Session({"ge.exec.modelDeployDevicelist": "0,0"}), "distinct"),
    ]:
        with pytest.raises(ge.GeError, match=message):
            call()


def test_a_call_that_overlaps_another_is_refused():
    session, started, go_on = ge.Session(), threading.Event(), threading.Event()
    with tf.Graph().as_default() as graph:
        waits = tf.py_func(lambda: started.set() or go_on.wait(60), [], tf.bool)
    session.add_graph(0, ge.Graph("waits", graph, [], [waits]))
    thread = threading.Thread(target=session.run_graph, args=(0,))
    thread.start()
    assert started.wait(60)
    with pytest.raises(ge.GeError, match="overlap"):
        session.run_graph(0)
    go_on.set()
    thread.join()


@pytest.mark.parametrize("name", ["../x", "a/b", "a\\b", "", ".hidden", "a\n", "x" * 161, 3])
def test_a_name_must_be_safe_in_a_path(name):
    with pytest.raises(ge.GeError, match="name must be"):
        graph_of(mlp, name)


def as_graph_def(path):
    return tf.GraphDef.FromString(freeze(path).read_bytes())


@pytest.mark.parametrize("source", [as_graph_def, freeze, export, export_from_tensorflow_2])
def test_every_source_is_split_and_charged_once(source, tmp_path):
    graph = ge.Graph("net", source(tmp_path / "m"))
    session = session_for(tmp_path, parallel(ranks=2))
    session.add_graph(0, graph)
    assert used() == [0, 0, 0, 0]
    session.run_graph(0, [rows(3)])
    assert used() == [WEIGHT_BYTES, 0, 0, 0]
    session.shard_graphs()
    assert_close(run(session, 0, {"x": rows(3)}), [expected(rows(3))])
    assert used() == [WEIGHT_BYTES // 2, WEIGHT_BYTES // 2, 0, 0]
    del session
    gc.collect()
    assert used() == [0, 0, 0, 0]


@pytest.mark.parametrize("content", [parallel(stages=2), parallel(ranks=2), parallel(replicas=2)])
def test_the_calls_of_a_keras_export_are_seen_through(content, tmp_path):
    ids, layers = np.arange(12, dtype=np.int32).reshape(4, 3), tf_keras.layers
    with eager_mode():
        dense = [layers.Dense(64, "tanh") for _ in range(4)]
        model = tf_keras.Sequential([layers.Embedding(12, 64), layers.LayerNormalization(), *dense])
        wanted = model(ids)
        tf2.saved_model.save(model, str(tmp_path / "m"))
    session = session_for(tmp_path, content)
    session.add_graph(0, ge.Graph("net", tmp_path / "m"))
    session.shard_graphs()
    assert_close(run(session, 0, [ids]), [wanted])
    report, total = session.report(0), 4 * model.count_params()
    assert report.replicated == ()
    first, second = report.parts
    assert first.cost == pytest.approx(second.cost, rel=0.1)
    assert first.weight_bytes == pytest.approx(total * report.layout.replicas / 2, rel=0.1)


def test_inputs_and_outputs_can_be_anywhere(graph, tmp_path):
    [x], _ = (ends.values() for ends in mlp())
    unused = tf.placeholder(tf.string, [], "unused")
    session = session_for(tmp_path, parallel(stages=2))
    session.add_graph(0, ge.Graph("net", graph, ["hidden", x, unused], ["y", "w1", x, "hidden"]))
    session.shard_graphs_to_file(tmp_path)
    hidden = np.maximum(rows(2) @ W1, 0)
    found = ge.load_sharded(tmp_path).run(0, [hidden, rows(1), b"text"])
    assert_close(found, [expected(rows(2)), W1, rows(1), hidden])
    for names in (["yy"], ["^yy"]):
        with pytest.raises(ge.GeError, match="Did you mean 'y'"):
            ge.Graph("net", graph, None, names)


def test_a_saved_models_tables_go_with_its_parts(tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("zero\none\n")

    def build():
        word = tf.placeholder(tf.string, [None])
        initializer = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        ids = tf.lookup.StaticHashTable(initializer, 2).lookup(word)
        return {"word": word}, {"row": tf.gather(tf.Variable(W1, use_resource=True), ids)}

    session = session_for(tmp_path, parallel(replicas=2, ranks=2))
    session.add_graph(0, ge.Graph("words", export(tmp_path / "m", build)))
    session.shard_graphs_to_file(tmp_path / "parts")
    model = ge.load_sharded(tmp_path / "parts")
    for _ in range(2):
        assert_close(model.run(0, [["one", "ten", "zero"]]), [W1[[1, 2, 0]]])


@pytest.mark.parametrize("is_in_a_file", [False, True])
def test_a_graph_fills_its_own_tables(is_in_a_file, graph, tmp_path):
    words = tmp_path / "words.txt"
    words.write_bytes(b"zero\none\0\n")
    if is_in_a_file:
        initializer = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    else:
        initializer = tf.lookup.KeyValueTensorInitializer([b"zero", b"one\0"], [0, 1])
    word = tf.placeholder(tf.string, [None])
    row = tf.gather(W1, tf.lookup.StaticHashTable(initializer, 2).lookup(word))
    session = session_for(tmp_path, parallel(stages=2))
    session.add_graph(0, ge.Graph("init", graph, [], [tf.tables_initializer()]))
    session.add_graph(1, ge.Graph("words", graph, [word], [row]))
    session.run_graph(0)
    session.shard_graphs()
    for _ in range(2):
        assert_close(run(session, 1, [[b"one\0", b"one", b"zero"]]), [W1[[1, 2, 0]]])


def test_a_second_value_for_a_variable_is_refused(tmp_path):
    session = ge.Session()
    for number in range(2):
        session.add_graph(number, ge.Graph("net", export(tmp_path / str(number))))
    other = export(tmp_path / "other", lambda: mlp(lambda w, name: tf.Variable(-w, name=name)))
    with pytest.raises(ge.GeError, match="'w1', and the session has another"):
        session.add_graph(2, ge.Graph("other", other))
    assert session.graph_ids() == [0, 1]


def test_spmd_gives_a_graph_for_each_part(tmp_path):
    def deep():
        x = tf.placeholder(tf.float32, [None, 16])
        return [x], [tf.tanh(tf.tanh(x @ W1) @ W1.T)]

    session = session_for(tmp_path, parallel(2, 2, virtual=2), modelDeployDevicelist="7, 5,3,1")
    session.add_graph(9, graph_of(deep, "b"))
    session.add_graph(4, counter(True)[0])
    assert session.shard_graphs() == ge.SUCCESS
    new_ids = session.graph_ids()
    assert new_ids == [*session.sharded_ids(9), *session.sharded_ids(4)]
    assert [session.graph_name(i) for i in new_ids] == [
        f"{name}_0_{device}_0_{virtual}_{original}"
        for name, original in (("b", 9), ("net", 4))
        for virtual in range(2)
        for device in (7, 5, 3, 1)
    ]
    session.shard_graphs()
    assert session.graph_ids() == new_ids
    for call in (session.run_graph, lambda i: session.add_graph(i, graph_of(mlp))):
        with pytest.raises(ge.GeError, match=rf"{new_ids[0]} \(b_0_7_0_0_9\), {new_ids[1]}"):
            call(9)
    session.remove_graph(new_ids[1])
    with pytest.raises(ge.GeError, match="b_0_5_0_0_9"):
        session.run_graph(new_ids[0], [rows(1)])


def test_otherwise_each_graph_gives_one(tmp_path):
    session = session_for(tmp_path, parallel(stages=2), spmd=False)
    session.add_graph(3, graph_of(mlp))
    session.shard_graphs()
    [new_id] = session.graph_ids()
    assert (new_id != 3, session.graph_name(new_id)) == (True, "net_3")
    assert_close(session.run_graph(new_id, [rows(2)]), [expected(rows(2))])
    assert used()[:3] == [W1.nbytes, WEIGHT_BYTES - W1.nbytes, 0]


def loop_only():
    x = tf.placeholder(tf.float32, [2, 2])
    return [x], [tf.while_loop(lambda h: h[0, 0] < 9, lambda h: h @ h + 1, [x])]


def fixed_further_on():
    x = tf.placeholder(tf.float32, [None, 16])
    return [x], [tf.reshape(x, [4, 16]) @ W1]


def training():
    inputs, outputs = mlp(tf.Variable)
    return inputs, [tf.train.GradientDescentOptimizer(1).minimize(outputs["y"])]


@pytest.mark.parametrize(
    ("build", "content", "message"),
    [
        (loop_only, parallel(stages=2), "at most 1 pieces.*inside a loop"),
        (training, parallel(ranks=2), "forward graphs.*'w1'"),
        (lambda: mlp(batch=1), parallel(replicas=2), "has 1 rows"),
        (fixed_further_on, parallel(replicas=2), "not work at every size"),
        (mlp, parallel(4, 2, 2), "4 x 2 x 2, and the machine .* has 8 devices"),
        (mlp, b"{", "not valid JSON"),
    ],
)
def test_a_request_that_cannot_be_met_changes_nothing(build, content, message, tmp_path):
    session = session_for(tmp_path, content)
    session.add_graph(0, graph_of(mlp))
    session.add_graph(1, graph_of(build))
    with pytest.raises(ge.GeError, match=message):
        session.shard_graphs_to_file(tmp_path / "parts")
    assert (session.graph_ids(), (tmp_path / "parts").exists()) == ([0, 1], False)


def test_what_cannot_be_split_is_reported(tmp_path, warnings_logged):
    session = session_for(tmp_path, parallel(ranks=2))
    session.add_graph(0, graph_of(loop_only))
    session.shard_graphs()
    assert session.report(0).replicated == ("while/matmul",)
    assert "while/matmul" in warnings_logged[0]


def test_replicas_refuse_inputs_of_unequal_rows(tmp_path):
    def build():
        inputs = [tf.placeholder(tf.float32, [None, 16], name) for name in "ab"]
        return inputs, [x @ W1 for x in inputs]

    session = session_for(tmp_path, parallel(replicas=2))
    session.add_graph(0, graph_of(build))
    session.shard_graphs()
    with pytest.raises(ge.GeError, match="rows must be equal"):
        run(session, 0, [rows(4), rows(3)])
    assert run(session, 0, [rows(0), rows(0)])[1].shape == (0, 32)


@pytest.mark.parametrize(
    ("memory", "wanted"), [("1GiB", "replicas"), ("1100KiB", "no replicas"), ("200KiB", "refusal")]
)
def test_auto_takes_the_cheapest_layout_that_fits(memory, wanted, tmp_path):
    def build():
        hidden = x = tf.placeholder(tf.float32, [256, 16])
        for size in [128, 128, 128, 128, 1024, 128, 1]:
            hidden = hidden @ np.ones((hidden.shape[1], size), np.float32)
        return [x], [hidden]

    runtime.configure(device_count=4, device_memory=memory)
    session = session_for(tmp_path, {"auto_deploy": True})
    session.add_graph(0, graph_of(build))
    if wanted == "refusal":
        with pytest.raises(ge.GeError, match=r"1 stages x 1 replicas x 4 ranks: NPU \d would need"):
            session.shard_graphs()
        return
    session.shard_graphs()
    assert (session.report(0).layout.replicas == 4) == (wanted == "replicas")
    assert run(session, 0, [rows(256)])[0].shape == (256, 1)


def test_an_init_graph_sets_up_a_model_that_fits_no_one_device(graph, tmp_path):
    runtime.configure(device_memory="1MiB")
    ids, logits = shard_transformer.transformer(8, 64, tf.Variable)
    session = session_for(tmp_path, parallel(ranks=4, global_batch_size=1))
    session.add_graph(0, ge.Graph("init", graph, [], [tf.global_variables_initializer()]))
    session.add_graph(1, ge.Graph("net", graph, [ids], [logits]))
    with pytest.raises(ge.GeError, match="out of memory"):
        session.run_graph(0)
    session.shard_graphs()
    run(session, 0)
    assert np.isfinite(run(session, 1, [np.ones((1, 16), int)])[0]).all()


def test_the_precision_mode_is_kept_with_the_parts(tmp_path):
    session = session_for(tmp_path, parallel(stages=2), precision_mode="force_fp16")
    session.add_graph(0, graph_of(mlp))
    session.shard_graphs_to_file(tmp_path)
    [y] = ge.load_sharded(tmp_path).run(0, [rows(4)])
    np.testing.assert_array_equal(y, y.astype(np.float16))
    np.testing.assert_allclose(y, expected(rows(4)), atol=0.1)


def test_functional_loops_and_conds_are_whole_ops(tmp_path):
    def build():
        x, w = tf.placeholder(tf.float32, [None, 16]), tf.Variable(W1, use_resource=True)

        @tf2.function
        def body(h):
            for _ in tf.range(2):
                h = tf.tanh(h @ w) @ W1.T if h[0, 0] > 0 else -h
            return h

        return {"x": x}, {"y": body(x) @ w}

    graph = ge.Graph("net", export(tmp_path / "m", build))
    session = session_for(tmp_path, parallel(2, 2, 2))
    session.add_graph(0, graph)
    wanted = session.run_graph(0, [rows(3)])
    session.shard_graphs()
    assert_close(run(session, 0, [rows(3)]), wanted)


def test_the_example(capsys):
    shard_transformer.main()
    output = capsys.readouterr().out
    assert "On one device: NPU 0 is out of memory" in output
    assert "On four devices" in output
    assert "holds 0 B" not in output
