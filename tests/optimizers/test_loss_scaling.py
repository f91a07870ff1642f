import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_bridge.npu_init import (
    ExponentialUpdateLossScaleManager,
    FixedLossScaleManager,
    NPULossScaleOptimizer,
    NPUOptimizer,
    npu_plugin,
    util,
)
from tests.support import device_session


class Job:
    """Minimizes slope * w, so a slope of inf is a step that overflows."""

    def __init__(self, make_manager, wrap=NPULossScaleOptimizer, **options):
        with tf.Graph().as_default():
            self.slope = tf.placeholder(tf.float32, [])
            table = tf.Variable([[0.0], [0.0]], name="w")
            tf.Variable(0.0, name="unused")
            loss = self.slope * tf.reduce_sum(tf.gather(table, [1]))
            optimizer = wrap(tf.train.GradientDescentOptimizer(1.0), make_manager())
            self.train = optimizer.minimize(loss, tf.train.get_or_create_global_step())
            self.session = device_session(**options)
            self.session.run(tf.global_variables_initializer())

    def step(self, slope, fetch=()):
        return self.session.run([self.train, fetch], {self.slope: slope})[1]

    def read(self, *names):
        return [self.session.run(f"{name}:0").tolist() for name in names]


@settings(max_examples=15)
@given(st.lists(st.booleans(), max_size=30), st.integers(1, 4), st.integers(1, 3))
def test_the_scale_follows_the_published_rule(steps, grow_after, shrink_after):
    job = Job(lambda: ExponentialUpdateLossScaleManager(8, grow_after, shrink_after, 4, 0.5))
    scale, good, bad, applied = 8, 0, 0, 0
    for is_good in steps:
        assert job.step(1.0 if is_good else np.inf, "overflow_status_reduce_all:0") == is_good
        if is_good:
            applied += 1
            scale, good, bad = (
                (scale * 4, 0, 0) if good + 1 >= grow_after else (scale, good + 1, bad)
            )
        elif bad + 1 >= shrink_after:
            scale, good, bad = max(1, scale / 2), 0, 0
        else:
            good, bad = 0, bad + 1
        assert job.read("loss_scale", "good_steps", "bad_steps") == [scale, good, bad]
    assert job.read("global_step", "w") == [applied, [[0], [-applied]]]
    job.session.close()


@pytest.mark.parametrize(("start", "ratio"), [(2.0**127, 2), (4, 0)])
def test_growth_never_makes_the_scale_inf_or_zero(start, ratio):
    job = Job(lambda: ExponentialUpdateLossScaleManager(start, 1, incr_ratio=ratio))
    job.step(0.0)
    assert job.read("loss_scale") == [start]


@pytest.mark.parametrize("checks", [True, False])
def test_a_fixed_scale_skips_only_if_it_checks(checks):
    job = Job(lambda: FixedLossScaleManager(128, enable_overflow_check=checks))
    job.step(2.0)
    assert job.read("loss_scale", "w") == [128, [[0], [-2]]]
    job.step(np.nan)
    assert job.read("global_step") == [1 if checks else 2]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"loss_scale must be at least 1\. Received: 0\.5"):
        FixedLossScaleManager(0.5)
    with pytest.raises(ValueError, match="loss_scale_manager"):
        NPUOptimizer(tf.train.AdamOptimizer(), is_loss_scale=True)


def test_npu_optimizer_scales_and_averages():
    def wrap(opt, manager):
        return NPUOptimizer(opt, manager, is_distributed=True, is_loss_scale=True)

    job = Job(lambda: ExponentialUpdateLossScaleManager(2**32, 1000, 1, decr_ratio=0.5), wrap)
    job.step(1e30)
    job.step(3.0)
    assert job.read("loss_scale", "global_step", "w") == [2**31, 1, [[0], [-3]]]


def test_a_long_run_of_skips_warns_also_inside_a_loop(warnings_logged):
    job = Job(lambda: FixedLossScaleManager(2), iterations_per_loop=40)
    job.train = util.set_iteration_per_loop(job.session, job.train, 40)
    for slope in (np.inf, 1.0, np.inf):
        job.step(slope)
    assert warnings_logged == []
    job.step(np.inf)
    assert ["skipped 50 steps in a row" in message for message in warnings_logged] == [True]


def test_in_inf_mode_the_gradients_alone_decide(request):
    request.addfinalizer(lambda: npu_plugin.set_device_sat_mode(0))
    npu_plugin.set_device_sat_mode(1)
    job = Job(lambda: FixedLossScaleManager(2))
    job.step(np.inf)
    assert job.read("global_step") == [0]
    assert not [op for op in job.session.graph.get_operations() if "overflow_status" in op.name]


def test_names_are_in_the_callers_scope_and_attributes_are_forwarded(graph):
    inner = tf.train.MomentumOptimizer(0.25, 0.9)
    optimizer = NPULossScaleOptimizer(inner, ExponentialUpdateLossScaleManager(4, 10))
    weight = tf.Variable(1.0)
    pairs = optimizer.compute_gradients(weight**2)
    with tf.name_scope("apply_grads"):
        optimizer.apply_gradients(iter(pairs))
    assert graph.get_tensor_by_name("apply_grads/overflow_status_reduce_all:0").dtype == tf.bool
    assert optimizer._learning_rate == 0.25
    assert optimizer.get_slot(weight, "momentum") is inner.get_slot(weight, "momentum") is not None
    assert isinstance(optimizer, tf.contrib.mixed_precision.LossScaleOptimizer)
    assert tf.trainable_variables() == [weight]
