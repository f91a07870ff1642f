"""What a named chip lowers under ``force_fp16`` beyond the model's arithmetic."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from tests.support import device_session

VALUES = np.float32([[2049, 0.1], [1 / 3, -4097]])
MOVES = {
    "slice": lambda x: x[1:],
    "split": lambda x: tf.split(x, 2)[1],
    "unstack": lambda x: tf.unstack(x)[0],
    "transpose": tf.transpose,
    "pad": lambda x: tf.pad(x, [[1, 0], [0, 0]]),
    "tile": lambda x: tf.tile(x, [1, 2]),
}


def half(values):
    return np.float32(np.float16(values))


@pytest.mark.parametrize(
    ("soc", "mode", "is_lowered"),
    [
        ("Ascend310", "force_fp16", True),
        ("Ascend910B3", "force_fp16", True),
        ("Ascend910", "allow_mix_precision", False),
        (None, "force_fp16", False),
    ],
)
def test_moves_and_scaled_random_numbers_are_float16(graph, soc, mode, is_lowered):
    runtime.configure(soc=soc)
    x = tf.placeholder(tf.float32, [2, 2])
    moved = {name: move(x) for name, move in MOVES.items()}
    draw = tf.raw_ops.RandomStandardNormal(shape=[50], dtype=tf.float32, seed=1)
    with tf.Session() as stock:
        exact = stock.run(moved, {x: VALUES})
    with device_session(precision_mode=mode) as session:
        got, drawn, scaled = session.run([moved, draw, draw * 3], {x: VALUES})
    rounded = half if is_lowered else np.float32
    np.testing.assert_equal(got, {name: rounded(value) for name, value in exact.items()})
    np.testing.assert_equal(scaled, rounded(rounded(drawn) * 3))
    assert (drawn != half(drawn)).any()


def test_initial_values_schedules_and_slices_of_weights_stay_float32(graph):
    runtime.configure(soc="Ascend910")
    weights = tf.Variable(tf.random.normal([50], stddev=0.1, seed=1))
    step = tf.Variable(3, trainable=False)
    fetches = [weights, weights[1:], tf.train.exponential_decay(0.1, step, 7, 0.9)]
    results = []
    for session in (tf.Session(), device_session(precision_mode="force_fp16")):
        with session:
            session.run(tf.global_variables_initializer())
            results.append(session.run(fetches))
    np.testing.assert_equal(*results)


def test_a_slice_in_a_loop_is_rounded_and_has_a_gradient(graph):
    runtime.configure(soc="Ascend910")
    x = tf.placeholder(tf.float32, [2, 2])
    _, flipped = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y[::-1]), (0, x))
    with device_session(precision_mode="force_fp16") as session:
        got, (slope,) = session.run([flipped, tf.gradients(flipped[0], x)], {x: VALUES})
    np.testing.assert_equal(got, half(VALUES[::-1]))
    np.testing.assert_equal(slope, [[0, 0], [1, 1]])
