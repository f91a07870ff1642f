"""A request has the same outcome alone and merged, up to rounding."""

import numpy as np
import pytest
import tensorflow as tf2
import tensorflow.compat.v1 as tf

from npu_bridge import inference as lite
from npu_bridge.compat.tf1.internals import eager_mode

GOOD, BLANK = np.ones((1, 4), np.float32), np.zeros((1, 4), np.float32)


def after(op, function, *arguments):
    with tf.control_dependencies([op]):
        return function(*arguments)


def not_blank(x):
    return tf.assert_positive(tf.reduce_max(x))


def has_logarithm(x):
    return tf.check_numerics(tf.log(tf.reduce_max(x)), "blank")


def in_function(x):
    return tf2.function(lambda x: after(not_blank(x), tf.identity, x), autograph=False)(x)


CHECKED = {
    "assert": lambda x: after(not_blank(x), tf.identity, x),
    "groups": lambda x: after(tf.group(tf.group(not_blank(x))), tf.nn.relu, x),
    "on a constant": lambda x: x * after(tf.group(not_blank(x)), tf.constant, 1.0),
    "on a weight": lambda x: x @ after(not_blank(x), tf.constant, np.ones((4, 99), np.float32)),
    "on a shape": lambda x: tf.reshape(x, after(not_blank(x), tf.constant, [-1, 4])),
    "numerics": lambda x: after(tf.group(has_logarithm(x)), tf.nn.relu, x),
    "numerics of rows": lambda x: after(tf.group(tf.check_numerics(tf.log(x), "")), tf.nn.relu, x),
    "tuple": lambda x: tf.tuple([x, has_logarithm(x)])[0],
    "function": in_function,
}


def model(function, shape=(None, 4)):
    return lambda: tf.identity(function(tf.placeholder(tf.float32, shape, "x")), "y")


def together(gate, runner, requests):
    first = gate.occupy(runner, requests[:1])
    waiting = [runner.predict_async([request]) for request in requests]
    gate.open()
    assert first.exception(60) is None
    return waiting


@pytest.fixture
def serve(start):
    return lambda build, size: start(
        build=build, workers_num=1, max_batch_size=size, output_names=["y"]
    )


@pytest.mark.parametrize("max_batch_size", [None, 8])
@pytest.mark.parametrize("name", CHECKED)
def test_a_check_is_judged_on_the_requests_own_rows(serve, gate, name, max_batch_size):
    runner = serve(model(CHECKED[name]), max_batch_size)
    with pytest.raises(lite.PredictError):
        runner.predict([BLANK])
    waiting = together(gate, runner, [GOOD, BLANK, GOOD])
    assert [future.exception(60) is None for future in waiting] == [True, False, True]


@pytest.mark.parametrize("max_batch_size", [None, 8])
def test_each_request_prints_its_own_rows(serve, gate, tmp_path, max_batch_size):
    def printing(x):
        shown = tf.print(tf.shape(x), output_stream=f"file://{tmp_path}/log")
        return after(tf.group(shown), tf.nn.relu, x)

    for future in together(gate, serve(model(printing), max_batch_size), [GOOD] * 3):
        future.result(60)
    assert (tmp_path / "log").read_text().splitlines() == ["[1 4]"] * 4


def looped(x):
    return tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, tf.sin(x)), (0, x))[1]


def to_longest(x):
    return x[:, : tf.cast(tf.reduce_max(x), tf.int32) + 1]


@pytest.mark.parametrize(
    ("function", "is_merged"),
    [
        (lambda x: tf.squeeze(tf.reduce_sum(x, 1, keepdims=True)), False),
        (lambda x: tf.expand_dims(tf.squeeze(tf.reduce_sum(x, 1, keepdims=True)), -1), False),
        (lambda x: tf.matmul(x, x, transpose_b=True), False),
        (to_longest, False),
        (lambda x: tf.reshape(tf.squeeze(tf.reduce_sum(x, 1, keepdims=True)), [-1]), True),
        (tf.sin, True),
        (lambda x: looped(x) @ np.eye(4, dtype=np.float32), True),
        (lambda x: tf2.function(looped, autograph=False)(x)[:, :1] * np.ones(4, np.float32), True),
    ],
)
def test_a_result_has_one_shape_alone_and_merged(serve, gate, warnings_logged, function, is_merged):
    runner = serve(model(function, [None, None] if function is tf.sin else [None, 4]), 8)
    requests = [GOOD, BLANK, GOOD]
    alone = [runner.predict([request])[0] for request in requests]
    for future, result in zip(together(gate, runner, requests), alone, strict=True):
        np.testing.assert_allclose(future.result(60)[0], result, 1e-6, strict=True)
    assert gate.runs[-1][1] == [(3 if is_merged else 1, 4)]
    assert any("run alone" in message for message in warnings_logged) != is_merged


def test_a_merged_product_agrees_with_a_lone_one_up_to_rounding(serve, gate):
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((515, 130), np.float32)
    runner = serve(model(lambda x: tf.sin(x) @ weights, [None, 515]), 8)  # sin is not for ONNX.
    requests = list(rng.standard_normal((8, 1, 515), np.float32))
    requests[3][0, 7] = np.nan
    alone = [runner.predict([request])[0] for request in requests]
    merged = [future.result(60)[0] for future in together(gate, runner, requests)]
    assert gate.runs[-1][1] == [(8, 515)]
    np.testing.assert_allclose(merged, alone, atol=1e-4)
    assert np.isnan(merged).any(axis=(1, 2)).tolist() == [row == 3 for row in range(8)]


@pytest.mark.parametrize("checks", [True, False])
def test_a_saved_model_is_looked_into(gate, tmp_path, checks):
    with eager_mode():
        module = tf2.Module()
        module.scale = tf2.Variable(2.0)

        @tf2.function(autograph=False)
        def scaled(x):
            if checks:
                tf2.debugging.assert_positive(tf.reduce_max(x))
            return x * module.scale

        signature = scaled.get_concrete_function(tf.TensorSpec([None, None]))
        tf2.saved_model.save(module, str(tmp_path), signature)
    with lite.ModelParallelRunner() as runner:
        runner.init(tmp_path, lite.RunnerConfig(workers_num=1, max_batch_size=8))
        waiting = together(gate, runner, [GOOD, BLANK, GOOD])
        assert [future.exception(60) is None for future in waiting] == [True, not checks, True]
    assert len(gate.runs) == (3 if checks else 1)
