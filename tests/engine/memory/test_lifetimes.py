"""Graphs small enough to work out the peak by hand. `x` is one unit large."""

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge import engine
from npu_bridge.estimator.npu import npu_scope
from tests.support import ENCLOSURES, device_session

pytestmark = pytest.mark.usefixtures("graph")

SHAPE = (64, 64)
UNIT = 64 * 64 * 4


def peak_units(build, **options):
    x = tf.placeholder(tf.float32, SHAPE)
    fetches = build(x)
    with device_session(**options) as session:
        session.run(tf.global_variables_initializer())
        session.run(fetches, {x: np.zeros(SHAPE)})
        return round(engine.device_session(session).memory.needs().activation_bytes / UNIT, 2)


def square(x):
    return tf.matmul(x, x)


def on_the_host(x):
    with npu_scope.without_npu_compile_scope():
        return tf.tile(x, [9, 1])


def in_a_pipeline(x):
    dataset = tf.data.Dataset.from_tensor_slices(tf.tile(x, [9, 1]))
    return tf.data.make_initializable_iterator(dataset).initializer


def in_a_loop(x):
    return tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, square(y)), [0, x])


CASES = {
    "a chain frees as it goes": (lambda x: square(square(square(x))), 2),
    "fetches stay": (lambda x: [y := square(x), y := square(y), square(y)], 3),
    "a skip connection stays": (lambda x: tf.matmul(square(square(x)), x), 3),
    "views are free": (lambda x: tf.identity(tf.reshape(x, [1, -1])), 1),
    "a view keeps its buffer": (lambda x: [tf.identity(x), square(square(x))], 3),
    "elementwise ops work in place": (lambda x: tf.tanh(tf.nn.relu(x) * 2), 1),
    "but not on what is read later": (lambda x: tf.nn.relu(x) + x, 2),
    "nor on a variable": (lambda x: tf.nn.relu(tf.Variable(tf.ones(SHAPE))), 1),
    "a variable's read is free": (lambda x: x @ tf.Variable(tf.ones(SHAPE), use_resource=True), 2),
    "its initial value is free": (lambda x: tf.Variable(tf.random_normal(SHAPE) * 2).value(), 0),
    "a shape keeps nothing": (lambda x: [square(square(x)), tf.shape_n([x, x])], 2),
    "each output counts": (lambda x: tf.split(x, 2), 2),
    "host ops are free": (on_the_host, 1),
    "pipelines are free": (in_a_pipeline, 0),
    "a loop counts once": (in_a_loop, 2),
    "unknown sizes count as empty": (lambda x: tf.where(x > 0), 1.25),
}


@pytest.mark.parametrize(("build", "units"), CASES.values(), ids=CASES)
def test_the_peak_follows_lifetimes(build, units):
    assert peak_units(build) == units


def test_lowered_tensors_count_at_two_bytes():
    def build(x):
        return [y := square(x), y := square(y), y := square(y), square(y)]

    assert peak_units(build) == 4
    assert peak_units(build, precision_mode="allow_mix_precision") == 2


def test_nodes_in_front_of_a_fed_tensor_do_not_count():
    middle = tf.reduce_sum(tf.random_normal([100, *SHAPE]), 0)
    with device_session() as session:
        session.run(square(middle), {middle: np.zeros(SHAPE)})
        assert engine.device_session(session).memory.needs().activation_bytes == 2 * UNIT


@pytest.mark.parametrize("mode", ["must_keep_origin_dtype", "allow_mix_precision"])
@pytest.mark.parametrize("enclosure", ENCLOSURES)
def test_the_inside_of_anything_counts_like_other_ops(enclosure, mode):
    weight = tf.Variable(tf.ones([64, 640]), use_resource=True)

    def layer(x):
        return tf.matmul(x @ weight, weight, transpose_b=True)

    outside = peak_units(layer, precision_mode=mode)
    inside = peak_units(lambda x: ENCLOSURES[enclosure](layer, x), precision_mode=mode)
    assert 6 <= outside <= inside <= outside + 2  # The other branch's result, or the loop's start.
