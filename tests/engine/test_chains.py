"""Fused chains of elementwise ops, against a stock session."""

import random

import numpy as np
import pytest
import tensorflow as tf

from tests.support import assert_as_stock, device_session, ops_run_by

pytestmark = pytest.mark.usefixtures("graph")
ODD = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, 3e38])
SHAPES = [(3, 70, 173), (3, 1, 173), (70, 1), (173,), (), (1, 70, 173)]


def same_shape(op):
    return lambda a, b: op(a * b, a - b)


OPS = [
    *(tf.add, tf.subtract, tf.multiply, tf.realdiv, tf.squared_difference),
    same_shape(lambda a, b: tf.add_n([a, b])),
    same_shape(lambda a, b: tf.raw_ops.ReluGrad(gradients=a, features=b)),
    same_shape(lambda a, b: tf.raw_ops.TanhGrad(y=a, dy=b)),
    *(lambda a, _, op=op: op(a) for op in (tf.negative, tf.nn.relu, tf.sqrt, tf.square, tf.floor)),
]


@pytest.mark.parametrize("seed", range(8))
def test_a_chain_gives_tensorflows_bits(each_variant, seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    feeds = {}
    for shape in SHAPES:
        values = rng.standard_normal(shape, np.float32)
        is_odd = rng.random(shape) < 0.02
        feeds[tf.placeholder(tf.float32)] = np.where(is_odd, rng.choice(ODD, shape), values)
    tensors = [x * 3 for x in feeds]
    tensors.append(tf.nn.bias_add(tensors[0], tensors[3]))
    for _ in range(70):
        tensors.append(choose.choice(OPS)(choose.choice(tensors[-9:]), choose.choice(tensors)))
    fetches = choose.sample(tensors, 12)
    assert_as_stock(lambda session: session.run(fetches, feeds))
    with device_session() as session:
        assert "_NpuChain" in ops_run_by(session, fetches, feeds)


def test_an_error_in_a_chain_names_its_own_op():
    a, b = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    y = tf.add(a * a, b, "culprit") * b
    with device_session() as session, pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(y, {a: [1, 2], b: [1, 2, 3]})
    assert caught.value.op.name == "culprit"


def test_a_chain_joins_nothing_across_a_branch_or_a_wait():
    x, is_taken = tf.placeholder(tf.float32), tf.placeholder(tf.bool, [])
    queue, early = tf.FIFOQueue(1, tf.float32), tf.abs(tf.abs(x) + 1) * 2
    late = early * queue.dequeue()
    fetches = [early, late, queue.enqueue(early), tf.cond(is_taken, lambda: early * x, lambda: x)]
    values = assert_as_stock(lambda session: session.run(fetches, {x: 1, is_taken: False}))
    assert values == [4, 16, None, 1]
