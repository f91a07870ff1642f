"""What is merged by default, and what ONNX Runtime takes, against a stock session."""

import sys
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.models.reading import read_model
from npu_bridge.models.served import ServedModel
from npu_bridge.options import Options


def weights(*shape):
    rng = np.random.default_rng(len(tf.get_default_graph().get_operations()))
    return tf.constant(rng.standard_normal(shape, np.float32))


def normalized(x, is_training=False):
    moments = () if is_training else (weights(3), weights(3) ** 2)
    return tf.nn.fused_batch_norm(x, weights(3), weights(3), *moments, is_training=is_training)[0]


def flattened(x):
    return tf.reshape(x, [tf.shape(x)[0], 7 * 6 * 3])


def after(op, function, *arguments):
    with tf.control_dependencies([op]):
        return function(*arguments)


COVERED = {
    "ordered": lambda x: after(tf.group(weights(3), tf.Assert(True, [1])), tf.nn.relu, x),
    "strided": lambda x: tf.nn.relu(tf.nn.conv2d(x, weights(3, 2, 3, 16), 2, "SAME") + weights(16)),
    "valid": lambda x: tf.nn.bias_add(tf.nn.conv2d(x, weights(3, 3, 3, 4), 3, "VALID"), weights(4)),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, weights(3, 3, 3, 2), [1] * 4, "SAME"),
    "pools": lambda x: tf.nn.avg_pool2d(tf.nn.max_pool2d(x, 3, 2, "SAME"), 2, 1, "SAME"),
    "residual": lambda x: tf.nn.relu6(x - normalized(x) * weights(6, 1)),
    "head": lambda x: tf.nn.softmax(
        tf.matmul(tf.reduce_mean(x, [1, 2]), weights(5, 3), False, True)
    ),
    "flattened": lambda x: tf.nn.relu(flattened(x) @ weights(126, 4)),
}
INDEPENDENT = {
    "tanh": tf.tanh,
    "padded": lambda x: tf.pad(x, [[0, 0], [1, 1], [2, 0], [0, 0]]),
    "mirrored": lambda x: tf.pad(x, [[0, 0], [1, 1], [2, 0], [0, 0]], "REFLECT"),
    "checked": lambda x: after(tf.group(tf.check_numerics(x, "x")), tf.nn.relu, x),
    "failed check of a constant": lambda x: after(tf.group(tf.Assert(False, [1])), tf.nn.relu, x),
    "joined": lambda x: tf.argmax(tf.concat([x, x], 3), -1),
    "looked up": lambda x: tf.gather(weights(3, 4), tf.argmax(x, 3)),
}
MIXING = {
    "padded with rows": lambda x: tf.pad(x, [[0, 1], [0, 0], [0, 0], [0, 0]]),
    "fixed batch": lambda x: tf.reshape(x, [4, 126]),
    "mean of rows": lambda x: x - tf.reduce_mean(x, 0),
    "batch statistics": lambda x: normalized(x, True),
    "products of rows": lambda x: tf.matmul(flattened(x), flattened(x), transpose_b=True),
    "batch size": lambda x: x / tf.cast(tf.shape(x)[0], tf.float32),
    "longer": lambda x: tf.reshape(x, [-1, 3]),
    "broadcast": lambda x: tf.reduce_sum(x, [1, 2, 3]) + tf.reduce_sum(x, [1, 2]),
    "random": lambda x: x + tf.random_normal([3]),
}


@pytest.fixture
def served(graph, tmp_path, request):
    def load(build):
        x = tf.placeholder(tf.float32, [None, 7, 6, 3], "x")
        y = tf.identity(build(x), "y")
        (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
        model = ServedModel(read_model(str(tmp_path / "m.pb"), outputs=["y"]), Options(), 1)
        request.addfinalizer(model.close)
        return model, lambda rows: tf.Session().run(y, {x: rows})

    return load


@pytest.mark.parametrize("name", COVERED)
def test_onnx_runtime_gives_tensorflows_values_and_a_row_the_same_bits_in_any_batch(served, name):
    model, stock = served(COVERED[name])
    assert model.uses_onnx_runtime
    rows = np.random.default_rng(0).standard_normal((9, 7, 6, 3), np.float32)
    np.testing.assert_array_equal(model.run([rows])[0][4:5], model.run([rows[4:5]])[0])
    for odd in (1, np.nan, np.inf, -3e38):
        rows[0, 1, 1] = odd
        np.testing.assert_allclose(model.run([rows])[0], stock(rows), 1e-4, 1e-4)


@pytest.mark.parametrize("place", ["x", "z"])
@pytest.mark.parametrize("value", [0, 2**32, -(2**32), 2**32 + 512, -3e38, np.inf, np.nan])
def test_tensorflow_takes_just_the_runs_with_an_input_past_the_limit(served, place, value):
    model, _ = served(lambda x: tf.nn.relu(x + tf.placeholder(tf.float32, x.shape, "z")))
    inputs = {port.name: np.ones((3, 7, 6, 3), np.float32) for port in model.inputs}
    inputs[place][-1, -1, -1, -1] = value
    with mock.patch.object(model._session, "run", wraps=model._session.run) as tensorflow:
        (y,) = model.run(list(inputs.values()))
    np.testing.assert_array_equal(y, np.maximum(sum(inputs.values()), 0))
    assert tensorflow.called != (abs(value) <= 2**32)


@pytest.mark.parametrize("mean", [20, 2020, -1e6])
def test_a_batch_norm_with_a_large_mean_loses_no_digits(served, mean):
    moments = [mean] * 3, [0.7] * 3

    def build(x):
        same = tf.nn.conv2d(x, tf.eye(3, batch_shape=[1, 1]), 1, "SAME")
        return tf.nn.fused_batch_norm(same, weights(3), weights(3), *moments, is_training=False)[0]

    model, stock = served(build)
    assert model.uses_onnx_runtime == (mean == 20)
    rows = np.random.default_rng(0).standard_normal((9, 7, 6, 3), np.float32) + mean
    np.testing.assert_allclose(model.run([rows])[0], stock(rows), 0, 2e-5)


def test_weights_that_could_overflow_stay_with_tensorflow(served):
    model, _ = served(lambda x: tf.nn.relu(x * 1e37))
    assert (model.has_independent_rows, model.uses_onnx_runtime) == (True, False)


@pytest.mark.parametrize("name", [*INDEPENDENT, *MIXING])
def test_rows_are_merged_only_where_the_graph_shows_them_independent(served, name):
    model, _ = served((INDEPENDENT | MIXING)[name])
    assert (model.has_independent_rows, model.uses_onnx_runtime) == (name in INDEPENDENT, False)


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
@pytest.mark.parametrize("error", ["ImportError", "AttributeError"])
def test_a_backend_that_fails_to_import_leaves_the_model_to_tensorflow(
    served, monkeypatch, tmp_path, warnings_logged, package, error
):
    (tmp_path / f"{package}.py").write_text(f"raise {error}('built for NumPy 1')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in (package, "npu_bridge.models.onnx_form"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.delattr("npu_bridge.models.onnx_form", raising=False)
    model, stock = served(tf.nn.relu)
    rows = np.random.default_rng(0).standard_normal((2, 7, 6, 3), np.float32)
    np.testing.assert_array_equal(model.run([rows])[0], stock(rows))
    assert not model.uses_onnx_runtime
    assert any("built for NumPy 1" in message for message in warnings_logged)
