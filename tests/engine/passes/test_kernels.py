"""The AdamW kernel in a device session, and a script's own float16 ops, against stock."""

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.ops.support import needs_native
from tests.support import assert_as_stock, device_session, ops_run_by

pytestmark = [pytest.mark.usefixtures("graph"), needs_native]
ODD = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-42, 1e-20, 3e38, -3e38, 1e19])


def numbers(rng, shape):
    values = np.float32(rng.normal(size=shape))
    return np.where(rng.random(shape) < 0.05, rng.choice(ODD, shape), values)


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_update_gives_stock_bits_also_of_odd_values(each_variant, use_resource):
    rng = np.random.default_rng(0)
    shapes = [(), (0,), (7,), (300, 256)]
    variables = [tf.Variable(numbers(rng, s), use_resource=use_resource) for s in shapes]
    grads = [tf.placeholder(tf.float32, shape) for shape in shapes]
    step = NPUAdamWOptimizer(0.1).apply_gradients(zip(grads, variables, strict=True))
    feeds = [{grad: numbers(rng, grad.shape.as_list()) for grad in grads} for _ in range(3)]

    def trained(session):
        session.run(tf.global_variables_initializer())
        ran = set().union(*(ops_run_by(session, step, feed) for feed in feeds))
        return session.run(tf.global_variables()), {op for op in ran if op.startswith("Npu")}

    (ours, kernels), (stock, _) = trained(device_session()), trained(tf.Session())
    assert kernels and all("AdamW" in op for op in kernels)
    for actual, expected in zip(ours, stock, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_a_run_that_reaches_into_the_adamw_kernel_is_refused(graph):
    weight = tf.Variable(1.0)
    step = NPUAdamWOptimizer(0.1).minimize(weight**2)
    part = next(op for op in reversed(graph.get_operations()) if op.name.endswith("/Assign_1"))
    with device_session() as session:
        session.run(tf.global_variables_initializer())
        with pytest.raises(tf.errors.UnimplementedError, match="a part of the AdamW update"):
            session.run([step, part])
        with pytest.raises(tf.errors.UnimplementedError, match="a part of the AdamW update"):
            session.run(step, {part.inputs[1]: 0})
        assert session.run(weight) == 1


@pytest.mark.parametrize("mode", [{}, {"precision_mode": "must_keep_origin_dtype"}])
def test_a_scripts_own_float16_sum_runs_on_the_stock_kernel(mode):
    x = tf.placeholder(tf.float16, [1, 1, 3, 1])
    feeds = {x: np.reshape([6e4, 6e4, -6e4], x.shape)}
    total = assert_as_stock(lambda s: s.run(tf.reduce_sum(x), feeds), **mode)
    assert total == np.inf


@pytest.mark.parametrize("mode", [{}, {"precision_mode": "allow_mix_precision"}])
def test_a_float16_convolution_sums_in_float32(mode):
    x = tf.placeholder(tf.float16, [1, 1, 3, 1])
    kernel = tf.ones([1, 1, 1, 1], tf.float16)
    (grad,) = tf.gradients(tf.nn.conv2d(x, kernel, 1, "SAME"), kernel)
    with device_session(**mode) as session:
        sums = [session.run(grad, {x: np.reshape([6e4, 6e4, s], x.shape)}) for s in (-6e4, 0)]
    assert np.ravel(sums).tolist() == [60000, np.inf]
