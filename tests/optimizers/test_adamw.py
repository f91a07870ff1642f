import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import eager_mode
from npu_bridge.optimizers import NPUAdamWOptimizer
from tests.ops.support import assert_same, each_backend, each_kind, reference, using

START = np.array([[1.0, -2.0], [0.5, 3.0], [-1.5, 0.25]], np.float32)


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def train(session, op, steps):
    session.run(tf.global_variables_initializer())
    for _ in range(steps):
        session.run(op)


def expected(steps, lr=lambda step: 0.1, weight_decay=0.2, sign=1):
    """START after `steps` on the loss sum(w^2), in float64."""
    var, m, v = START, 0, 0
    for step in range(1, steps + 1):
        var, m, v = reference(
            var, sign * 2 * var, m, v, lr(step), 0.9, 0.999, weight_decay, 1e-8, step
        )
    return var


def loss(*weights):
    return sum(tf.reduce_sum(tf.square(weight)) for weight in weights)


@each_kind
@pytest.mark.parametrize("maximize", [False, True])
def test_follows_the_formula(session, resource, maximize):
    weight = tf.Variable(START, use_resource=resource)
    train(session, NPUAdamWOptimizer(0.1, 0.2, maximize=maximize).minimize(loss(weight)), 5)
    np.testing.assert_allclose(
        session.run(weight), expected(5, sign=-1 if maximize else 1), atol=1e-6
    )


@each_kind
def test_rate_and_decay_as_tensors_and_a_global_step_that_starts_late(session, resource):
    weight = tf.Variable(START, use_resource=resource)
    global_step = tf.Variable(100, trainable=False, use_resource=resource)
    optimizer = NPUAdamWOptimizer(1 / tf.cast(global_step, tf.float32), tf.constant(0.2))
    op = optimizer.minimize(loss(weight), global_step)
    train(session, op, 4)
    assert session.run(global_step) == 104
    assert tf.get_collection(tf.GraphKeys.TRAIN_OP) == [op]
    np.testing.assert_allclose(session.run(weight), expected(4, lambda n: 1 / (99 + n)), atol=1e-6)


@each_kind
def test_a_sparse_gradient_gives_what_its_dense_form_gives(session, resource):
    sparse, dense = (tf.Variable(START, use_resource=resource) for _ in "12")
    rows = [2, 0, 2]
    total = loss(tf.gather(sparse, rows), tf.gather(dense * 1, rows) @ tf.eye(2))
    optimizer = NPUAdamWOptimizer(0.1, 0.2)
    pairs = optimizer.compute_gradients(total)
    assert [isinstance(grad, tf.IndexedSlices) for grad, _ in pairs] == [True, False]
    train(session, optimizer.apply_gradients(pairs), 3)
    assert_same(*session.run([sparse, dense]))
    np.testing.assert_allclose(session.run(sparse)[1], START[1] * 0.98**3, rtol=1e-6)


def test_exclusions(session, warnings_logged):
    kernel, bias = tf.Variable(START, name="dense/kernel"), tf.Variable(START, name="dense/bias")
    optimizer = NPUAdamWOptimizer(0.1, 0.2, exclude_from_weight_decay=["bias$", "LayerNorm"])
    train(session, optimizer.minimize(loss(kernel, bias)), 3)
    np.testing.assert_allclose(session.run(kernel), expected(3), atol=1e-6)
    np.testing.assert_allclose(session.run(bias), expected(3, weight_decay=0), atol=1e-6)
    (warning,) = warnings_logged
    assert "'LayerNorm'" in warning


def test_a_single_pattern_is_not_read_as_letters(session):
    weight = tf.Variable(START, name="basis")
    optimizer = NPUAdamWOptimizer(0.1, 0.2, exclude_from_weight_decay="bias")
    train(session, optimizer.minimize(loss(weight)), 3)
    np.testing.assert_allclose(session.run(weight), expected(3), atol=1e-6)


@each_kind
def test_constraints_and_variables_of_unknown_shape(session, resource):
    start = tf.placeholder_with_default(START, None)
    weight = tf.Variable(start, validate_shape=False, constraint=tf.nn.relu, use_resource=resource)
    train(session, NPUAdamWOptimizer(0.1, 0.2).minimize(loss(weight)), 1)
    np.testing.assert_allclose(session.run(weight), np.maximum(expected(1), 0), atol=1e-6)


@each_kind
def test_a_resumed_run_equals_an_unbroken_one(session, tmp_path, resource):
    with tf.variable_scope("model"):
        weight = tf.get_variable("w", initializer=START, use_resource=resource)
    optimizer = NPUAdamWOptimizer(0.1)
    op, saver = optimizer.minimize(loss(weight)), tf.train.Saver()
    train(session, op, 3)
    path = saver.save(session, str(tmp_path / "model"))
    session.run(op)
    with tf.Session() as resumed:
        saver.restore(resumed, path)
        resumed.run(op)
        assert_same(resumed.run(weight), session.run(weight))
    assert optimizer.get_slot_names() == ["adam_m", "adam_v"]
    saved = [name for name, _ in tf.train.list_variables(path)]
    assert saved == ["adam_step", "model/w", "model/w/adam_m", "model/w/adam_v"]


@each_backend
def test_a_float16_weight_follows_the_float32_run(backend):
    # With float16 slots v would underflow to 0, and the zero gradient would divide m by epsilon.
    with eager_mode(), using(backend):
        weights = [tf.Variable([1.0], dtype=t, use_resource=True) for t in (tf.float16, tf.float32)]
        optimizer = NPUAdamWOptimizer()
        for grad in (1e-3, 0.0):
            optimizer.apply_gradients([([grad], weight) for weight in weights])
        assert optimizer.get_slot(weights[0], "adam_v").dtype == tf.float32
        half, single = (float(weight[0]) for weight in weights)
    assert single < 0.999
    assert abs(half - single) < 1e-3


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"beta1": 1}, ValueError, r"beta1 must be in \[0, 1\), got 1"),
        ({"learning_rate": None}, TypeError, "learning_rate must be a number, got None"),
        ({"exclude_from_weight_decay": ["("]}, ValueError, r"regular expressions, got '\('"),
        ({"exclude_from_weight_decay": 3}, TypeError, "regular expressions, got 3"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        NPUAdamWOptimizer(**arguments)


def test_bad_gradients(session):
    weight, optimizer = tf.Variable(START, name="w"), NPUAdamWOptimizer()
    for pairs, error, message in [
        ([(None, weight)], ValueError, "No gradients provided"),
        ([(START, weight)] * 2, ValueError, "got w:0 twice"),
        ([(START[0], weight)], ValueError, r"shape of w:0, \(3, 2\), got \(2,\)"),
        ([(START, tf.constant(START))], TypeError, "tf.Variables"),
        ([(1.0, tf.Variable(np.float64(1), name="d"))], TypeError, "d:0 must be .* got float64"),
    ]:
        with pytest.raises(error, match=message):
            optimizer.apply_gradients(pairs)


def test_in_a_tensorflow_2_program(run_python):
    run_python(
        """
        import numpy as np
        import tensorflow as tf
        from npu_bridge.ops import apply_adam_w, native
        from npu_bridge.optimizers import NPUAdamWOptimizer

        assert tf.executing_eagerly() and not hasattr(tf, "Session")

        def make():
            weight, optimizer = tf.Variable([1.0, -2.0], dtype=tf.float16), NPUAdamWOptimizer(0.1)
            step = lambda: optimizer.minimize(lambda: weight * weight, var_list=[weight])
            return weight, step, tf.train.Checkpoint(weight=weight, optimizer=optimizer)

        unbroken, step, checkpoint = make()
        step()
        path = checkpoint.save("./model")
        step(), step()

        resumed, step, checkpoint = make()
        checkpoint.restore(path)
        traced = tf.function(lambda: [step(), None][1], autograph=False).get_concrete_function()
        traced(), traced()
        np.testing.assert_array_equal(resumed, unbroken)
        np.testing.assert_allclose(resumed, [0.7, -1.7], atol=0.01)
        assert any("AdamW" in op.type for op in traced.graph.get_operations()) == native.available()

        var, m, v = (tf.keras.Variable(value) for value in (1.0, 0.0, 0.0))
        apply_adam_w(var, 1.0, m, v, 0.5, 0.9, 0.999, 0.0)
        np.testing.assert_allclose(var.numpy(), 0.5, atol=1e-6)
        """,
        env={"TF_USE_LEGACY_KERAS": "0"},
    )
