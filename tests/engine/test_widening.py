"""A script's own float16 ops, which the engine computes in float32."""

import numpy as np
import pytest
import tensorflow as tf

from tests.models import device_session

pytestmark = pytest.mark.usefixtures("graph")
VALUES = np.random.default_rng(0).normal(size=(2, 4, 4, 3)).astype(np.float16)


def test_elementwise_and_moving_ops_give_stock_bits():
    x = tf.placeholder(tf.float16, VALUES.shape)
    left, right = tf.split(tf.nn.relu(x * 300 + 0.1) * 200, 2)
    y = tf.cond(tf.size(left) > 1, lambda: tf.transpose(left - right / (left + 1)), lambda: left)
    fetches = [y, tf.cast(right, tf.float32), tf.shape(right), right > 1]
    expected = tf.Session().run(fetches, {x: VALUES})
    assert np.isinf(expected[1]).any()
    for ours, stock in zip(device_session().run(fetches, {x: VALUES}), expected, strict=True):
        assert ours.dtype == stock.dtype
        np.testing.assert_array_equal(ours, stock)


def test_convolution_and_batch_norm_agree_with_stock_forward_and_backward():
    x = tf.placeholder(tf.float16, VALUES.shape)
    maps = tf.nn.conv2d(x, VALUES[:, :2, :3], 1, "SAME")
    y = tf.nn.fused_batch_norm(maps, tf.ones(3), tf.zeros(3))
    fetches = [*y, *tf.gradients(tf.tanh(y[0]), x)]
    expected = tf.Session().run(fetches, {x: VALUES})
    for ours, stock in zip(device_session().run(fetches, {x: VALUES}), expected, strict=True):
        np.testing.assert_allclose(ours, stock, rtol=0.02, atol=0.01)


def test_sums_are_taken_in_float32():
    x = tf.placeholder(tf.float16, [1, None])
    product = tf.matmul(x, x, transpose_b=True)
    assert device_session().run(product, {x: np.ones((1, 8192))}) == 8192


def test_a_tensor_inside_the_model_can_be_fed():
    hidden = tf.cast(tf.placeholder(tf.float32), tf.float16) * 2
    assert device_session().run(hidden + 1, {hidden: 5}) == 6
