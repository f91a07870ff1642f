"""Functions on a device in mixed precision: rounding, errors, memory and loops."""

import gc
import inspect
import weakref

import numpy as np
import pytest
import tensorflow as tf

import npu_device
from npu_bridge import engine, log
from npu_bridge.eager import loops
from npu_device.compat.v1 import SessionConfigBuilder

npu_device.global_options().precision_mode = "allow_mix_precision"
npu_device.global_options().variable_memory_max_size = 2**20
npu_device.open().as_default()

FINE = 1 + 2**-12  # float16 makes it 1.
ONE = tf.ones([1, 1])


def product(x):
    return x @ tf.constant([[FINE]])


@pytest.mark.parametrize(
    "function",
    [
        tf.function(product),
        tf.function(product, jit_compile=True),
        tf.function(lambda x: tf.function(product)(x)),
        tf.function(lambda x: tf.function(product, jit_compile=True)(x)),
        tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: product(x), lambda: -x)),
    ],
)
def test_a_function_rounds_and_eager_ops_do_not(function):
    assert float(function(ONE)[0, 0]) == 1
    assert float(product(ONE)[0, 0]) == FINE


def test_the_body_of_a_loop_over_a_dataset_runs_on_the_device(monkeypatch):
    monkeypatch.setattr(loops, "_loop_size", type(loops._loop_size)())
    weight = tf.Variable([[FINE]])

    @tf.function
    def train(dataset):
        total = 0.0
        for step, x in dataset.enumerate():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(x @ weight)
            weight.assign_sub(0 * tape.gradient(loss, weight))
            total += loss
            if step == 2:
                break
        return total

    assert train(tf.data.Dataset.from_tensors(ONE).repeat()) == 3
    assert not loops._loop_size.has_warned


def test_a_loop_over_a_dataset_may_still_change_shapes(monkeypatch):
    warnings = []
    monkeypatch.setattr(log, "warn_once", warnings.append)

    @tf.function
    def joined(dataset):
        rows = tf.zeros([0], tf.int64)
        for batch in dataset:
            rows = tf.concat([rows, batch], 0)
        return rows

    np.testing.assert_array_equal(joined(tf.data.Dataset.range(5).batch(2)), range(5))
    assert "runs on the host" in warnings[0]


def test_keep_dtype_scope_keeps_float32():
    @tf.function
    def kept(x):
        with npu_device.keep_dtype_scope():
            return product(x)

    assert float(kept(ONE)[0, 0]) == FINE


def loss_and_gradients(values, wrap=lambda model: model):
    x, *weights = values

    def model():
        hidden = tf.nn.relu(x @ weights[0] + weights[1])
        return tf.reduce_mean(tf.nn.log_softmax(tf.tanh(hidden) @ weights[2]))

    with tf.GradientTape() as tape:
        loss = wrap(model)()
    return [loss, *tape.gradient(loss, weights)]


@pytest.mark.parametrize("tape", ["inside", "outside"])
def test_a_model_gives_what_it_gives_in_a_session(tape):
    rng = np.random.default_rng(0)
    x, *weights = (rng.normal(size=s).astype("f") for s in [(5, 6), (6, 7), (7,), (7, 3)])
    builder = SessionConfigBuilder()
    builder.parameter_map["precision_mode"].s = b"allow_mix_precision"
    engine.install()
    with tf.Graph().as_default(), tf.compat.v1.Session(config=builder.session_config) as session:
        fed = tf.compat.v1.placeholder(tf.float32, x.shape)
        fetches = loss_and_gradients([fed, *map(tf.Variable, weights)])
        session.run(tf.compat.v1.global_variables_initializer())
        expected = session.run(fetches, {fed: x})

    values = [tf.constant(x), *map(tf.Variable, weights)]
    if tape == "inside":
        actual = tf.function(loss_and_gradients)(values)
    else:
        actual = loss_and_gradients(values, tf.function)
    for ours, theirs, exact in zip(actual, expected, loss_and_gradients(values), strict=True):
        np.testing.assert_array_equal(ours, theirs)
        assert not np.array_equal(ours, exact)


def test_an_error_names_the_line_of_its_op():
    @tf.function
    def function(index):
        return tf.gather(product(ONE), index, name="pick")

    line = inspect.currentframe().f_lineno - 2
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s)node pick.*line {line}"):
        function(tf.constant(7))


def test_a_dropped_function_is_freed():
    function = tf.function(product)
    function(ONE)
    graph = weakref.ref(function.get_concrete_function(ONE).graph)
    assert graph() in [session.device_graph.graph for session in engine.open_sessions()]
    del function
    for _ in range(3):  # Finalizers free what the next collection finds.
        gc.collect()
    assert graph() is None


def test_all_functions_share_one_limit_while_their_variables_live():
    def read(variable):
        return tf.function(lambda: tf.reduce_sum(variable))()

    first, second = (tf.Variable(tf.ones([150_000]), name="table") for _ in range(2))
    read(first)
    read(first)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="variable_memory_max_size"):
        read(second)
    del first
    for _ in range(3):
        gc.collect()
    assert read(second) == 150_000


def test_channels_first_runs_in_a_nested_call():
    @tf.function
    def convolve(x):
        return tf.nn.conv2d(x, tf.ones([1, 1, 2, 1]), 1, "SAME", "NCHW", [1, 1, 1, 1])

    result = tf.function(lambda x: convolve(x))(tf.ones([1, 2, 3, 3]))
    np.testing.assert_array_equal(result, np.full([1, 1, 3, 3], 2))


@pytest.mark.parametrize(
    ("steps", "returns", "warning"),
    [(3, False, ""), (2, False, "take instead"), (2, True, ""), (4, True, "wait for ever")],
)
def test_a_loop_takes_its_own_steps_and_warns_once(monkeypatch, steps, returns, warning):
    warnings = []
    monkeypatch.setattr(loops, "_loop_size", type(loops._loop_size)())
    monkeypatch.setattr(loops.diagnostics, "warn", lambda _, text, *a, **k: warnings.append(text))
    last, batches = tf.Variable(0, dtype=tf.int64), iter(tf.data.Dataset.range(1, 99))

    @tf.function
    def train(iterator, count):
        for _ in tf.range(count):
            last.assign(next(iterator))
        return last.read_value() if returns else None

    npu_device.set_npu_loop_size(3)
    for _ in range(2):
        train(batches, tf.constant(steps))
    assert int(last) == 2 * steps
    assert [warning in text for text in warnings] == [True] * bool(warning)


def test_a_skipped_step_warns_of_batch_norm_and_not_of_metrics(monkeypatch):
    warnings = []
    monkeypatch.setattr(log, "warn_once", warnings.append)
    for layers in ([], [tf.keras.layers.BatchNormalization(name="norm")]):
        assert not warnings
        model = tf.keras.Sequential([tf.keras.layers.Dense(2), *layers])
        scaling = npu_device.train.optimizer.NpuLossScaleOptimizer
        model.compile(scaling(tf.keras.optimizers.SGD(), initial_scale=2**40), "mse")
        model.fit(np.eye(3), np.ones((3, 2)), verbose=0)
    assert "norm/moving_" in warnings[0]
