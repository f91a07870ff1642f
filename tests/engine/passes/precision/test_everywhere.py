"""An op's type follows from its ancestors: not from its users, the runs so far, or where it is."""

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine
from npu_bridge.npu_init import npu_scope, util
from npu_bridge.ops import float_status
from tests.support import ENCLOSURES, device_session

RNG = np.random.default_rng(0)
X, W, B = (np.float32(RNG.normal(size=shape)) for shape in [(3, 4), (4, 4), (4,)])
each_mode = pytest.mark.parametrize("mode", ["allow_mix_precision", "force_fp16"])
each_enclosure = pytest.mark.parametrize("enclosure", ENCLOSURES)


def fed(value):
    return tf.placeholder_with_default(np.float32(value), np.shape(value))


def run(fetches, mode="must_keep_origin_dtype", feeds=None):
    with device_session(precision_mode=mode) as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches, feeds)


@each_mode
@each_enclosure
@pytest.mark.parametrize("use_resource", [False, True])
def test_a_layer_and_its_gradient_have_the_same_bits_inside(mode, enclosure, use_resource):
    x = fed(X)
    w, b = (tf.Variable(value, use_resource=use_resource) for value in (W, B))

    def layer(x):
        return tf.nn.softmax(tf.tanh(tf.nn.bias_add(x @ w, b)) * 0.7) @ w

    outside, inside = (
        [y, *tf.gradients(y, x)] for y in (layer(x), ENCLOSURES[enclosure](layer, x))
    )
    expected, actual = run([outside, inside], mode)
    np.testing.assert_array_equal(actual, expected)
    assert not np.array_equal(expected, run(outside))


@each_enclosure
def test_a_schedule_stays_float32_inside(enclosure):
    step = tf.cast(tf.Variable(70_000, trainable=False), tf.float32)
    rate = ENCLOSURES[enclosure](lambda done: 1e-4 * (done / 100_000), step)
    assert run(rate, "force_fp16") == pytest.approx(7e-5)


@each_enclosure
def test_an_update_stays_float32_inside_and_its_value_is_lowered_for_others(enclosure):
    weight = tf.Variable(1.0001, use_resource=True)
    decayed = ENCLOSURES[enclosure](lambda w: w * 0.9999, weight * 1.0)
    with tf.control_dependencies([decayed]):
        stored = weight.assign(decayed)
    assert run([decayed, stored], "force_fp16") == [1, np.float32(1.0001) * np.float32(0.9999)]


@each_enclosure
def test_an_exemption_holds_inside_and_for_the_gradient(enclosure):
    def layer(x):
        with npu_scope.keep_dtype_scope():
            return x @ W

    x = fed(X)
    y = ENCLOSURES[enclosure](layer, x)
    fetches = [y, *tf.gradients(y, x)]
    np.testing.assert_array_equal(run(fetches, "allow_fp32_to_fp16"), run(fetches))


@each_mode
def test_unused_ops_early_runs_and_extra_fetches_change_no_value(mode):
    def results(extras):
        with tf.Graph().as_default(), device_session(precision_mode=mode) as session:
            x, average = fed(X), tf.Variable(X, trainable=False)
            scaled = x * 1e3 * 1e2
            y = tf.tanh(x @ W) + average
            if "early run" in extras:
                session.run(average.initializer)
            update = average.assign(average * 0.9 + scaled)
            unused = [scaled @ tf.Variable(W), y @ W] if "unused ops" in extras else []
            session.run(tf.global_variables_initializer())
            seen = session.run([scaled, y, *(unused if "extra fetches" in extras else ())])[:2]
            return [*seen, session.run(update)]

    for extras in (["early run"], ["unused ops"], ["early run", "unused ops", "extra fetches"]):
        np.testing.assert_array_equal(results(extras), results([]))


def test_a_moving_average_of_a_lowered_value_adds_up_in_float32():
    average = tf.Variable([[1.0001]], trainable=False)
    update = average.assign(0.5 * average + 0.25 * (fed([[2.0]]) @ [[1.0]]))
    assert run(update, "allow_mix_precision") == run(update)


@pytest.mark.parametrize("route", ["input", "control", "layout"])
def test_a_reference_variable_is_read_when_its_op_runs(either_rounder, route):
    weight = tf.Variable(tf.ones([1, 1, 1, 1]))
    early = weight @ fed(np.ones([1, 1]))
    with tf.control_dependencies([early]):
        update = weight.assign_add(tf.ones_like(early))
    with tf.control_dependencies([update]):
        one = tf.identity(fed(np.ones([1, 1, 1, 1])))
        waiting = weight @ [[1.0]]
    layout = tf.nn.conv2d(weight, one, 1, "SAME", data_format="NCHW")
    later = {"input": weight @ one, "control": waiting, "layout": layout}[route]
    modes = ["force_fp16", "must_keep_origin_dtype"]
    assert [run(later, mode).item() for mode in modes] == [2, 2]


def test_a_value_fed_to_a_lowered_tensor_is_rounded_and_can_overflow(either_rounder):
    inner = tf.placeholder(tf.float32, [1]) * 2
    stored = tf.Variable([0.0]).assign(inner + 1)
    with device_session(precision_mode="force_fp16") as session:
        assert session.run([-inner, stored], {inner: [1e5]}) == [-65504, 100_001]
        assert session.run(float_status.npu_get_float_status_v2()).any()


@pytest.mark.parametrize(
    ("build", "overflows"),
    [
        (lambda x, keep: (x * 1e5) @ [[1e-3]], True),
        (lambda x, keep: tf.where(keep > 0, x * 1e3 * 1e2, [[-1e9]] * 2) @ [[1e-3]], True),
        (lambda x, keep: (x @ [[2e4]] + (1 - keep) * -1e9) + x @ [[2e4]], True),
        (lambda x, keep: x @ [[-20.0]] + (1 - keep) * -1e9, False),
        (lambda x, keep: x @ [[-20.0]] + [[0.0], [-1e9]] - x @ [[20.0]], False),
    ],
)
def test_a_mask_hides_no_overflow_of_data(either_rounder, build, overflows):
    result = build(fed([[3.0], [1.0]]), fed([[1.0], [0.0]]))
    with tf.control_dependencies([result]):
        status = float_status.npu_get_float_status_v2()
    assert run(status, "force_fp16").any() == overflows


def test_a_status_op_that_a_reader_does_not_follow_changes_nothing():
    buffer = float_status.npu_alloc_float_status()
    with tf.control_dependencies([fed(300) * 300.0]):
        float_status.npu_get_float_status(buffer)
    assert not run(buffer + 0, "force_fp16").any()


def test_keep_tensors_dtypes_after_a_run_takes_effect_or_raises(graph):
    first = tf.matmul(fed(X), W, name="first")
    with device_session(precision_mode="force_fp16") as session:
        lowered = session.run(first)
        second = tf.matmul(fed(X), W, name="second")
        with pytest.raises(RuntimeError, match="too late for first"):
            util.keep_tensors_dtypes(graph, ["second", "first"])
        util.keep_tensors_dtypes(graph, ["second"])
        exact = session.run(second)
        util.keep_tensors_dtypes(graph, ["second"])
    assert engine.device_session(session) not in engine.open_sessions()
    util.keep_tensors_dtypes(graph, ["first"])
    np.testing.assert_array_equal(run(first, "force_fp16"), exact)
    assert not np.array_equal(lowered, exact)


def test_a_compiled_function_is_lowered_too():
    layer = lambda x: tf.tanh(x @ W)  # noqa: E731
    results = run([layer(fed(X)), tf.function(layer, jit_compile=True)(fed(X))], "force_fp16")
    np.testing.assert_array_equal(*results)
