"""Our products and convolutions against a stock session. Sums of small integers are exact."""

import random

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.compat.tf1.internals import uses_onednn
from npu_bridge.ops import native
from tests.support import assert_as_stock, device_session, ops_run_by

pytestmark = [
    pytest.mark.usefixtures("graph", "each_variant"),
    pytest.mark.parametrize("each_variant", native.variants()[1:], indirect=True),
]
SIZES = [1, 2, 5, 7, 16, 33, 64, 70, 130, 257, 530]


def integers(shape, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


def assert_equal_to_stock(fetches, all_feeds, kernels):
    with tf.Session() as stock, device_session() as device:
        for feeds in all_feeds:
            for ours, theirs in zip(
                device.run(fetches, feeds), stock.run(fetches, feeds), strict=True
            ):
                np.testing.assert_array_equal(ours, theirs, str([v.shape for v in feeds.values()]))
        assert kernels <= set(ops_run_by(device, fetches, feeds))


@pytest.mark.parametrize("turns_a", [False, True])
@pytest.mark.parametrize("turns_b", [False, True])
def test_matrix_products(turns_a, turns_b):
    choose = random.Random(2 * turns_a + turns_b)
    a, b, bias = (tf.placeholder(tf.float32, [None] * rank) for rank in (2, 2, 1))
    fetches = [
        tf.matmul(a, b, turns_a, turns_b),
        tf.nn.relu(tf.nn.bias_add(tf.matmul(a, -b, turns_a, turns_b), bias)),
        tf.matmul(tf.stack([a, -a])[:, None], tf.stack([b, b + 1, b * 2]), turns_a, turns_b),
    ]
    sizes = [[choose.choice(SIZES) for _ in range(3)] for _ in range(25)] + [(20, 5000, 70)]
    feeds = [
        {
            a: integers((k, m) if turns_a else (m, k), 1),
            b: integers((n, k) if turns_b else (k, n), 2),
            bias: integers(n),
        }
        for m, k, n in sizes
    ]
    assert_equal_to_stock(fetches, feeds, {"_NpuMatMul", "_NpuBatchMatMulV2"})


def test_a_tiny_product_has_tensorflows_bits():
    rng = np.random.default_rng(0)
    a, b = (tf.placeholder(tf.float32, [None, None]) for _ in range(2))
    feeds = [
        {a: rng.normal(size=(m, k)), b: rng.normal(size=(k, n))}
        for m, k, n in rng.integers(1, 17, (40, 3))
    ]
    assert_equal_to_stock([tf.matmul(a, b)], feeds, set())


def convolution(strides=1, padding="SAME", dilations=1):
    x, kernel = (tf.placeholder(tf.float32, [None] * 4) for _ in range(2))
    y = tf.nn.conv2d(x, kernel, strides, padding, dilations=dilations)
    return x, kernel, [y, *tf.gradients(y, [x, kernel], tf.floormod(y, 3) - 1)]


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("strides", "dilations"), [(1, 1), (2, 1), ([3, 2], 1), (1, [2, 1])])
def test_convolutions_and_their_gradients(padding, strides, dilations):
    choose = random.Random(f"{padding}{strides}{dilations}")
    x, kernel, fetches = convolution(strides, padding, dilations)
    feeds = [{x: integers((3, 30, 31, 5)), kernel: integers((3, 3, 5, 20))}]
    for seed in range(12):
        high, wide = (choose.choice([1, 2, 3, 5]) for _ in range(2))
        channels, filters = (choose.choice(SIZES[:9]) for _ in range(2))
        image = [2 * size - 1 + choose.randrange(6) for size in (high, wide)]
        feeds.append(
            {
                x: integers((choose.randint(1, 3), *image, channels), seed),
                kernel: integers((high, wide, channels, filters), seed),
            }
        )
    kernels = {"_NpuConv2D", "_NpuConv2DBackpropFilter", "_NpuConv2DBackpropInput"}
    if dilations != 1 and not uses_onednn():  # TensorFlow then refuses these gradients.
        for gradient in fetches[1:]:
            assert_as_stock(lambda session, gradient=gradient: session.run(gradient, feeds[0]))
        fetches, kernels = fetches[:1], {"_NpuConv2D"}
    assert_equal_to_stock(fetches, feeds, kernels)


def test_a_tiny_convolution_has_tensorflows_bits():
    rng = np.random.default_rng(0)
    x, kernel, fetches = convolution()
    feeds = [
        {x: rng.normal(size=(1, 3, 4, channels)), kernel: rng.normal(size=(2, 2, channels, 3))}
        for channels in (1, 2, 4)
    ]
    assert_equal_to_stock(fetches, feeds, set())


@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_an_inf_beside_the_padding_spreads_as_in_tensorflow(odd):
    x, kernel, fetches = convolution()
    biased = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(-x, kernel, 1, "SAME"), integers(4)))
    feeds = {x: integers((1, 4, 4, 2)) + 4, kernel: integers((3, 3, 2, 4))}
    feeds[kernel][0, 0, 0, 0] = odd
    assert_as_stock(lambda session: session.run([*fetches, biased], feeds))


def cancelling(shape, rng):
    """Ones, but for four huge numbers. Whether their sum overflows depends on its order."""
    values = np.ones(shape, np.float32)
    values.flat[rng.choice(values.size, 4, replace=False)] = [3e38, 3e38, -3e38, -3e38]
    return values


@pytest.mark.parametrize("turns_a", [False, True])
@pytest.mark.parametrize("turns_b", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(2, 130), (33, 19)])
def test_a_product_overflows_where_tensorflows_does(turns_a, turns_b, rows, columns):
    rng = np.random.default_rng(0)
    a, b = (tf.placeholder(tf.float32, [None, None]) for _ in range(2))
    fetches = [tf.matmul(a, b, turns_a, turns_b), tf.matmul(a[None], b[None], turns_a, turns_b)]
    feeds = []
    for trial in range(40):
        x, y = np.ones((rows, 601), np.float32), np.ones((columns, 601), np.float32)
        (x, y)[trial % 2][-(trial // 2 % 2)] = cancelling(601, rng)
        feeds.append({a: x.T if turns_a else x, b: y if turns_b else y.T})
    assert_equal_to_stock(fetches, feeds, {"_NpuMatMul", "_NpuBatchMatMulV2"})


def test_a_convolution_overflows_where_tensorflows_does():
    rng = np.random.default_rng(0)
    x, kernel, dy = (tf.placeholder(tf.float32, [None] * 4) for _ in range(3))
    y = tf.nn.conv2d(x, kernel, 1, "SAME")
    fetches = [y, *tf.gradients(y, [x, kernel], dy)]
    ones = {x: np.ones((1, 2, 2, 40)), kernel: np.ones((3, 3, 40, 40)), dy: np.ones((1, 2, 2, 40))}
    feeds = [ones | {wild: cancelling(ones[wild].shape, rng)} for wild in [x, kernel, dy] * 20]
    assert_equal_to_stock(fetches, feeds, {"_NpuConv2D"})


@pytest.mark.parametrize(
    ("image", "taps"),
    [
        ((0, 4, 4, 2), (3, 3, 2, 4)),
        ((1, 4, 4, 3), (3, 3, 2, 4)),
        ((1, 4, 4, 4), (3, 3, 2, 4)),
        ((1, 1, 1, 2), (3, 3, 2, 4)),
    ],
)
def test_odd_shapes_give_tensorflows_result_or_error(image, taps):
    x, kernel, fetches = convolution(padding="VALID")
    product = tf.matmul(x[:, 0, 0], kernel[0, 0])
    feeds = {x: integers(image), kernel: integers(taps)}
    for fetch in (fetches[0], product):
        assert_as_stock(lambda session, fetch=fetch: session.run(fetch, feeds))
