import functools

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine
from npu_bridge.engine.backends import trials, xla
from npu_bridge.npu_init import ExponentialUpdateLossScaleManager, NPULossScaleOptimizer
from npu_bridge.ops import native
from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.models import (
    assert_same_weights,
    batches,
    device_session,
    npu_estimator,
    regression_data,
    regressor,
    stock_estimator,
    weights,
)


class Backend(tf.train.SessionRunHook):
    def end(self, session):
        self.chosen = set(engine.device_session(session).chooser.chosen())


def uneven_batches():
    """The batch size is unknown, and each epoch ends with a short batch."""
    return tf.data.Dataset.from_tensor_slices(regression_data()).batch(14).repeat(3)


def dense(x, training=None):
    return tf.layers.dense(x, 8, tf.tanh)


def with_dropout(x, training):
    return tf.nn.dropout(dense(tf.nn.dropout(dense(x), rate=0.3)), rate=0.3)


def with_batch_norm(x, training):
    return tf.layers.batch_normalization(tf.layers.dense(x, 8, use_bias=False), training=training)


def with_embedding(x, training):
    rows = tf.gather(tf.get_variable("table", [9, 8], use_resource=True), tf.cast(x > 0, tf.int32))
    return dense(tf.reduce_sum(rows, 1))


def in_float16(x, training):
    kernel = tf.cast(tf.get_variable("kernel", [4, 8]), tf.float16)
    return tf.cast(tf.tanh(tf.matmul(tf.cast(x, tf.float16), kernel)), tf.float32)


def with_py_func(x, training):
    hidden = dense(x)
    return dense(hidden * tf.reshape(tf.py_func(np.max, [hidden], tf.float32), []))


def with_while_loop(x, training):
    kernel = tf.get_variable("kernel", [4, 4])
    return tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, tf.tanh(x @ kernel)), (0, x))[1]


def scaled():
    manager = ExponentialUpdateLossScaleManager(2**20, 1000, 1, decr_ratio=0.5)
    return NPULossScaleOptimizer(tf.train.MomentumOptimizer(0.01, 0.9), manager)


def train(folder, model_fn, input_fn=uneven_batches, steps=None, **options):
    backend = Backend()
    estimator = npu_estimator(folder, model_fn, **{"iterations_per_loop": 5} | options)
    return weights(estimator.train(input_fn, [backend], steps)), backend.chosen


@pytest.mark.parametrize(
    ("body", "optimizer", "mode", "tolerance"),
    [
        (with_dropout, None, None, 1e-4),
        (with_batch_norm, NPUAdamWOptimizer, None, 1e-4),
        (with_embedding, None, None, 1e-4),
        (in_float16, None, None, 1e-2),
        (with_dropout, scaled, "allow_mix_precision", 1e-2),
    ],
)
@pytest.mark.parametrize("backend", ["kernels", "xla"])
def test_each_backend_agrees_with_the_executor(
    backend, tmp_path, monkeypatch, body, optimizer, mode, tolerance
):
    model_fn = regressor(body, optimizer)
    expected, _ = train(tmp_path / "a", model_fn, precision_mode=mode)
    monkeypatch.setenv("NPU_BRIDGE_BACKEND", backend)
    actual, chosen = train(tmp_path / "b", model_fn, precision_mode=mode)
    assert chosen == {backend}
    assert_same_weights(actual, expected, tolerance)
    assert actual["global_step"] == expected["global_step"] > 10


@pytest.mark.parametrize(
    ("body", "obstacle"), [(with_py_func, "PyFunc"), (with_while_loop, "loop")]
)
def test_what_xla_cannot_take_runs_all_the_same(
    tmp_path, monkeypatch, warnings_logged, body, obstacle
):
    expected = weights(stock_estimator(tmp_path / "a", regressor(body)).train(uneven_batches))
    monkeypatch.setenv("NPU_BRIDGE_BACKEND", "XLA")
    actual, chosen = train(tmp_path / "b", regressor(body))
    assert chosen == {"threads"}
    assert_same_weights(actual, expected)
    assert any(obstacle in message for message in warnings_logged)


def test_a_compile_that_fails_costs_no_batch(tmp_path, monkeypatch):
    def fail(self, values):
        raise tf.errors.InvalidArgumentError(None, None, "no such kernel")

    expected, _ = train(tmp_path / "a", regressor(with_dropout))
    monkeypatch.setattr(xla.CompiledStep, "warm_up", fail)
    monkeypatch.setenv("NPU_BRIDGE_BACKEND", "xla")
    actual, chosen = train(tmp_path / "b", regressor(with_dropout))
    assert chosen == {"threads"}
    assert_same_weights(actual, expected, 0)


@pytest.fixture
def compiles(monkeypatch):
    """Grows by one for each compile."""
    calls, warm_up = [], xla.CompiledStep.warm_up
    monkeypatch.setattr(xla.CompiledStep, "warm_up", lambda *args: calls.append(warm_up(*args)))
    return calls


def test_choosing_uses_up_no_batch_and_no_random_number(tmp_path, monkeypatch, compiles):
    model_fn = regressor(with_dropout, lambda: tf.train.GradientDescentOptimizer(0.01))
    expected = weights(stock_estimator(tmp_path / "a", model_fn).train(batches(150)))
    monkeypatch.setattr(trials, "_EXPECTED_GAIN", 1e9)
    monkeypatch.setattr(trials, "_TRIAL_SECONDS", 0)
    actual, _ = train(tmp_path / "b", model_fn, batches(150))
    assert len(compiles) == 1
    assert_same_weights(actual, expected, 1e-5)


def test_a_short_job_does_not_compile(tmp_path, compiles):
    train(tmp_path, regressor(dense), batches(), steps=20)
    assert compiles == []


def test_deterministic_runs_give_equal_bits_and_time_nothing(tmp_path, monkeypatch, compiles):
    monkeypatch.setattr(trials, "_EXPECTED_GAIN", 1e9)
    runs = [
        train(tmp_path / n, regressor(with_dropout), batches(60), deterministic=1) for n in "ab"
    ]
    assert_same_weights(runs[0][0], runs[1][0], 0)
    assert (runs[0][1], compiles) == ({"caller"}, [])


@pytest.mark.parametrize(
    ("mode", "dtype"), [("force_fp16", tf.float16), ("allow_fp32_to_bf16", tf.bfloat16)]
)
def test_rounding_under_xla_has_the_kernels_bits(graph, monkeypatch, mode, dtype):
    bits = np.random.default_rng(0).integers(0, 2**32, (100_000, 1), np.uint32)
    values = bits.view(np.float32)
    values[~(np.abs(values) > 1e-30)] = np.inf  # XLA's threads flush subnormal float32 values.
    x = tf.placeholder(tf.float32, [None, 1])
    y = tf.matmul(x, tf.placeholder_with_default([[1.0]], [1, 1]))
    results = {}
    for backend in ("threads", "xla"):
        monkeypatch.setenv("NPU_BRIDGE_BACKEND", backend)
        with device_session(precision_mode=mode) as session:
            results[backend] = [session.run(y, {x: values}) for _ in range(5)][-1]
            assert engine.device_session(session).chooser.chosen() == [backend]
    np.testing.assert_array_equal(results["xla"], results["threads"])


def test_an_unknown_backend_is_refused(graph, monkeypatch):
    monkeypatch.setenv("NPU_BRIDGE_BACKEND", "gpu")
    with pytest.raises(ValueError, match=r"NPU_BRIDGE_BACKEND must be one of .*'gpu'"):
        device_session()


@pytest.mark.parametrize("variant", native.variants())
@pytest.mark.parametrize(
    ("window", "strides", "padding"),
    [(2, 2, "VALID"), (3, 2, "SAME"), ((2, 3), (3, 1), "SAME"), ((3, 1), (1, 2), "VALID")],
)
def test_the_pooling_gradient_equals_tensorflows(
    graph, monkeypatch, request, variant, window, strides, padding
):
    request.addfinalizer(functools.partial(native.set_variant, native.variant()))
    native.set_variant(variant)
    values = (
        np.random.default_rng(0).integers(0, 4, (40, 9, 10, 19)).astype(np.float32)
    )  # With ties.
    x = tf.placeholder(tf.float32, values.shape)
    maps = tf.nn.conv2d(x, np.eye(19, dtype=np.float32)[None, None], 1, "SAME")
    (grad,) = tf.gradients(tf.nn.max_pool(maps, window, strides, padding) ** 2, maps)
    expected = tf.Session().run(grad, {x: values})
    monkeypatch.setenv("NPU_BRIDGE_BACKEND", "kernels")
    with device_session() as session:
        np.testing.assert_array_equal(session.run(grad, {x: values}), expected)
        assert engine.device_session(session).chooser.chosen() == ["kernels"]


def test_the_choice_is_said_at_tensorflows_info_level(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NPU_BRIDGE_BACKEND", "caller")
    with caplog.at_level("INFO", "tensorflow"):
        train(tmp_path, regressor(), batches(5))
    assert "runs on the backend 'caller'" in caplog.text
