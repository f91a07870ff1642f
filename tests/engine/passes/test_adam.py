"""Adam's updates in fewer passes, against a stock session."""

import numpy as np
import pytest
import tensorflow as tf

from tests.engine.passes.test_kernels import numbers
from tests.ops.support import needs_native
from tests.support import assert_as_stock, device_session, ops_run_by, outcome

pytestmark = [pytest.mark.usefixtures("graph"), needs_native]
each_kind = pytest.mark.parametrize("use_resource", [False, True])


def assert_trains_as_stock(step, feeds, kernel):
    def trained(session):
        session.run(tf.global_variables_initializer())
        ran = {op for feed in feeds for op in ops_run_by(session, step, feed)}
        return session.run(tf.global_variables()), any(kernel in op for op in ran)

    (ours, is_fused), (stock, _) = trained(device_session()), trained(tf.Session())
    assert is_fused
    for actual, expected in zip(ours, stock, strict=True):
        np.testing.assert_array_equal(actual, expected)


@each_kind
def test_a_dense_update_gives_stock_bits_also_of_odd_values(each_variant, use_resource):
    rng = np.random.default_rng(0)
    shapes = [(), (0,), (7,), (300, 256)]
    variables = [tf.Variable(numbers(rng, s), use_resource=use_resource) for s in shapes]
    grads = [tf.placeholder(tf.float32, shape) for shape in shapes]
    step = tf.train.AdamOptimizer(0.1).apply_gradients(zip(grads, variables, strict=True))
    feeds = [{grad: numbers(rng, grad.shape.as_list()) for grad in grads} for _ in range(3)]
    assert_trains_as_stock(step, feeds, "Npu")


def sparse_step(use_resource):
    table = tf.Variable(numbers(np.random.default_rng(0), (999, 37)), use_resource=use_resource)
    rows, ids = tf.placeholder(tf.float32, [50, 37]), tf.placeholder(tf.int32, [50])
    step = tf.train.AdamOptimizer(0.1).apply_gradients([(tf.IndexedSlices(rows, ids), table)])
    return step, rows, ids


@each_kind
def test_a_sparse_update_gives_stock_bits_also_of_odd_values(use_resource):
    rng, (step, rows, ids) = np.random.default_rng(1), sparse_step(use_resource)
    feeds = [{rows: numbers(rng, (50, 37)), ids: rng.integers(0, 99, 50)} for _ in range(4)]
    assert_trains_as_stock(step, feeds, "AdagradV2" if use_resource else "NpuDecay")


@each_kind
def test_a_sparse_updates_parts_can_be_fetched_but_not_fed(graph, use_resource):
    step, rows, ids = sparse_step(use_resource)
    products = [op.outputs[0] for op in graph.get_operations() if op.type == "Mul"]
    (change,) = (op.outputs[0] for op in graph.get_operations() if op.name.endswith("truediv_1"))
    feeds = {rows: np.ones((50, 37)), ids: np.arange(50)}

    def program(session):
        session.run(tf.global_variables_initializer())
        return [session.run([step, change, products], feeds) for _ in range(3)], outcome(
            session.run, step, feeds | {ids: [999] * 50}
        )

    assert_as_stock(program)
    with device_session() as session, pytest.raises(tf.errors.UnimplementedError, match="feed"):
        session.run(step, feeds | {change: np.ones((999, 37))})


@each_kind
@pytest.mark.parametrize("fault", ["gradient", "rate", "slot", "not initialized", "given twice"])
def test_adam_fails_as_stock_does(use_resource, fault):
    sizes = [3, 4 if fault == "slot" else 3, 3]
    starts = [tf.placeholder_with_default(tf.ones(size), None) for size in sizes]
    kind = {"validate_shape": False, "use_resource": use_resource}
    var, m, v = variables = [tf.Variable(start, **kind) for start in starts]
    grad = tf.placeholder_with_default(tf.ones(2 if fault == "gradient" else 3), None)
    rate = tf.placeholder_with_default([0.1, 0.2] if fault == "rate" else 0.1, None)
    handles = [
        x.handle if use_resource else x for x in (var, m, m if fault == "given twice" else v)
    ]
    step = (tf.raw_ops.ResourceApplyAdam if use_resource else tf.raw_ops.ApplyAdam)(
        **dict(zip(("var", "m", "v"), handles, strict=True)),
        beta1_power=0.9,
        beta2_power=0.99,
        beta1=0.9,
        beta2=0.99,
        epsilon=1e-8,
        lr=rate,
        grad=grad,
    )
    known = variables[:2] if fault == "not initialized" else variables

    def program(session):
        session.run([variable.initializer for variable in known])
        return outcome(session.run, step), session.run(known)

    failure, _ = assert_as_stock(program)
    assert isinstance(failure, type) == (fault != "given twice")


def test_a_like_formula_on_a_fed_value_is_left_alone():
    weight, squares = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, [2])
    step = weight.assign_sub(0.5 * weight / (tf.sqrt(squares) + 1))

    def program(session):
        session.run(weight.initializer)
        return session.run(step, {squares: [1, 9]})

    assert assert_as_stock(program).tolist() == [0.75, 1.75]
