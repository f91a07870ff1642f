"""Running small graphs, and checking their gradients against a float64 reference."""

import contextlib

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

TOLERANCE = {np.float32: 2e-5, np.float16: 4e-3}
each_float = pytest.mark.parametrize("dtype", TOLERANCE)


@contextlib.contextmanager
def new_session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def assert_close(actual, expected, dtype=np.float32):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


def assert_matches(build, reference, operands, differentiable=None):
    """Compare each output, and the gradient of the first `differentiable` along a random line."""
    dtype = operands[0].dtype.type
    exact = [np.float64(operand) for operand in operands]
    expected = tf.nest.flatten(reference(*exact))
    weights = [normal(*y.shape, dtype=dtype, seed=k) for k, y in enumerate(expected)]
    weights = weights[:differentiable]
    with new_session() as session:
        inputs = [tf.constant(operand) for operand in operands]
        outputs = tf.nest.flatten(build(*inputs))
        gradients = tf.gradients(outputs[:differentiable], inputs, weights)
        session.run(tf.global_variables_initializer())
        values, gradients = session.run([outputs, list(map(tf.convert_to_tensor, gradients))])
    for output, value, wanted in zip(outputs, values, expected, strict=True):
        assert (value.dtype, output.shape.as_list()) == (dtype, list(wanted.shape))
        assert_close(value, wanted, dtype)

    def loss(index, shift):
        moved = [x + shift if k == index else x for k, x in enumerate(exact)]
        results = tf.nest.flatten(reference(*moved))
        return sum(np.sum(y * weight) for y, weight in zip(results, weights, strict=False))

    for index, gradient in enumerate(gradients):
        line = normal(*gradient.shape, dtype=np.float64, seed=99)
        slope = (loss(index, 1e-6 * line) - loss(index, -1e-6 * line)) / 2e-6
        scale = np.linalg.norm(gradient * line)
        assert abs(np.sum(gradient * line) - slope) <= TOLERANCE[dtype] * (1 + scale)
