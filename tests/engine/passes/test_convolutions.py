import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.engine.passes import convolutions
from tests.support import assert_as_stock, device_session, ops_run_by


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


def filter_gradient(x, dy, kernel=(1, 1, 2, 3), stride=1, padding="SAME", layout="NHWC"):
    strides = [1, stride, stride, 1]
    return tf.nn.conv2d_backprop_filter(x, kernel, dy, strides, padding, data_format=layout)


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize("rows", [0, 1, 3])
@pytest.mark.parametrize("special", [0, np.inf, np.nan])
def test_a_pointwise_filters_gradient_is_a_product_with_stocks_values(graph, rows, special):
    x, dy = (tf.placeholder(tf.float32, [None, 4, 5, channels]) for channels in (2, 3))
    gradient = filter_gradient(x, dy)
    feeds = {x: whole_numbers(rows, 4, 5, 2), dy: whole_numbers(rows, 4, 5, 3)}
    feeds[x][:, 0, 0, 1] = special
    expected = assert_as_stock(lambda session: session.run(gradient, feeds))
    first = filter_gradient(*(tf.transpose(t, [0, 3, 1, 2]) for t in (x, dy)), layout="NCHW")
    with device_session() as device:
        np.testing.assert_array_equal(device.run(first, feeds), expected)
        assert not any("Conv" in op for op in ops_run_by(device, [gradient, first], feeds))


def test_batches_that_differ_are_refused_as_by_a_stock_session(graph):
    x, dy = (tf.placeholder(tf.float32, [None, 4, 5, channels]) for channels in (2, 3))
    feeds = {x: whole_numbers(2, 4, 5, 2), dy: whole_numbers(1, 4, 5, 3)}
    gradient = filter_gradient(x, dy)
    with device_session() as device, pytest.raises(tf.errors.InvalidArgumentError):
        device.run(gradient, feeds)


@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((4, 4), {"kernel": (3, 3, 2, 3)}),
        ((2, 2), {"stride": 2}),
        ((6, 4), {"padding": [[0, 0], [1, 1], [0, 0], [0, 0]]}),
        ((None, 4), {}),
    ],
)
def test_other_filters_gradients_stay_convolutions(graph, sizes, settings):
    x, dy = tf.placeholder(tf.float32, [1, 4, 4, 2]), tf.placeholder(tf.float32, [1, *sizes, 3])
    feeds = {x: whole_numbers(1, 4, 4, 2), dy: whole_numbers(1, sizes[0] or 4, sizes[1], 3)}
    gradient = filter_gradient(x, dy, **settings)
    with device_session() as device:
        assert any("Conv" in op for op in ops_run_by(device, gradient, feeds))
