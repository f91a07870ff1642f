"""``npu-bridge check`` on scripts for npu_device. They run unguarded, in this process."""

import runpy
import textwrap
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import tensorflow as tf

import npu_device
from npu_bridge.check.report import locations, protocol
from npu_bridge.check.script.inspection import Inspection

npu_device.global_options().precision_mode = "force_fp16"
npu_device.global_options().variable_memory_max_size = 2**20
npu_device.open().as_default()

PRELUDE = """\
import numpy as np, npu_device, tensorflow as tf
tf.keras.utils.set_random_seed(0)
X = np.random.default_rng(0).normal(size=(80, 4)).astype("float32")
Y = X[:, :1]
net = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[4])])
sgd = tf.keras.optimizers.SGD(1e-12)
def update(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(net(x))
    sgd.apply_gradients(zip(tape.gradient(loss, net.weights), net.weights))
"""
OLD_WORDS = ("NPULoss", "LossScaleManager", "dynamic_input", "mix_compile_mode", "npu_plugin")


class Enough(BaseException):
    pass


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Gives the report, and each finding's kind, grade and the comment on its line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(locations, "is_users", lambda file: file.startswith(str(tmp_path)))
    process = Mock(has_imported_adapter=True, stop=Mock(side_effect=Enough))

    def check(body):
        script, inspection = tmp_path / "script.py", Inspection(3, process)
        script.write_text(PRELUDE + textwrap.dedent(body))
        names = None
        try:
            with inspection.install():
                names = runpy.run_path(str(script))
        except Enough:
            pass
        report, lines = protocol.conclude(inspection.report(), 0), script.read_text().splitlines()
        for finding in report.findings:
            print(finding)
            assert not any(word in finding.message + finding.remedy for word in OLD_WORDS)
        found = [
            (f.kind, f.grade, f.line and lines[f.line - 1].partition("# ")[2])
            for f in report.findings
        ]
        return SimpleNamespace(report=report, found=sorted(found), names=names)

    assert tf.executing_eagerly()
    return check


def test_keras_is_cut_short_and_goes_on_to_its_export(check):
    done = check("""
        net.compile(sgd, "mse")
        history = net.fit(X, Y, 4, epochs=50, validation_data=(X, Y), verbose=0).history
        net.evaluate(X, Y, 4, verbose=0)
        rows = len(net.predict(X, 40, verbose=0))
        net.save("model.h5")
    """)
    assert done.found == []
    assert (done.report.training_steps, done.report.inference_steps) == (3, 3 + 3 + 2)
    assert done.report.phases == ["training", "evaluation", "prediction", "export"]
    assert (len(done.names["history"]["val_loss"]), done.names["rows"]) == (1, 80)


def test_an_overflow_in_a_layer_is_reported_once_at_its_line(check):
    done = check("""
        class Big(tf.keras.layers.Layer):
            def call(self, x):
                return tf.square(x * 1000) * 1e-4  # here
        model = tf.keras.Sequential([Big(), net])
        model.compile(sgd, "mae")
        model.fit(X, Y, 4, verbose=0)
        model.evaluate(X, Y, 4, verbose=0)
    """)
    assert done.found == [("overflow", "error", "here")]
    assert done.report.mixlist is not None


def test_a_hand_written_loop_is_stopped_and_its_short_batch_seen(check):
    done = check("""
        step = tf.function(update)
        data = tf.data.Dataset.from_tensor_slices(X).shuffle(80).batch(7).prefetch(1)
        for x in data:  # data
            step(x)  # step
        net.save("model.h5")
    """)
    assert done.found == [("changing-shape", "warning", "data"), ("not-reached", "warning", "step")]
    assert "number 12, with 3 of 7 rows" in done.report.findings[0].message
    assert done.report.training_steps == 3


@pytest.mark.parametrize("data", ["X, Y, 7", "tf.data.Dataset.from_tensor_slices((X, Y)).batch(7)"])
def test_a_short_last_batch_of_fit_is_seen(check, data):
    done = check(f"""
        net.compile(sgd, "mse")
        net.fit({data}, verbose=0)  # here
    """)
    assert done.found == [("changing-shape", "warning", "here")]


def test_each_trace_of_a_function_does_not_repeat_its_findings(check):
    done = check("""
        @tf.function
        def step(x):
            update(tf.square(x * 1000) * 1e-4)  # square
        for rows in (4, 5):
            step(tf.constant(X[:rows]))  # step
    """)
    assert done.found == [("changing-shape", "warning", "step"), ("overflow", "error", "square")]


def test_a_tape_around_a_function_trains_on_the_device(check):
    done = check("""
        forward = tf.function(lambda x: tf.reduce_mean(net(x)))
        for _ in range(100):
            with tf.GradientTape() as tape:
                loss = forward(X)
            tape.gradient(loss, net.weights)
    """)
    assert (done.found, done.report.training_steps) == ([], 3)


def test_a_function_that_is_no_step_is_still_measured(check):
    done = check("""
        @tf.function
        def prepare(x):
            return tf.square(x * 1000)  # here
        for _ in range(100):
            prepare(X)
        tf.function(update)(X)
    """)
    assert (done.found, done.report.training_steps) == ([("overflow", "error", "here")], 1)


@pytest.mark.parametrize(
    "body",
    [
        "for _ in range(10**6): update(X)",
        'net.compile(sgd, "mse", run_eagerly=True); net.fit(X, Y, 4, epochs=10**6, verbose=0)',
    ],
)
def test_eager_training_is_an_error_and_is_cut_short(check, body):
    assert [found[:2] for found in check(body).found] == [("not-trained", "error")]


def test_a_script_without_a_function_is_told_so(check):
    (finding,) = check("net(X)").report.findings
    assert (finding.kind, "no tf.function" in finding.message) == ("no-device", True)


def test_a_loop_that_a_card_would_count_otherwise_is_an_error(check):
    done = check("""
        @tf.function
        def train(iterator, steps):
            for _ in tf.range(steps):
                update(next(iterator))
        train(iter(tf.data.Dataset.from_tensors(X).repeat()), tf.constant(5))  # here
    """)
    assert done.found == [("device-loop", "error", "here")]


def test_a_stock_loss_scaler_and_a_host_op_get_their_own_remedies(check):
    done = check("""
        class Python(tf.keras.layers.Layer):
            def call(self, x):
                return tf.ensure_shape(tf.numpy_function(abs, [x], tf.float32), x.shape)  # host
        model = tf.keras.Sequential([Python(), net])
        model.compile(tf.keras.mixed_precision.LossScaleOptimizer(sgd), "mse")
        model.fit(X, Y, 4, verbose=0)  # fit
    """)
    assert done.found == [("host-op", "warning", "host"), ("loss-scaler", "error", "fit")]


def test_the_adapters_loss_scaling_passes(check):
    done = check("""
        net.compile(npu_device.train.optimizer.NpuLossScaleOptimizer(sgd), "mse")
        net.fit(X * 10, Y, 4, verbose=0)
    """)
    assert (done.found, done.report.training_steps) == ([], 3)


@pytest.mark.parametrize(
    "body",
    [
        'net.compile(sgd, "mse"); net.fit(X, Y * np.nan, 4, verbose=0)',
        'net.compile(sgd, "mse", steps_per_execution=2); net.fit(X, Y * np.nan, 4, verbose=0)',
        "tf.function(update)(X * np.nan)",
        "forward = tf.function(lambda x: tf.reduce_mean(net(x)))\n"
        "with tf.GradientTape() as tape: loss = forward(X * np.nan)\n"
        "tape.gradient(loss, net.weights)",
    ],
)
def test_a_loss_that_is_always_nan_is_one_error(check, body):
    assert [found[:2] for found in check(body).found].count(("non-finite", "error")) == 1


@pytest.mark.parametrize(("first", "expected"), [(3001, [("changed-index", "error", "")]), (1, [])])
def test_ids_that_keras_casts_to_float16_are_an_error(check, first, expected):
    done = check(f"""
        layers = tf.keras.layers
        flat = layers.Flatten(dtype="mixed_float16")
        model = tf.keras.Sequential([flat, layers.Embedding(4000, 1), layers.Flatten(), net])
        model.predict(np.arange(32, dtype="float32").reshape(8, 4) + {first}, verbose=0)
    """)
    assert done.found == expected


def test_the_integers_inside_keras_are_not_blamed(check):
    done = check("""
        model = tf.keras.Sequential([tf.keras.layers.Dense(3, "softmax")])
        metrics = ["accuracy", tf.keras.metrics.SparseTopKCategoricalAccuracy(2)]
        model.compile(sgd, "sparse_categorical_crossentropy", metrics)
        model.fit(X, np.arange(80) % 3, 4, verbose=0)
    """)
    assert done.found == []


def test_memory_is_counted_for_the_process_and_reported_once(check):
    # It is the last test, since the variables stay charged until they are collected.
    done = check("""
        first, second = (tf.Variable(tf.ones([4, 40_000])) for _ in range(2))
        one, two = tf.function(lambda x: x @ first), tf.function(lambda x: x @ second)
        one(tf.constant(X)), two(tf.constant(X))  # here
    """)
    assert done.found == [("memory", "error", "here")]
