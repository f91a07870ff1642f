import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from npu_bridge.estimator import npu_ops
from npu_bridge.tbe import npu_vector_ops
from tests.ops.graphs import assert_close, assert_matches, each_float, new_session, normal
from tests.ops.support import each_kind

RATES = (0.9, 0.1, 0.999, 0.001)
LR, EPSILON, DECAY, STEPS = 0.05, 1e-3, 0.1, 3
norm = np.linalg.norm


def lars(w, g, limit=None):
    rate = 0.5 * norm(w) / (norm(g) + DECAY * norm(w) + 1e-5)
    return (rate if limit is None else min(rate / limit, 1)) * (g + DECAY * w)


@each_float
def test_lars_scales_each_gradient_even_where_squares_overflow_float16(dtype):
    operands = [normal(*shape, dtype=dtype, seed=k) for k, shape in enumerate([(3, 4), (5,)] * 2)]
    operands[2] *= 300
    assert_matches(
        lambda a, b, da, db: npu_ops.LARS([a, b], [da, db], DECAY, hyperpara=0.5),
        lambda a, b, da, db: [lars(a, da), lars(b, db)],
        operands,
    )


@pytest.mark.parametrize("learning_rate", [0.01, 10.0])
def test_lars_v2_clips_its_rate(learning_rate):
    assert_matches(
        lambda w, g: npu_ops.LARSV2(w, g, DECAY, learning_rate, 0.5, use_clip=True),
        lambda w, g: lars(w, g, learning_rate),
        [normal(6), normal(6, seed=1)],
    )


def adam(grad, v, m, param, step):
    return npu_ops.adam_apply_one_assign(grad, v, m, param, LR, *RATES, EPSILON)[0]


def adam_with_decay(grad, v, m, param, step):
    return npu_ops.adam_apply_one_with_decay_assign(grad, v, m, param, LR, *RATES, DECAY, EPSILON)


def lamb(grad, v, m, param, step):
    update, _, _ = npu_vector_ops.lamb_apply_optimizer_assign(
        grad, v, m, param, *RATES, EPSILON, tf.cast(step, tf.float32), 1.0, DECAY
    )
    norms = tf.norm(param.read_value()), tf.norm(update)
    return npu_vector_ops.lamb_apply_weight_assign(*norms, LR, update, param)


def reference(rule, grad, v, m, param, step):
    v, m = 0.999 * v + 0.001 * grad**2, 0.9 * m + 0.1 * grad
    if rule is lamb:
        update = m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + EPSILON) + DECAY * param
        return v, m, param - LR * norm(param) / norm(update) * update
    decay = DECAY if rule is adam_with_decay else 0
    return v, m, param - LR * (m / (np.sqrt(v) + EPSILON) + decay * param)


@each_float
@each_kind
@pytest.mark.parametrize("rule", [adam, adam_with_decay, lamb])
def test_a_rule_updates_its_variables_on_each_turn_of_a_loop(rule, resource, dtype):
    grad = normal(4, 3, dtype=dtype)
    state = [np.abs(normal(4, 3, dtype=dtype, seed=k)) for k in (1, 2, 3)]
    with new_session() as session:
        variables = [tf.Variable(value, use_resource=resource) for value in state]

        def turn(step):
            with tf.control_dependencies([step]):
                done = tf.group(rule(tf.constant(grad), *variables, step))
            with tf.control_dependencies([done]):
                return step + 1

        loop = tf.while_loop(lambda step: step <= STEPS, turn, [1])
        session.run(tf.global_variables_initializer())
        session.run(loop)
        actual = session.run(variables)
    for step in range(1, STEPS + 1):
        state = reference(rule, np.float64(grad), *map(np.float64, state), step)
    assert_close(actual, state, dtype)


@each_kind
def test_a_sparse_update_moves_a_zero_weight_only_in_the_branch_that_is_taken(resource):
    with new_session() as session:
        param, go = tf.Variable([0.0, 0.0], use_resource=resource), tf.placeholder(tf.bool, [])
        update = tf.IndexedSlices(tf.constant([2.0]), tf.constant([1]), tf.constant([2]))
        step = tf.cond(
            go,
            lambda: npu_vector_ops.lamb_apply_weight_assign(0.0, 2.0, 0.5, update, param),
            param.read_value,
        )
        session.run(param.initializer)
        seen = [session.run(step, {go: flag}).tolist() for flag in (False, True, False)]
    assert seen == [[0, 0], [0, -1], [0, -1]]


def test_bad_operands_are_named():
    with tf.Graph().as_default():
        x, variable = tf.ones([2]), tf.Variable([1.0, 2.0])
        with pytest.raises(TypeError, match="m is updated in place, so it must be a variable"):
            adam(x, variable, x, variable, 1)
        with pytest.raises(ValueError, match=r"grad must have the shape \(2,\), got \(1,\)"):
            adam(x[:1], variable, variable, variable, 1)
        with pytest.raises(ValueError, match="same length, got 1 and 0"):
            npu_ops.LARS([x], [], 0.1)
