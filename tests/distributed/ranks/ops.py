"""Run on 3 ranks: each collective, in a session, against NumPy."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from npu_bridge.npu_init import (
    FixedLossScaleManager,
    NPULossScaleOptimizer,
    create_group,
    get_rank_id,
    hccl_ops,
    npu_allreduce,
    npu_config_proto,
    tf,
)

RANK, SIZE = get_rank_id(), 3
session = tf.Session()
ALL = np.random.default_rng(0).integers(-4, 5, (SIZE, 6, 2))
REDUCTIONS = {"sum": np.sum, "max": np.max, "min": np.min, "prod": np.prod}


def same(tensor, expected):
    np.testing.assert_array_equal(session.run(tensor).astype(float), expected)


def reductions():
    types = (tf.int8, tf.int16, tf.int32, tf.int64, tf.float16, tf.bfloat16, tf.float32)
    cases = [(dtype, name) for dtype in types for name in REDUCTIONS]
    results = [hccl_ops.allreduce(tf.cast(ALL[RANK], dtype), name) for dtype, name in cases]
    # Independent collectives, fetched in an order that differs from rank to rank.
    values = session.run(dict(list(enumerate(results))[:: -1 if RANK else 1]))
    for index, (dtype, name) in enumerate(cases):
        assert values[index].dtype == dtype.as_numpy_dtype
        np.testing.assert_array_equal(values[index].astype(float), REDUCTIONS[name](ALL, 0))


def other_collectives():
    mine = tf.constant(ALL[RANK], tf.float32)
    gathered = hccl_ops.allgather(mine, SIZE)
    assert gathered.shape == [18, 2]
    same(gathered, ALL.reshape(18, 2))
    same(hccl_ops.allgather(RANK, SIZE), [0, 1, 2])
    same(hccl_ops.reduce(mine, "max", 1), ALL.max(0) if RANK == 1 else ALL[RANK])
    same(hccl_ops.reduce_scatter(mine, "sum", SIZE), ALL.sum(0)[2 * RANK : 2 * RANK + 2])
    same(tf.gradients(hccl_ops.allreduce(mine, "sum") * (RANK + 1), mine)[0], np.full((6, 2), 6))
    same(npu_allreduce([mine * 3, None])[0], ALL.sum(0))

    counts = np.array([[1, 0, 2], [2, 2, 1], [0, 3, 1]])
    data = np.repeat(10 * RANK + np.arange(SIZE), counts[RANK])
    expected = np.repeat(10 * np.arange(SIZE) + RANK, counts[:, RANK])
    same(hccl_ops.all_to_all_v_c(data, counts, RANK), expected)


def broadcast_overwrites_variables():
    variables = [tf.Variable(float(RANK)), tf.Variable([RANK == 2], use_resource=True)]
    session.run(tf.variables_initializer(variables))
    session.run(hccl_ops.broadcast(variables, 2)[0])
    assert session.run(variables) == [2, True]


def a_ring_that_sends_first():
    sends = [
        hccl_ops.send(np.full(10**6, RANK + tag, np.int32), tag, (RANK + 1) % SIZE)
        for tag in (0, 7)
    ]
    received = [hccl_ops.receive([10**6], tf.int32, tag, (RANK - 1) % SIZE) for tag in (7, 0)]
    values, _ = session.run([received, sends])
    assert [set(value) for value in values] == [{(RANK - 1) % SIZE + tag} for tag in (7, 0)]


def groups_and_control_flow():
    create_group("ends", 2, [2, 0])
    if RANK != 1:
        same(hccl_ops.allgather([RANK], 2, "ends"), [2, 0])

    same(tf.while_loop(lambda x: x < 20, summed, [1.0]), 27)
    same(
        tf.cond(tf.placeholder_with_default(True, []), lambda: summed(1.0), lambda: summed(2.0)), 3
    )
    same(tf.function(summed, autograph=False)(tf.constant(2.0)), 6)


def summed(x):
    return hccl_ops.allreduce(x, "sum")


def late(x, seconds):
    """A rank's executor then comes to its collectives in another order than the others'."""
    return tf.reshape(
        tf.py_func(lambda x, s: time.sleep(float(s)) or x, [x, seconds], x.dtype), x.shape
    )


def iterations_and_enclosures_keep_their_order():
    """Each of these collectives could take another's place."""

    def both(x):
        return summed(late(x, 0.03 * (RANK == 0))) + 100 * summed(late(x + 1, 0.03 * (RANK == 1)))

    def rows(x):
        delays = np.roll(np.float32([0.05, 0, 0]), RANK)
        elements = (x + tf.range(3.0), delays)
        return tf.tensordot(
            tf.map_fn(lambda e: summed(late(*e)), elements, tf.float32), [1.0, 10, 100], 1
        )

    for is_v2 in (False, True):
        (tf.enable_control_flow_v2 if is_v2 else tf.disable_control_flow_v2)()
        config = tf.ConfigProto(inter_op_parallelism_threads=4, use_per_session_threads=True)
        with tf.Graph().as_default(), tf.Session(config=config) as own:
            is_taken = tf.placeholder_with_default(True, [])
            function = tf.function(both, autograph=False)
            ways = [
                function,
                function,
                lambda x, p=is_taken: tf.cond(p, lambda: both(x), lambda: summed(x)),
                lambda x, p=is_taken: tf.cond(~p, lambda: summed(x), lambda: both(x)),
                lambda x: tf.while_loop(lambda n, _: n < 2, lambda n, _: (n + 1, both(x)), (0, x))[
                    1
                ],
                both,
            ]
            starts = [late(tf.constant(1.0 * i), 0.03 * ((i + RANK) % 3)) for i in range(len(ways))]
            results = [way(start) for way, start in zip(ways, starts, strict=True)]
            expected = [3 * i + 300 * (i + 1) for i in range(len(ways))]
            assert own.run([*results, rows(starts[0])]) == [*expected, 630]
    tf.disable_control_flow_v2()


def different_ops_of_one_shape_are_never_summed():
    is_taken, function = tf.placeholder_with_default(True, []), tf.function(summed, autograph=False)
    ways = [
        summed,
        function,
        lambda x: tf.cond(is_taken, lambda: summed(x), lambda: x),
        lambda x: tf.while_loop(lambda y: y < 2, summed, [x]),
    ]
    for way in ways:
        pair = [way(tf.constant(1.0)) for _ in range(2)]
        with pytest.raises(RuntimeError, match="The ranks disagree"):
            session.run(pair[RANK == 0])
    with tf.name_scope(f"tower_{RANK}"):
        same(summed(1.0), 3)


def one_decision_on_an_overflow():
    weight, step = tf.Variable(1.0), tf.train.get_or_create_global_step()
    inner = tf.train.GradientDescentOptimizer(1.0)
    optimizer = NPULossScaleOptimizer(inner, FixedLossScaleManager(2), is_distributed=True)
    slope = tf.placeholder(tf.float32, [])
    train = optimizer.minimize(weight * slope, step, [weight])
    session.run([weight.initializer, step.initializer])
    for value in (np.inf if RANK == 1 else 1, 1):
        session.run(train, {slope: value})
    assert session.run([weight, step]) == [0, 1]


def a_host_session_refuses():
    config = npu_config_proto()
    config.graph_options.rewrite_options.custom_optimizers[0].parameter_map[
        "use_off_line"
    ].b = False
    with (
        tf.Graph().as_default(),
        pytest.raises(tf.errors.InvalidArgumentError, match="NpuOptimizer"),
    ):
        tf.Session(config=config).run(hccl_ops.allreduce(1.0, "sum"))


def a_constant_is_not_folded_through_a_collective():
    same(tf.size(tf.zeros(hccl_ops.allreduce(tf.constant([RANK + 1]), "sum"))), 6)


def ctrl_c_ends_a_wait():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if RANK == 0:
        threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            session.run(hccl_ops.allreduce(1.0, "sum"))
        open("interrupted", "w").close()
    while not os.path.exists("interrupted"):
        time.sleep(0.1)


reductions()
other_collectives()
broadcast_overwrites_variables()
a_ring_that_sends_first()
groups_and_control_flow()
iterations_and_enclosures_keep_their_order()
different_ops_of_one_shape_are_never_summed()
one_decision_on_an_overflow()
a_host_session_refuses()
a_constant_is_not_folded_through_a_collective()
ctrl_c_ends_a_wait()
print("all well")
