import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.helper.helper import get_gen_ops
from npu_bridge.npu_init import (
    ExponentialUpdateLossScaleManager,
    FixedLossScaleManager,
    NPULossScaleOptimizer,
    npu_plugin,
)
from tests.support import device_session, regression_data

ops = get_gen_ops()


@pytest.fixture
def session():
    with device_session(precision_mode="force_fp16") as session:
        yield session


def is_raised(session):
    return session.run(ops.npu_get_float_status_v2()).any()


def test_overflow_saturates_and_raises_the_flag_until_it_is_cleared(either_rounder, session):
    x = tf.placeholder(tf.float32)
    y = x * 300.0
    assert session.run(y, {x: [200, np.inf]}).tolist() == [60000, np.inf]
    assert not is_raised(session)
    assert session.run(y, {x: [300, -300]}).tolist() == [65504, -65504]
    session.run(y, {x: 1})
    assert is_raised(session)
    session.run(ops.npu_clear_float_status_v2())
    assert not is_raised(session)


def test_in_inf_mode_overflow_gives_inf(either_rounder, session, request):
    x = tf.placeholder(tf.float32)
    y = x * 300.0
    session.run(y, {x: 1})
    request.addfinalizer(lambda: npu_plugin.set_device_sat_mode(0))
    npu_plugin.set_device_sat_mode(1)
    assert session.run(y, {x: -300}) == -np.inf
    assert not is_raised(session)


def test_the_old_status_ops_fill_their_buffer(either_rounder, session):
    x = tf.placeholder(tf.float32)
    buffer = ops.npu_alloc_float_status()
    y = x * 300.0
    with tf.control_dependencies([y]):
        zeros = ops.npu_clear_float_status(ops.npu_get_float_status(buffer))
    is_clean = tf.reduce_all(tf.equal(buffer, zeros))
    verdicts = [session.run([y, is_clean], {x: value})[1] for value in (1, 300, 1)]
    assert verdicts == [True, False, True]


def test_a_constant_is_clamped_and_raises_no_flag(either_rounder, session):
    x = tf.placeholder(tf.float32, [None])
    clamped = session.run([x * -1e9, x * (tf.ones_like(x) * 1e4 * 1e4)], {x: [1]})
    assert np.ravel(clamped).tolist() == [-65504, 65504]
    assert not is_raised(session)


def test_a_tensor_that_the_script_declares_float16_overflows_to_inf(session):
    x = tf.placeholder(tf.float16)
    assert session.run(x * x, {x: 300}) == np.inf


def train(loss, manager, steps, mode="allow_mix_precision", rate=0.1):
    """The losses before and after, the steps that were applied, and the final scale."""
    optimizer = tf.train.GradientDescentOptimizer(rate)
    if manager is not None:
        optimizer = NPULossScaleOptimizer(optimizer, manager)
    step = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    with device_session(precision_mode=mode) as session:
        session.run(tf.global_variables_initializer())
        before = session.run(loss)
        for _ in range(steps):
            session.run(step)
        return before, *session.run([loss, "global_step:0"])


def regression_loss():
    x, y = (tf.placeholder_with_default(v, v.shape) for v in regression_data())
    return tf.losses.mean_squared_error(y, tf.layers.dense(x, 1, use_bias=False))


def usual_manager():
    return ExponentialUpdateLossScaleManager(2**32, 1000, 2, decr_ratio=0.5)


@pytest.mark.parametrize("mode", ["allow_mix_precision", "force_fp16", "allow_fp32_to_fp16"])
def test_a_scale_of_2_to_the_32_backs_off_and_then_trains(mode):
    before, after, applied = train(regression_loss(), usual_manager(), 100, mode)
    assert 50 < applied < 75
    assert after < before / 1000


def test_a_fixed_scale_that_is_too_high_skips_every_step():
    assert train(regression_loss(), FixedLossScaleManager(2**32), 5, "force_fp16")[2] == 0


@pytest.mark.parametrize("scaled", [False, True])
def test_tiny_gradients_are_lost_without_loss_scaling(scaled):
    manager = FixedLossScaleManager(2**30) if scaled else None
    before, after, _ = train(regression_loss() * 1e-9, manager, 30, rate=1e8)
    assert after < before / 1000 if scaled else after == before


@pytest.mark.parametrize("mode", ["allow_mix_precision", "force_fp16"])
def test_attention_with_a_mask_of_minus_1e9_trains(mode):
    tf.set_random_seed(1)
    rng = np.random.default_rng(0)
    x = tf.placeholder_with_default(rng.normal(size=(4, 6, 8)).astype(np.float32), (4, 6, 8))
    mask = tf.placeholder_with_default(np.float32([1, 1, 1, 1, 0, 0]), [6])
    query, key, value = (tf.layers.dense(x, 8) for _ in range(3))
    scores = tf.matmul(query, key, transpose_b=True) - 20  # Far enough to pass the clamped mask.
    attended = tf.matmul(tf.nn.softmax(scores + (1 - mask) * -1e9), value)
    loss = tf.losses.mean_squared_error(tf.ones_like(x), attended)
    before, after, applied = train(loss, usual_manager(), 120, mode)
    assert applied > 70
    assert after < before / 5
