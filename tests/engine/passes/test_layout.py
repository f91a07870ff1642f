import numpy as np
import pytest
import tensorflow as tf
from onnx import helper

from npu_bridge.models.onnx import importer, source
from tests.models.onnx.oracle import model_of, on_onnx_runtime
from tests.support import device_config, device_session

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


def transposes_run_by(session, fetches, feeds=None):
    metadata = tf.RunMetadata()
    session.run(fetches, feeds, tf.RunOptions(output_partition_graphs=True), metadata)
    nodes = (node for part in metadata.partition_graphs for node in part.node)
    return sum(node.op.endswith("Transpose") for node in nodes)


def pooled(x):
    """Give the values of `x`, from an op that runs between transposes."""
    return tf.nn.avg_pool(x, [1, 1, 1, 1], [1, 1, 1, 1], "VALID", "NCHW")


NEIGHBOURS = {
    "bias": lambda x: tf.nn.bias_add(x, kernel(4), "NCHW"),
    "bias along the width": lambda x: tf.nn.bias_add(x, kernel(4), "NHWC"),
    "batch norm": lambda x: batch_norm(x, "NCHW", True),
    "frozen batch norm": lambda x: batch_norm(x, "NCHW", False),
    "batch norm along the width": lambda x: batch_norm(x, "NHWC", True),
    "activations": lambda x: tf.add_n([tf.nn.relu(x), tf.nn.leaky_relu(x), tf.tanh(x)]),
    "residual sum": lambda x: x + tf.sigmoid(x),
    "scalar": lambda x: 2 - x,
    "vector": lambda x: x * kernel(4),
    "matrix": lambda x: kernel(4, 1) - x,
    "channels": lambda x: x * kernel(4, 1, 1),
    "image": lambda x: tf.maximum(kernel(1, 4, 1, 4), x),
    "higher rank": lambda x: tf.reduce_sum(x * kernel(3, 1, 4, 1, 1), 0),
    "unknown rank": lambda x: x * tf.placeholder_with_default(kernel(4, 1), None),
    "gate": lambda x: x * tf.sigmoid(tf.reduce_mean(x, [2, -1], keepdims=True)),
    "concat": lambda x: tf.concat([x, tf.concat([x * 2, tf.nn.elu(x)], -3)], 1),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, 0], [0, 2], [3, 1]]),
    "slice": lambda x: tf.slice(x, [0, 1, 0, 2], [-1, 2, 3, -1]),
    "cast": lambda x: tf.cast(tf.cast(x, tf.float64) / 3, tf.float32),
    "cond": lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: pooled(x) + x, lambda: -pooled(x)),
    "loop": lambda x: tf.while_loop(
        lambda i, y: i < 2, lambda i, y: (i + 1, tf.tanh(pooled(y)) + x), (0, x)
    )[1],
}


@pytest.mark.parametrize("rows", [4, None])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_a_neighbour_gives_stock_values_and_gradients(name, rows, graph):
    x = tf.placeholder(tf.float32, [rows, 4, 4, 4])
    feeds = {x: np.random.default_rng(0).normal(size=(4, 4, 4, 4))}

    def run(session, around):
        known = len(graph.get_operations())
        y = around(NEIGHBOURS[name](around(x)))
        constants = [o.outputs[0] for o in graph.get_operations()[known:] if o.type == "Const"]
        weights = [c for c in constants if c.dtype == tf.float32 and graph.is_fetchable(c)]
        grads = tf.gradients(tf.sin(y), [x, *weights], gate_gradients=True)
        with session:
            return session.run([y, *(grad for grad in grads if grad is not None)], feeds)

    wanted = run(tf.Session(), tf.identity)
    for ours, theirs in zip(run(device_session(), pooled), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def training_step(rows, dtype):
    x = tf.placeholder(tf.float32, [rows, 3, 8, 8])

    def convolve(x):
        return tf.layers.conv2d(x, 4, 3, 1, "same", "channels_first")

    y = tf.nn.relu(convolve(tf.cast(x, dtype)))
    y = tf.nn.relu(y + tf.layers.batch_normalization(convolve(y), 1, training=True))
    y = tf.pad(tf.concat([y, convolve(y)], 1), [[0, 0], [0, 0], [1, 1], [1, 1]])
    y = tf.layers.max_pooling2d(convolve(y), 2, 2, data_format="channels_first")
    loss = tf.reduce_sum(tf.cast(tf.layers.flatten(y), tf.float32) ** 2)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.GradientDescentOptimizer(1e-4).minimize(loss)
    return loss, step, {x: np.random.default_rng(0).normal(size=(2, 3, 8, 8))}


@pytest.mark.parametrize(
    ("rows", "dtype", "options"),
    [
        (2, tf.float32, {}),
        (None, tf.float32, {}),
        (2, tf.float16, {}),
        (None, tf.float32, {"precision_mode": "allow_mix_precision"}),
    ],
)
def test_a_step_transposes_only_at_the_ends_and_trains_the_same(rows, dtype, options):
    tf.set_random_seed(0)
    loss, step, feeds = training_step(rows, dtype)
    unoptimized = device_config(**options)
    unoptimized.graph_options.rewrite_options.arithmetic_optimization = "OFF"
    losses, counts = [], []
    for config in (device_config(**options), unoptimized):
        with tf.Session(config=config) as session:
            session.run(tf.global_variables_initializer())
            counts.append(transposes_run_by(session, step, feeds))
            losses.append(session.run(loss, feeds))
    assert counts[0] == 3 < counts[1]  # The images, the features and their gradient.
    np.testing.assert_allclose(*losses, rtol=2e-3)


def test_each_tensor_between_neighbours_can_be_fed_and_fetched():
    moved = tf.transpose(tf.sin(tf.random.uniform([2, 3, 5, 4], seed=0)), [0, 3, 1, 2])
    first = pooled(moved)
    normal, mean, _ = tf.nn.fused_batch_norm(first, kernel(4), kernel(4), data_format="NCHW")
    active = tf.nn.relu(normal)
    last = pooled(active + first)
    value = np.random.default_rng(0).normal(size=(2, 4, 3, 5))
    with device_session() as session:
        for fed in (moved, first, normal, active):
            found = session.run([last, first, active, mean], {fed: value})
            np.testing.assert_allclose(found[0], found[1] + found[2], atol=1e-6)
            np.testing.assert_allclose(found[3], found[1].mean((0, 2, 3)), atol=1e-6)
            assert (fed is moved or fed is first) == np.allclose(found[1], value)
            assert (fed is normal) == np.allclose(found[2], value.clip(0))


@pytest.mark.parametrize(
    ("build", "value"),
    [
        (lambda x, fed: x + fed(tf.float32, [None] * 3), np.ones((5, 4, 3))),
        (lambda x, fed: tf.nn.bias_add(x, fed(tf.float32, [None]), "NCHW"), np.ones(5)),
        (lambda x, fed: tf.concat([x, x], fed(tf.int32, [])), 4),
        (lambda x, fed: tf.reduce_sum(x, fed(tf.int64, []), keepdims=True), -5),
        (lambda x, fed: tf.pad(x, fed(tf.int32, [None, 2])), np.ones((2, 2))),
    ],
)
def test_a_neighbour_raises_under_its_own_name(build, value, graph):
    y = build(pooled(kernel(2, 4, 3, 5)), tf.placeholder)
    (fed,) = (op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder")
    with device_session() as session, pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(y, {fed: value})
    assert caught.value.op is y.op


@pytest.mark.parametrize("guarded", ["neighbour", "transpose after", "transpose before"])
def test_control_inputs_outlast_the_transposes(guarded):
    x, holds = tf.placeholder(tf.float32, [2, 2, 2, 2]), tf.placeholder(tf.bool, [])
    check = tf.Assert(holds, ["the check"])

    def under(name):
        return tf.control_dependencies([check] if name == guarded else [])

    with under("transpose before"):
        y = tf.transpose(x * 2, [0, 3, 1, 2])
    y = pooled(x) + y
    with under("neighbour"):
        y = tf.nn.relu(y)
    with under("transpose after"):
        y = tf.transpose(y, [0, 2, 3, 1])
    with device_session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="check"):
        session.run(tf.sin(y), {x: np.ones([2] * 4), holds: False})


@pytest.mark.parametrize("mode", ["force_fp32", "force_fp16"])
def test_an_imported_model_transposes_only_at_the_ends(mode):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.random((2, 4, 6, 6), np.float32)}
    weights = {"w": rng.random((4, 4, 1, 1), np.float32), "b": rng.random(4, np.float32)}
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["first"]),
        helper.make_node("BatchNormalization", ["first", *"bbbb"], ["normal"]),
        helper.make_node("Relu", ["normal"], ["active"]),
        helper.make_node("Conv", ["active", "w"], ["second"]),
        helper.make_node("Add", ["second", "active"], ["sum"]),
        helper.make_node("MaxPool", ["sum"], ["y"], kernel_shape=[2, 2]),
    ]
    for number, node in enumerate(nodes):
        node.name = f"node_{number}"
    model = model_of(nodes, feeds, ["y"], weights)
    (wanted,) = on_onnx_runtime(model, feeds)
    frozen, tensors = importer.import_model(source.unpack(model, None, "It"), {}, ["y"], "It")
    tf.import_graph_def(frozen, name="")
    run = tensors["y"], {tensors["x"]: feeds["x"]}
    with device_session(precision_mode=mode) as session:
        assert transposes_run_by(session, *run) == 2
        np.testing.assert_allclose(session.run(*run), wanted, rtol=5e-3, atol=5e-3)


def test_a_float16_sum_keeps_its_order():
    def total(x):
        return tf.reduce_sum(tf.cast(x, tf.float16), [2, 3], keepdims=True)

    x = tf.placeholder(tf.float32, [1, 16, 64, 64])
    feeds = {x: np.ones(x.shape.as_list())}
    with tf.Session() as stock, device_session() as device:
        np.testing.assert_equal(device.run(total(pooled(x)), feeds), stock.run(total(x), feeds))
