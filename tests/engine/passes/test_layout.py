import numpy as np
import pytest
import tensorflow as tf

from tests.support import device_session

pytestmark = pytest.mark.usefixtures("graph")


def kernel(*shape):
    return tf.constant(np.random.default_rng(1).normal(size=shape), tf.float32)


def per_dimension(layout, height, width, others=1):
    return [{"H": height, "W": width}.get(letter, others) for letter in layout]


def batch_norm(x, layout, training):
    statistics = {} if training else {"mean": kernel(4), "variance": kernel(4) ** 2}
    return tf.nn.fused_batch_norm(
        x, kernel(4), kernel(4), data_format=layout, is_training=training, **statistics
    )[0]


def convolve(x, layout):
    padding = per_dimension(layout, [1, 2], [0, 1], others=[0, 0])
    return tf.nn.conv2d(x, kernel(3, 2, 4, 5), per_dimension(layout, 2, 1), padding, True, layout)


def convolve_in_loop(x, layout, loop):
    def body(i, x):
        return i + 1, tf.nn.conv2d(x, kernel(2, 2, 4, 4), 1, "SAME", data_format=layout)

    return loop(lambda i, x: i < 2, body, (0, x))[1]


OPS_2D = {
    "conv": convolve,
    "conv in a v1 loop": lambda x, f: convolve_in_loop(x, f, tf.while_loop),
    "conv in a function": lambda x, f: tf.function(convolve, autograph=False)(x, f),
    "transposed conv": lambda x, f: tf.nn.conv2d_transpose(
        x, kernel(3, 3, 2, 4), per_dimension(f, 12, 8, 2), per_dimension(f, 2, 1), data_format=f
    ),
    "depthwise": lambda x, f: tf.nn.depthwise_conv2d(
        x, kernel(3, 3, 4, 2), [1] * 4, "SAME", data_format=f
    ),
    "max pool": lambda x, f: tf.nn.max_pool(x, (3, 2), (2, 1), "SAME", f),
    "max pool v2": lambda x, f: tf.raw_ops.MaxPoolV2(
        input=x,
        ksize=per_dimension(f, 3, 2),
        strides=per_dimension(f, 2, 1),
        padding="SAME",
        data_format=f,
    ),
    "average pool": lambda x, f: tf.nn.avg_pool(x, (3, 2), (2, 1), "VALID", f),
    "bias": lambda x, f: tf.nn.bias_add(x, kernel(4), f),
    "batch norm": lambda x, f: batch_norm(x, f, True),
    "frozen batch norm": lambda x, f: batch_norm(x, f, False),
    "depth to space": lambda x, f: tf.depth_to_space(x, 2, data_format=f),
    "space to depth": lambda x, f: tf.space_to_depth(x, 2, data_format=f),
}
OPS_3D = {
    "conv 3d": lambda x, f: tf.nn.conv3d(
        x, kernel(2, 3, 2, 4, 3), per_dimension(f, 2, 1), "SAME", f
    ),
    "max pool 3d": lambda x, f: tf.nn.max_pool3d(x, (1, 3, 2), (1, 2, 1), "SAME", f),
    "average pool 3d": lambda x, f: tf.nn.avg_pool3d(x, (1, 3, 2), (1, 2, 1), "SAME", f),
}


@pytest.mark.parametrize("name", [*OPS_2D, *OPS_3D])
def test_channels_first_equals_channels_last_with_gradients(name, graph):
    op = (OPS_2D | OPS_3D)[name]
    space = "HW" if name in OPS_2D else "DHW"
    shape = (2, 6, 8, 4) if name in OPS_2D else (2, 3, 6, 8, 4)
    rank = len(shape)
    x = kernel(*shape)

    def run_with_gradients(session, build):
        known = len(graph.get_operations())
        y = build()
        constants = [o.outputs[0] for o in graph.get_operations()[known:] if o.type == "Const"]
        weights = [c for c in constants if c.dtype == tf.float32 and graph.is_fetchable(c)]
        grads = tf.gradients(tf.sin(y), [x, *weights])
        with session:
            return session.run([y, *(grad for grad in grads if grad is not None)])

    def channels_first():
        moved = tf.transpose(x, [0, rank - 1, *range(1, rank - 1)])
        return tf.transpose(op(moved, f"NC{space}"), [0, *range(2, rank), 1])

    wanted = run_with_gradients(tf.Session(), lambda: op(x, f"N{space}C"))
    found = run_with_gradients(device_session(), channels_first)
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_the_input_of_a_channels_first_op_can_be_fed():
    image = tf.placeholder(tf.float32, [1, 2, 2, 2]) * 2
    pooled = tf.nn.max_pool(image, 2, 2, "VALID", "NCHW")
    with device_session() as session:
        result = session.run(pooled, {image: np.arange(8).reshape(1, 2, 2, 2)})
    assert result.ravel().tolist() == [3, 7]
