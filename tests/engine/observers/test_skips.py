import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.npu_init import ExponentialUpdateLossScaleManager, NPULossScaleOptimizer
from tests.support import device_session


@pytest.mark.parametrize(("size", "updates", "warns"), [(1e5, 1, 1), (1, 1, 0), (1e5, 0, 0)])
def test_a_skipped_step_that_changes_state_says_so(graph, warnings_logged, size, updates, warns):
    x = tf.placeholder(tf.float32, [4, 2])
    y = tf.layers.batch_normalization(tf.layers.dense(x, 1), training=True)
    scaling = ExponentialUpdateLossScaleManager(8, 100)
    optimizer = NPULossScaleOptimizer(tf.train.AdamOptimizer(), scaling)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS) * updates):
        step = optimizer.minimize(tf.reduce_mean(tf.tanh(y)), tf.train.get_or_create_global_step())
    with device_session(precision_mode="allow_mix_precision") as session:
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            session.run(step, {x: size * np.arange(8).reshape(4, 2)})
    assert len(warnings_logged) == warns
    assert all("moving_mean and 1 other variable" in warning for warning in warnings_logged)
