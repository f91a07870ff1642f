"""The kernels that are swapped into a plan, against a stock session."""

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


def test_the_random_stream_is_tensorflows_in_every_plan(each_variant):
    size = tf.placeholder(tf.int32, [1])
    noise = tf.random_uniform(size, seed=5)
    runs = [(noise, 7), (noise + 1, 100_003), (noise, 0), (noise, 130)]
    assert_as_stock(lambda session: [session.run(fetch, {size: [n]}) for fetch, n in runs])
    with device_session() as session:
        assert "_NpuRandomUniform" in ops_run_by(session, noise, {size: [1]})


@pytest.mark.parametrize(
    ("shape", "odd"),
    [((5, 19, 11, 35), 100), ((1, 1, 1, 3), 1), ((2, 3, 3, 4), np.nan), ((2, 3, 3, 4), np.inf)],
)
@pytest.mark.parametrize("mean", [0, 30])  # A lone row at 30 goes to TensorFlow's kernel.
def test_batch_norm_and_its_gradient(each_variant, shape, odd, mean):
    rng = np.random.default_rng(0)
    x, dy = (tf.placeholder(tf.float32, [None] * 4) for _ in range(2))
    gamma, beta = (tf.constant(rng.standard_normal(shape[3], np.float32)) for _ in range(2))
    results = tf.nn.fused_batch_norm(x, gamma, beta)
    fetches = [*results, *tf.gradients(results[0], [x, gamma, beta], dy)]
    feeds = {x: rng.standard_normal(shape) + mean, dy: rng.standard_normal(shape)}
    feeds[x][0, 0, 0, 0] = odd
    with tf.Session() as stock, device_session() as device:
        for ours, theirs in zip(device.run(fetches, feeds), stock.run(fetches, feeds), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-3)
        assert "_NpuFusedBatchNormGradV3" in ops_run_by(device, fetches, feeds)
    for other in ((0, *shape[1:]), (*shape[:3], 9)):
        assert_as_stock(lambda session, other=other: session.run(results, {x: np.ones(other)}))


@pytest.mark.parametrize("huge", [1e19, 1e30, 3e38])
def test_batch_norm_overflows_where_tensorflows_does(each_variant, huge):
    rng = np.random.default_rng(0)
    x, dy = (tf.placeholder(tf.float32, [3, 11, 11, 2]) for _ in range(2))
    gamma, beta = (tf.placeholder(tf.float32, [2]) for _ in range(2))
    results = tf.nn.fused_batch_norm(x, gamma, beta)
    fetches = [*results, *tf.gradients(results[0], [x, gamma, beta], dy)]
    with tf.Session() as stock, device_session() as device:
        for wild in [x, dy, gamma] * 5:
            feeds = {each: rng.standard_normal(each.shape) for each in (x, dy, gamma, beta)}
            feeds[wild].flat[rng.integers(feeds[wild].size, size=4)] = [huge, -huge] * 2
            expected = stock.run(fetches, feeds)
            for ours, theirs in zip(device.run(fetches, feeds), expected, strict=True):
                finite = np.isfinite(theirs)
                scale = np.abs(theirs).max(initial=1, where=finite)
                np.testing.assert_allclose(ours / scale, theirs / scale, 1e-4, 1e-4)


def test_batch_norm_rounds_the_mean_as_tensorflow_does(each_variant):
    x = tf.placeholder(tf.float32, [1, 3, 4, 1])
    _, mean, _ = tf.nn.fused_batch_norm(x, [1.0], [0.0])
    images = np.random.default_rng(0).normal(30, size=(30, *x.shape))
    assert_as_stock(lambda session: [session.run(mean, {x: image}) for image in images])


@pytest.mark.parametrize("shape", [(1, 3, 4, 1), (5, 19, 11, 3)])
@pytest.mark.parametrize("spread", [0, 1e-4])
def test_batch_norm_of_a_large_flat_channel_gives_tensorflows_bits(each_variant, shape, spread):
    rng = np.random.default_rng(0)
    x = tf.placeholder(tf.float32, shape)
    results = tf.nn.fused_batch_norm(x, tf.ones(shape[3]), tf.zeros(shape[3]))
    levels = np.geomspace(2.1, 1e10, 40) * rng.choice([-1, 1], 40)  # From 64 roots of epsilon.
    images = rng.standard_normal((len(levels), *shape))
    for image, level in zip(images, levels, strict=True):
        image[..., -1] = level * (1 + spread * image[..., -1])
    assert_as_stock(lambda session: [session.run(results, {x: image}) for image in images])
