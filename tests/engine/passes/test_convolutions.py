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
