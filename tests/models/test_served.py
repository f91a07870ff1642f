"""What is merged by default, and what OpenVINO takes, against a stock session."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import onnx
import pytest
import tensorflow as tf

from npu_bridge.models.openvino_model import OpenVinoModel, ThreadPlan
from npu_bridge.models.reading import read_model
from npu_bridge.models.served import ServedModel
from npu_bridge.options import Options


def weights(*shape):
    rng = np.random.default_rng(len(tf.get_default_graph().get_operations()))
    return tf.constant(rng.standard_normal(shape, np.float32))


def large(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def normalized(x, is_training=False):
    moments = () if is_training else (weights(3), weights(3) ** 2)
    return tf.nn.fused_batch_norm(x, weights(3), weights(3), *moments, is_training=is_training)[0]


def flattened(x):
    return tf.reshape(x, [tf.shape(x)[0], 7 * 6 * 3])


def wide_layer(x):
    return tf.nn.relu(flattened(x) @ large(126, 256))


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
    "sigmoid": lambda x: tf.sigmoid(flattened(x) @ weights(126, 4)),
    "called": lambda x: tf.function(wide_layer, autograph=False)(x),
    "channels first": lambda x: tf.transpose(x, [0, 3, 1, 2]) * weights(3, 1, 1),
    "clipped": lambda x: x * tf.maximum(tf.minimum(x / 6 + 0.5, 1.0), 0.0),
    "padded for pooling": lambda x: tf.nn.max_pool2d(
        tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=-np.inf), 3, 2, "VALID"
    ),
    "layer norm": lambda x: x * tf.rsqrt(tf.reduce_mean(tf.square(x), -1, True) + 1e-3),
    "unchanged": lambda x: x,
    "tanh": tf.tanh,
    "padded": lambda x: tf.pad(x, [[0, 0], [1, 1], [2, 0], [0, 0]]),
    "mirrored": lambda x: tf.pad(x, [[0, 0], [1, 1], [2, 0], [0, 0]], "REFLECT"),
}
INDEPENDENT = {
    "weight that is not finite": lambda x: tf.nn.relu6(tf.add(x, [0, np.nan, 0])),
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
    "rows last": lambda x: tf.transpose(x, [3, 1, 2, 0]),
    "padded by the batch size": lambda x: tf.pad(x, [[0, 0], [0, tf.shape(x)[-4]], [0, 0], [0, 0]]),
    "random": lambda x: x + tf.random_normal([3]),
}


def watching_tensorflow(model):
    return mock.patch.object(model._session, "run", wraps=model._session.run)


@pytest.fixture
def served(graph, tmp_path, request):
    def load(build, shape=(None, 7, 6, 3)):
        x = tf.placeholder(tf.float32, shape, "x")
        y = tf.identity(build(x), "y")
        (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
        stored = read_model(str(tmp_path / "m.pb"), outputs=["y"])
        model = ServedModel(stored, Options(), ThreadPlan(2, 1, when_alone=2))
        request.addfinalizer(model.close)
        return model, lambda rows: tf.Session().run(y, {x: rows})

    return load


@pytest.mark.parametrize("name", COVERED)
def test_openvino_gives_tensorflows_values(served, name):
    model, stock = served(COVERED[name])
    assert model.uses_openvino
    assert model.has_independent_rows
    rows = np.random.default_rng(0).standard_normal((9, 7, 6, 3), np.float32)
    np.testing.assert_allclose(model.run([rows[4:5]])[0], stock(rows[4:5]), 1e-4, 1e-4)
    for odd in (1, np.nan, np.inf, -3e38):
        rows[0, 1, 1] = odd
        np.testing.assert_allclose(model.run([rows])[0], stock(rows), 1e-4, 1e-4)


@pytest.mark.parametrize("place", ["x", "z"])
@pytest.mark.parametrize("value", [0, 2**39, -(2**39), 2**41, -3e38, np.inf, np.nan])
def test_tensorflow_takes_just_the_runs_with_an_input_past_the_limit(served, place, value):
    model, _ = served(lambda x: tf.nn.relu(x + tf.placeholder(tf.float32, x.shape, "z")))
    inputs = {port.name: np.ones((3, 7, 6, 3), np.float32) for port in model.inputs}
    inputs[place][-1, -1, -1, -1] = value
    with watching_tensorflow(model) as tensorflow:
        (y,) = model.run(list(inputs.values()))
    np.testing.assert_array_equal(y, np.maximum(sum(inputs.values()), 0))
    assert tensorflow.called != (abs(value) <= 2**39)


@pytest.mark.parametrize("mean", [20, 2020, -1e6])
def test_a_batch_norm_with_a_large_mean_loses_no_digits(served, mean):
    moments = [mean] * 3, [0.7] * 3

    def build(x):
        same = tf.nn.conv2d(x, tf.eye(3, batch_shape=[1, 1]), 1, "SAME")
        return tf.nn.fused_batch_norm(same, weights(3), weights(3), *moments, is_training=False)[0]

    model, stock = served(build)
    assert model.uses_openvino == (mean == 20)
    rows = np.random.default_rng(0).standard_normal((9, 7, 6, 3), np.float32) + mean
    np.testing.assert_allclose(model.run([rows])[0], stock(rows), 0, 2e-5)


def test_weights_that_could_overflow_stay_with_tensorflow(served):
    model, _ = served(lambda x: tf.nn.relu(x * 1e37))
    assert (model.has_independent_rows, model.uses_openvino) == (True, False)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_models_that_could_raise_or_are_not_all_float32_are_merged_on_tensorflow(served, name):
    model, _ = served(INDEPENDENT[name])
    assert (model.has_independent_rows, model.uses_openvino) == (True, False)


@pytest.mark.parametrize("name", MIXING)
def test_rows_are_not_merged_where_an_op_may_mix_them(served, name):
    model, stock = served(MIXING[name])
    assert not model.has_independent_rows
    if name not in ("random", "broadcast"):
        rows = large(4, 7, 6, 3)
        np.testing.assert_allclose(model.run([rows])[0], stock(rows), 1e-4, 1e-4)


def test_large_rows_run_one_at_a_time_and_get_the_same_bits_in_any_batch(served):
    kernel = large(3, 3, 64, 64)
    model, stock = served(
        lambda x: tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME")), [None, 48, 48, 64]
    )
    rows = large(3, 48, 48, 64)
    with watching_tensorflow(model) as tensorflow:
        np.testing.assert_allclose(model.run([rows])[0], stock(rows), 1e-4, 1e-3)
        np.testing.assert_array_equal(model.run([rows])[0][1:2], model.run([rows[1:2]])[0])
    assert not tensorflow.called
    rows[2, 0, 0, 0] = np.nan
    np.testing.assert_allclose(model.run([rows])[0], stock(rows), 1e-4, 1e-3)


def test_a_large_offset_that_is_then_scaled_loses_no_digits(served):
    model, stock = served(lambda x: (x - 1e6) * 0.7)
    rows = large(2, 7, 6, 3) + 1e6
    np.testing.assert_array_equal(model.run([rows])[0], stock(rows))


@pytest.mark.parametrize("last", [tf.nn.relu, lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME")])
def test_an_overflow_deep_in_a_model_is_not_hidden(served, last):
    def build(x):
        x = tf.nn.relu(x - 8)  # Zero for the inputs that are tried at load.
        for _ in range(12):
            x = tf.nn.relu(tf.nn.conv2d(x, np.full((1, 1, 3, 3), 1e4, "f"), 1, "SAME"))
        return tf.nn.relu6(last(tf.nn.conv2d(x, [[[[1.0], [-1], [0]]]], 1, "SAME")))

    model, stock = served(build)
    assert model.uses_openvino
    rows = np.full((1, 7, 6, 3), 9, np.float32)
    with watching_tensorflow(model) as tensorflow:
        np.testing.assert_array_equal(model.run([rows])[0], stock(rows))
    assert tensorflow.called


@pytest.mark.parametrize("shape", [(), (1, 1)])
@pytest.mark.parametrize("value", [-3e38, -np.inf, np.nan])
def test_an_input_of_one_element_is_watched_too(served, shape, value):
    model, stock = served(lambda x: tf.nn.relu(x * 2 - x * 3), shape)
    assert model.uses_openvino
    x = np.full(shape, value, np.float32)
    with watching_tensorflow(model) as tensorflow:
        np.testing.assert_array_equal(model.run([x])[0], stock(x))
    assert tensorflow.called


def test_inputs_may_have_any_memory_layout_and_share_none_with_results(served):
    model, _ = served(tf.identity)
    rows = large(4, 7, 6, 3)
    given = [np.asfortranarray(rows), rows[::-2], np.broadcast_to(rows[:1], rows.shape), rows]
    results = [model.run([x])[0] for x in given]
    for x, y in zip(given, results, strict=True):
        np.testing.assert_array_equal(y, x)
        assert not np.shares_memory(x, y)


@pytest.mark.parametrize(("width", "is_copied"), [(256, False), (2**22 // 126 + 1, True)])
def test_a_slow_model_has_a_second_form_for_a_lone_caller(served, width, is_copied):
    model, stock = served(lambda x: tf.nn.relu(flattened(x) @ large(126, width)))
    assert (model._openvino._alone is not model._openvino._shared) == is_copied
    rows = large(1, 7, 6, 3)
    for value in (1, np.nan):
        rows[0, 1, 1] = value
        with watching_tensorflow(model) as tensorflow:
            np.testing.assert_allclose(model.run([rows], is_alone=True)[0], stock(rows), 1e-4, 1e-4)
        assert tensorflow.called == np.isnan(value)


def test_a_nan_from_finite_inputs_is_not_hidden(served):
    model, stock = served(lambda x: tf.nn.relu(tf.sqrt(x + 10)))
    assert model.uses_openvino
    rows = np.full((1, 7, 6, 3), -11, np.float32)
    np.testing.assert_array_equal(model.run([rows])[0], stock(rows))


def test_products_keep_all_of_float32s_digits(served):
    model, _ = served(lambda x: flattened(x) @ tf.eye(126))
    assert model.uses_openvino
    rows = large(8, 7, 6, 3)
    np.testing.assert_array_equal(model.run([rows])[0], rows.reshape(8, -1))


def test_a_model_that_disagrees_at_load_stays_with_tensorflow(served):
    with mock.patch.object(OpenVinoModel, "run", lambda _, inputs, is_alone: [inputs[0] * 1.001]):
        assert not served(tf.identity)[0].uses_openvino


def test_open_sizes_are_checked_once_for_each_shape(served):
    def build(x):
        is_narrow = tf.Assert(tf.shape(x)[2] < 9, ["too wide"])
        padded = after(is_narrow, tf.pad, x, [[0, 0], [0, tf.shape(x)[1] % 2], [0, 0], [0, 0]])
        return tf.nn.conv2d(padded, weights(3, 3, 3, 4), 2, "VALID")

    model, stock = served(build, [None, None, None, 3])
    assert (model.has_independent_rows, model.uses_openvino) == (True, True)
    for shape, is_new in [((1, 7, 6), True), ((3, 7, 6), False), ((1, 4, 8), True)]:
        rows = large(*shape, 3)
        with watching_tensorflow(model) as tensorflow:
            np.testing.assert_allclose(model.run([rows])[0], stock(rows), 1e-4, 1e-4)
        assert tensorflow.called == is_new
    with pytest.raises(tf.errors.InvalidArgumentError, match="too wide"):
        model.run([large(1, 7, 9, 3)])
    empty = large(0, 7, 6, 3)
    assert model.run([empty])[0].shape == stock(empty).shape


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_saved_models_variables_are_served(graph, tmp_path, request, use_resource):
    x, matrix = tf.placeholder(tf.float32, [None, 5]), large(5, 3)
    variable = tf.Variable(matrix, use_resource=use_resource)
    y = tf.function(lambda x: x @ variable, autograph=False)(x) if use_resource else x @ variable
    with tf.Session() as session:
        session.run(variable.initializer)
        tf.saved_model.simple_save(session, str(tmp_path / "saved"), {"x": x}, {"y": y})
    model = ServedModel(read_model(tmp_path / "saved"), Options(), ThreadPlan(1, 1))
    request.addfinalizer(model.close)
    assert (model.has_independent_rows, model.uses_openvino) == (True, True)
    np.testing.assert_allclose(model.run([large(2, 5)])[0], large(2, 5) @ matrix, 1e-5)


def test_an_onnx_model_is_merged_and_served(tmp_path, request):
    text = """<ir_version: 8, opset_import: ["": 17]>
        model (float[n, 1, h, w] x) => (float[n, 2] y)
        <float[2, 1, 1, 1] kernel = {2, -3}, float[2] bias = {1, 2}> {
            features = Conv(x, kernel, bias)
            pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (features)
            means = GlobalAveragePool(pooled)
            y = Flatten(means)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    model = ServedModel(read_model(tmp_path / "m.onnx"), Options(), ThreadPlan(1, 1))
    request.addfinalizer(model.close)
    assert model.has_independent_rows
    rows = np.ones((2, 1, 4, 5), np.float32)
    model.run([rows])
    with watching_tensorflow(model) as tensorflow:
        np.testing.assert_allclose(model.run([rows])[0], [[3, -1]] * 2, 1e-6)
    assert not tensorflow.called


@pytest.mark.parametrize("error", [None, "ImportError", "AttributeError"])
def test_a_missing_or_broken_library_leaves_the_model_to_tensorflow(
    served, monkeypatch, tmp_path, warnings_logged, error
):
    (tmp_path / "openvino.py").write_text(f"raise {error}('built for NumPy 1')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "openvino", None)
    if error:
        del sys.modules["openvino"]
    model, stock = served(tf.nn.relu)
    rows = large(2, 7, 6, 3)
    np.testing.assert_array_equal(model.run([rows])[0], stock(rows))
    assert not model.uses_openvino
    assert any("built for NumPy 1" in message for message in warnings_logged) == bool(error)


QUIET = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(3)

sys.addaudithook(refuse)
import numpy as np
from npu_bridge.inference import ModelParallelRunner

runner = ModelParallelRunner()
runner.init(sys.argv[1])
runner.predict([np.ones((1, 7, 6, 3), "f")])
assert "openvino" in sys.modules
if os.fork():
    assert os.wait()[1] == 0
"""


def test_serving_writes_nothing_at_home_uses_no_network_and_hangs_no_fork(served, tmp_path):
    served(tf.nn.relu)
    (home := tmp_path / "home").mkdir()
    kept = {k: v for k, v in os.environ.items() if k not in ("CI", "OPENVINO_TELEMETRY_OPTOUT")}
    command = [sys.executable, "-c", QUIET, tmp_path / "m.pb"]
    subprocess.run(command, env=kept | {"HOME": str(home)}, check=True, timeout=120)
    assert [path for path in home.rglob("*") if ".keras" not in path.parts] == []
