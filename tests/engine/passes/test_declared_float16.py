import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.estimator.npu import npu_scope
from tests.support import ENCLOSURES, device_session

pytestmark = pytest.mark.usefixtures("graph")

#: Each op, and the shapes of its operands.
PRODUCTS = {
    "matmul": (tf.matmul, (5, 300), (300, 4)),
    "batch": (tf.matmul, (2, 5, 300), (2, 300, 4)),
    "einsum": (lambda x, w: tf.raw_ops.Einsum(inputs=[x, w], equation="ab,cb->ac"), *[(5, 99)] * 2),
    "conv2d": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), (2, 9, 9, 8), (3, 3, 8, 4)),
    "channels first": (
        lambda x, w: tf.nn.conv2d(x, w, 1, "SAME", data_format="NCHW"),
        (2, 8, 9, 9),
        (3, 3, 8, 4),
    ),
    "conv3d": (lambda x, w: tf.nn.conv3d(x, w, [1] * 5, "SAME"), (2, 4, 4, 4, 3), (2, 2, 2, 3, 4)),
    "depthwise": (
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"),
        (2, 9, 9, 3),
        (3, 3, 3, 2),
    ),
}


def exact_in_float32(rng, shape):
    """Whole numbers, whose sums of products are too long for float16 in any order."""
    return np.float16(rng.integers(-40, 41, shape))


def fed(values, feeds):
    x = tf.placeholder(values.dtype, values.shape)
    feeds[x] = values
    return x


def kernel_types(session, fetches, feeds, word):
    """Run, and give the types in which the ops with `word` in their names computed."""
    metadata = tf.RunMetadata()
    session.run(fetches, feeds, tf.RunOptions(output_partition_graphs=True), metadata)
    nodes = (node for part in metadata.partition_graphs for node in part.node)
    return {tf.as_dtype(node.attr["T"].type) for node in nodes if word in node.op}


@pytest.mark.parametrize("mode", [{}, {"precision_mode": "allow_mix_precision"}])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_and_its_gradients_are_rounded_once(name, mode):
    product, *shapes = PRODUCTS[name]
    rng, feeds = np.random.default_rng(0), {}
    x, w = (fed(exact_in_float32(rng, shape), feeds) for shape in shapes)
    y = product(x, w)
    dy = fed(exact_in_float32(rng, y.shape.as_list()), feeds)
    wide = [tf.cast(operand, tf.float32) for operand in (x, w)]
    reference = tf.cast(product(*wide), tf.float16)
    with device_session() as plain, device_session(**mode) as device:
        expected = plain.run([reference, *tf.gradients(reference, [x, w], dy)], feeds)
        actual = device.run([y, *tf.gradients(y, [x, w], dy)], feeds)
    np.testing.assert_equal(actual, expected)
    assert {array.dtype for array in actual} == {np.dtype(np.float16)}


def test_only_a_result_that_is_too_large_overflows():
    feeds = {}
    x = fed(np.float16([[6e4, 6e4, -6e4], [6e4, 6e4, 0], [-6e4, -6e4, 0], [np.nan, 0, 0]]), feeds)
    with device_session() as session:
        y = session.run(tf.matmul(x, tf.ones([3, 1], tf.float16)), feeds)
    np.testing.assert_equal(y.ravel(), np.float16([6e4, np.inf, -np.inf, np.nan]))


@pytest.mark.parametrize("enclosure", ENCLOSURES)
def test_products_are_widened_inside_control_flow_and_functions(enclosure):
    rng, feeds = np.random.default_rng(1), {}
    x, w = exact_in_float32(rng, (1, 4, 4, 300)), exact_in_float32(rng, (1, 1, 300, 300))

    def layer(x):
        image = tf.cast(x, tf.float16)
        # Stock TensorFlow sums this op in float16.
        product = tf.nn.conv2d_transpose(image, w.swapaxes(2, 3), image.shape, 1)
        return tf.cast(product, tf.float32)

    y = ENCLOSURES[enclosure](layer, fed(np.float32(x), feeds))
    with device_session() as session:
        actual = session.run(y, feeds)
        assert kernel_types(session, y, feeds, "Conv2D") <= {tf.float32}
    np.testing.assert_equal(actual, np.float16(np.float32(x) @ np.float32(w[0, 0])))


def test_a_host_scope_keeps_tensorflows_kernels_for_an_op_and_its_gradients():
    feeds = {}
    x = fed(np.ones((3, 3), np.float16), feeds)
    with npu_scope.without_npu_compile_scope():
        on_host = tf.matmul(x, x)
    on_device = tf.matmul(x, x)
    with device_session() as session:
        for y, dtype in ((on_host, tf.float16), (on_device, tf.float32)):
            fetches = [y, tf.gradients(y, x, x)]
            assert kernel_types(session, fetches, feeds, "MatMul") == {dtype}


def test_bad_shapes_raise_at_the_users_op():
    x = tf.placeholder(tf.float16)
    y = tf.matmul(x, x, name="product")
    with device_session() as session, pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(y, {x: np.ones((2, 3))})
    assert caught.value.op is y.op


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32])
@pytest.mark.parametrize(("size", "stride", "padding"), [(2, 2, "VALID"), (3, 2, "SAME")])
def test_a_pooling_gives_its_gradient_to_the_first_of_equal_values(dtype, size, stride, padding):
    rng, feeds = np.random.default_rng(2), {}
    x = fed(np.float16(rng.integers(-2, 2, (2, 9, 9, 17))), feeds)

    def gradient(dtype):
        y = tf.nn.max_pool(tf.cast(x, dtype), size, stride, padding)
        dy = np.random.default_rng(3).integers(-9, 9, y.shape.as_list())
        return tf.gradients(y, x, tf.constant(dy, dtype))[0]

    mode = {} if dtype == tf.float16 else {"precision_mode": "allow_mix_precision"}
    with tf.Session() as stock, device_session(**mode) as device:
        expected = stock.run(gradient(tf.float16), feeds)
        np.testing.assert_equal(device.run(gradient(dtype), feeds), expected)
        # Where TensorFlow has oneDNN, it has chosen that kernel for the stock float32 op.
        usual = kernel_types(stock, gradient(tf.float32), feeds, "NativeMaxPoolGrad")
        assert kernel_types(device, gradient(dtype), feeds, "NativeMaxPoolGrad") == usual
