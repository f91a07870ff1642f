import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.passes import convolutions
from tests.support import device_session, ops_run_by


@pytest.mark.parametrize("mode", [{}, {"precision_mode": "force_fp16"}])
def test_the_parts_sum_to_the_whole(graph, monkeypatch, mode):
    x, kernel = tf.placeholder(tf.float32, [5, 4, 4, 2]), tf.Variable(tf.ones([3, 3, 2, 3]))
    (gradient,) = tf.gradients(tf.nn.conv2d(x, kernel, 1, "SAME"), kernel)
    feeds = {x: np.random.default_rng(0).integers(-3, 4, (5, 4, 4, 2))}
    monkeypatch.setattr(convolutions, "MOST_ELEMENTS", 100)
    with tf.Session() as stock, device_session(**mode) as device:
        stock.run(kernel.initializer), device.run(kernel.initializer)
        np.testing.assert_array_equal(device.run(gradient, feeds), stock.run(gradient, feeds))
        assert "SplitV" in ops_run_by(device, gradient, feeds)


def test_a_padded_depthwise_convolution_takes_a_bias(graph):
    x, padding = tf.placeholder(tf.float32, [1, 2, 2, 8]), [[0, 0], [1, 1], [1, 1], [0, 0]]
    sums = tf.nn.depthwise_conv2d(x, tf.ones([3, 3, 8, 1]), [1] * 4, padding)
    with device_session() as device:
        y = device.run(tf.nn.bias_add(sums, tf.ones(8)) * 2, {x: np.ones((1, 2, 2, 8))})
    np.testing.assert_array_equal(y, np.full((1, 2, 2, 8), 10))
