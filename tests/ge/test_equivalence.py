"""Sharded equals unsharded, with stock TensorFlow as the judge."""

import os

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from examples.shard_transformer import TOKENS, VOCABULARY, transformer
from npu_bridge import ge
from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.ge.random_graphs import RandomGraph
from tests.ge.support import assert_close, graph_of, parallel, run, session_for
from tests.support import mostly_long

MODES = {
    "stages": parallel(stages=4),
    "virtual stages": parallel(stages=2, virtual=3),
    "tensor": parallel(ranks=2),
    "uneven tensor": parallel(ranks=3),
    "data": parallel(replicas=3),
    "all three": parallel(2, 2, 2),
    "auto": parallel(is_auto=True),
}

SEEDS = int(os.environ.get("SHARDING_SEEDS", 3))


@pytest.mark.parametrize("number", mostly_long(range(SEEDS)[::-1], 2))
@pytest.mark.parametrize("mode", MODES)
def test_random_forward_graphs(mode, number, graph, tmp_path):
    seed = number * len(MODES) + list(MODES).index(mode)
    batch = 5 if number % 3 == 2 else None
    model, init = RandomGraph(seed, batch), tf.global_variables_initializer()
    devices = "5,1,2,6" if mode == "auto" else ""
    session = session_for(tmp_path, MODES[mode], spmd=seed % 2, modelDeployDevicelist=devices)
    session.add_graph(0, ge.Graph("init", graph, [], [init]))
    session.add_graph(1, ge.Graph("net", graph, model.inputs, model.outputs))
    session.shard_graphs()
    run(session, 0)
    session.save_graphs_to_pb(tmp_path / "saved")
    with tf.Session() as stock, ge.load_sharded(tmp_path / "saved") as loaded:
        stock.run(init)
        for rows in [batch] if batch else [1, 7]:
            values = model.values(rows)
            wanted = stock.run(model.outputs, dict(zip(model.inputs, values, strict=True)))
            assert_close(run(session, 1, values), wanted)
        assert_close(loaded.run(1, values), wanted)


OPTIMIZERS = [
    lambda: tf.train.MomentumOptimizer(0.1, 0.9),
    lambda: tf.train.AdamOptimizer(0.01, epsilon=1e-2),
    lambda: NPUAdamWOptimizer(0.01, weight_decay=0.1, epsilon=1e-2),
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_training_graphs_in_stages(seed, graph, tmp_path):
    model = RandomGraph(seed, None)
    loss = tf.reduce_mean(tf.square(model.outputs[0] - 0.5))
    train = OPTIMIZERS[seed % 3]().minimize(loss, tf.train.create_global_step())
    init, variables = tf.global_variables_initializer(), tf.global_variables()
    session = session_for(tmp_path, parallel(stages=2))
    for number, ends in enumerate([([], [init]), (model.inputs, [loss, train]), ([], variables)]):
        session.add_graph(number, ge.Graph("net", graph, *ends))
    session.run_graph(0)
    with tf.Session() as stock:
        stock.run(init)
        for step in range(3):
            values = model.values(4)
            wanted, _ = stock.run([loss, train], dict(zip(model.inputs, values, strict=True)))
            assert_close(
                run(session, 1, values) if step else session.run_graph(1, values), [wanted]
            )
            session.shard_graphs()
        assert_close(run(session, 2), stock.run(variables))


def test_an_op_sees_the_write_that_it_waited_for(tmp_path):
    def build():
        x = tf.placeholder(tf.float32, [8, 8])
        count = tf.Variable(0.0, name="count", use_resource=False)
        with tf.control_dependencies([tf.assign(count, tf.reduce_sum(x @ x @ x))]):
            return [x], [x @ x @ x * count]

    session = session_for(tmp_path, parallel(stages=2))
    session.add_graph(0, graph_of(lambda: ([], [tf.Variable(0.0, name="count").initializer])))
    session.add_graph(1, graph_of(build))
    session.run_graph(0)
    session.shard_graphs()
    eye = np.eye(8, dtype=np.float32)
    assert_close(run(session, 1, [eye]), [eye * 8])


def test_a_batch_norms_later_outputs_can_leave_a_part(graph):
    x = tf.placeholder(tf.float32, [1, 1, 1, 1])
    y, *_ = tf.nn.fused_batch_norm(x, [2.0], [0.0], [1.0], [4.0], 0, is_training=False)
    session = ge.Session()
    session.add_graph(0, ge.Graph("net", graph, [x], [y, y.op.outputs[1]]))
    assert [value.item() for value in session.run_graph(0, [[[[[4]]]]])] == pytest.approx(
        [3, 1], 1e-4
    )


def sharded_transformer(tmp_path, content, **sizes):
    with tf.Graph().as_default() as graph, tf.Session() as stock:
        fed, logits = transformer(**sizes)
        ids = np.random.default_rng(0).integers(VOCABULARY, size=(3, TOKENS))
        wanted = stock.run(logits, {fed: ids})
    session = session_for(tmp_path, content)
    session.add_graph(0, ge.Graph("net", graph))
    session.shard_graphs()
    assert_close(run(session, 0, [ids]), [wanted])
    return graph, session


@pytest.mark.parametrize("ranks", [2, 4])
def test_each_rank_holds_its_share_of_a_transformers_matrices(ranks, tmp_path):
    graph, session = sharded_transformer(tmp_path, parallel(ranks=ranks), layers=2, width=64)
    constants = [op.outputs[0].shape for op in graph.get_operations() if op.type == "Const"]
    total = sum(shape.num_elements() for shape in constants if shape.rank == 2)
    session.save_graphs_to_pb(tmp_path)
    held = []
    for path in tmp_path.glob("*.npz"):
        held.append(sum(value.size for value in np.load(path).values() if value.ndim == 2))
        ops = [node.op for node in tf.GraphDef.FromString(graph_file(path).read_bytes()).node]
        # Two for each layer. Only the embedding is gathered, and at the end the logits.
        assert ops.count("AddN") == 4
        assert ops.count("ConcatV2") <= 2
    assert len(held) == ranks
    assert total / ranks <= max(held) <= 1.2 * total / ranks
    assert session.report(0).replicated == ()


def test_an_embedding_of_positions_is_split(tmp_path):
    table = np.arange(512, dtype=np.float32).reshape(64, 8)

    def build():
        x = tf.placeholder(tf.float32, [None, 4, 8])
        return [x], [x + tf.slice(table, [0, 0], [4, 8]) + tf.constant(table)[4:8]]

    session = session_for(tmp_path, parallel(ranks=2))
    session.add_graph(0, graph_of(build))
    session.shard_graphs()
    assert_close(run(session, 0, [np.zeros((1, 4, 8))]), [(table[:4] + table[4:8])[None]])
    assert [part.weight_bytes for part in session.report(0).parts] == [table.nbytes] * 2


def graph_file(weights_path):
    return weights_path.with_name(weights_path.name.replace(".weights.npz", ".pb"))


def test_replicas_divide_a_transformers_work_and_exchange_only_results(tmp_path):
    _, session = sharded_transformer(tmp_path, parallel(replicas=2), layers=1, width=32)
    first, second = session.report(0).parts
    assert second.cost == pytest.approx(first.cost, rel=0.05)
    assert second.sent_bytes == TOKENS * VOCABULARY * 4
    assert second.received_bytes == 4  # The number of rows.


def test_twelve_layers_in_four_stages_are_even(tmp_path):
    _, session = sharded_transformer(tmp_path, parallel(stages=4), layers=12, width=64)
    parts = session.report(0).parts
    costs = [part.cost for part in parts]
    assert max(costs) <= 1.15 * np.mean(costs)
    residual = 4 * TOKENS * 64 * 4
    assert all(residual <= part.sent_bytes <= 2 * residual for part in parts[:-1])


def test_a_training_pipeline_keeps_each_gradient_by_its_layer(graph, tmp_path):
    hidden = x = tf.placeholder(tf.float32, [4, 64])
    for _ in range(8):
        hidden = tf.layers.dense(hidden, 64, tf.tanh)
    train = tf.train.AdamOptimizer().minimize(tf.reduce_sum(hidden))
    session = session_for(tmp_path, parallel(stages=4))
    session.add_graph(0, ge.Graph("train", graph, [x], [train]))
    session.shard_graphs()
    for part in session.report(0).parts:
        assert part.weight_bytes == pytest.approx(2 * 3 * 65 * 64 * 4, rel=0.01)
        assert part.received_bytes < 64 * 64 * 4
