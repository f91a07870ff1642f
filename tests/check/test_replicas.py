"""Ranks must keep their weights equal, and read different data."""

import json
import textwrap

import pytest

from npu_bridge.check.report import replicas

SESSIONS = """
    from npu_bridge.npu_init import NPUDistributedOptimizer, get_rank_id, hccl_ops
    rank = get_rank_id()
    def job(data, seed=0, broadcasts=False, is_resource=False, part=lambda x: x, averaged=2):
        with tf.Graph().as_default():
            tf.set_random_seed(seed)
            x = tf.placeholder(tf.float32, [8, 4])
            with tf.variable_scope("model", use_resource=is_resource):
                loss = loss_of(part(x))
            pairs = sgd.compute_gradients(loss)
            shared = tf.trainable_variables()[:2 * averaged]
            means = shared and NPUDistributedOptimizer(sgd).compute_gradients(loss, shared)
            step = sgd.apply_gradients([*means, *pairs[len(shared):]])
            with session() as sess:
                if broadcasts:
                    sess.run(hccl_ops.broadcast(tf.trainable_variables(), 0))
                for _ in range(3):
                    sess.run(step, {x: data})
"""
FUNCTIONS = """
    import numpy as np, npu_device, tensorflow as tf
    from npu_device import distribute
    rank = npu_device.open().as_default().worker_id
    X = np.random.default_rng(0).normal(size=(16, 4)).astype("float32")
    net = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[4])])
    sgd = tf.keras.optimizers.SGD(0.1)
"""
FIT = "net.compile(%s, 'mse'); net.fit(%s, X[:, :1], 4, shuffle=False, verbose=0)"
WRAPPED = "distribute.npu_distributed_keras_optimizer_wrapper(sgd)"
TAPE = """
distribute.broadcast(net.weights)
forward = tf.function(lambda x: tf.reduce_mean(net(x) ** 2))
for _ in range(3):
    with tf.GradientTape() as tape:
        loss = forward(X + rank)
    sgd.apply_gradients(zip(%s(tape.gradient(loss, net.weights)), net.weights))
    distribute.all_reduce(loss)
"""


@pytest.fixture
def findings_of(bare_command):
    def run(script):
        done = bare_command("--unprotected", "--json", "-n", 2, "--time-limit", 200, script)
        return [(f["kind"], f["message"]) for f in json.loads(done.stdout)["findings"]]

    return run


def assert_found(findings, expected):
    assert [kind for kind, _ in findings] == list(expected), findings
    assert all(expected[kind] in message for kind, message in findings), findings


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("DATA, rank, True, part=lambda x: tf.split(x, 2)[rank]", {}),
        ("DATA, rank", {"ranks-drift": "start from different", "ranks-same-data": "3 training"}),
        pytest.param(
            "DATA + rank, is_resource=True, averaged=1",
            {"ranks-drift": "dense_1/kernel and 1 more"},
            marks=pytest.mark.long,
        ),
        pytest.param("DATA + rank, averaged=0", {"ranks-drift": "Nothing"}, marks=pytest.mark.long),
    ],
)
def test_sessions(findings_of, write_script, call, expected):
    assert_found(findings_of(write_script(f"{SESSIONS}    job({call})")), expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (FIT % ("sgd", "X"), {"ranks-drift": "Nothing averages", "ranks-same-data": "2 ranks"}),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("distribute.broadcast(net.weights)\n" + FIT % (WRAPPED, "X + rank"), {}),
                (TAPE % "distribute.all_reduce", {}),
                (TAPE % "list", {"ranks-drift": "drift apart"}),
            ]
        ),
    ],
)
def test_functions(findings_of, tmp_path, body, expected):
    (tmp_path / "job.py").write_text(textwrap.dedent(FUNCTIONS) + body)
    assert_found(findings_of("job.py"), expected)


def rank(weights, batches, **more):
    return replicas.Replica([{"w": weight} for weight in weights], batches, **more)


@pytest.mark.parametrize(
    ("ranks", "kinds"),
    [
        ([rank([1], [1], trains_alone=True), rank([], [])], ["ranks-drift"]),
        ([rank([1, 2], [1, 2], trains_alone=True), rank([1, 2], [3, 4])], []),
        ([rank([1, 2], [1, 2]), rank([5, 2], [1, 4])], []),
        ([rank([1], [1]), rank([5], [2])], []),
        ([rank([1, 2], [None, None]), rank([1, 2], [None, None])], []),
        ([rank([1, 2], [1, 2], may_differ=True), rank([3, 4], [1, 2])], []),
    ],
    ids=["one ran", "averaged outside", "late broadcast", "one step", "unseen data", "split model"],
)
def test_only_what_the_ranks_show_is_reported(ranks, kinds):
    assert [finding.kind for finding in replicas.faults(ranks)] == kinds
