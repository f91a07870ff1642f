"""What a user is told at the usual stumbles."""

import logging

import numpy as np
import pytest
import tensorflow as tf

from npu_bridge.estimator.npu import NPUEstimator, NPURunConfig
from npu_bridge.npu_init import (
    ExponentialUpdateLossScaleManager,
    FixedLossScaleManager,
    NPUAdamWOptimizer,
    NPULossScaleOptimizer,
)
from tests.support import device_session

pytestmark = pytest.mark.usefixtures("graph")


def train(folder, make_optimizer, counts=True, steps=3, **options):
    def model_fn(features, mode):
        loss = tf.reduce_mean(tf.layers.dense(features, 1, kernel_initializer="ones") ** 2)
        step = make_optimizer().minimize(loss, tf.train.get_global_step() if counts else None)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    estimator = NPUEstimator(model_fn, folder, NPURunConfig(**options))
    estimator.train(lambda: tf.data.Dataset.from_tensors([[1.0]]).repeat(steps))


@pytest.fixture
def tensorflows_log(monkeypatch):
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(tf.get_logger(), "handlers", [handler])
    monkeypatch.setattr("tensorflow.python.platform.tf_logging._log_counter_per_token", {})
    return lines


@pytest.mark.parametrize(("scale", "counts"), [(2**32, True), (1, False)])
def test_the_global_step_is_blamed_only_when_no_step_was_skipped(
    tmp_path, tensorflows_log, warnings_logged, scale, counts
):
    def optimizer():
        manager = ExponentialUpdateLossScaleManager(scale, 1000)
        return NPULossScaleOptimizer(tf.train.GradientDescentOptimizer(0.1), manager)

    train(tmp_path, optimizer, counts, precision_mode="force_fp16")
    assert any("overflow" in message for message in warnings_logged) == counts
    assert any("has not been increased" in line for line in tensorflows_log) != counts


def test_a_restore_names_the_slots_wanted_and_those_found(tmp_path):
    train(tmp_path, lambda: tf.train.MomentumOptimizer(0.1, 0.9))
    both = "lacks .*dense/bias/adam_m.*adam_v.* holds dense/bias/Momentum and 1 other"
    with pytest.raises(tf.errors.NotFoundError, match=both):
        train(tmp_path, lambda: NPUAdamWOptimizer(0.1, 0.1))


def test_adamw_logs_what_it_does_not_decay(tmp_path, monkeypatch):
    lines = []
    monkeypatch.setattr("npu_bridge.log.info", lines.append)
    train(tmp_path, lambda: NPUAdamWOptimizer(0.1, 0.1, exclude_from_weight_decay=["bias"]))
    assert "AdamW does not decay 1 of 2 variables: dense/bias." in lines


def test_loss_scaling_around_a_keras_optimizer_trains_as_that_does():
    def weights(wrap):
        with tf.Graph().as_default(), device_session():
            model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="ones")])
            model.compile(wrap(tf.keras.optimizers.Adam(0.1, clipnorm=0.5)), "mse")
            model.fit(np.eye(4), np.arange(4.0), epochs=5, shuffle=False, verbose=0)
            return model.get_weights()[0]

    scaled = weights(lambda opt: NPULossScaleOptimizer(opt, FixedLossScaleManager(8)))
    np.testing.assert_allclose(scaled, weights(lambda opt: opt), 1e-5)
    assert abs(scaled - 1).max() > 0.1


def test_keras_that_was_imported_first_is_replaced_or_named(run_python, monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS")
    done = run_python("""
        import keras
        from tensorflow import keras as lazy
        from keras.layers import *
        lazy.layers
        from tensorflow.keras import models
        from tensorflow.keras.layers import Dense
        class Mine(Dense): pass
        from npu_bridge.npu_init import *
        model = models.Sequential([Dense(1, input_shape=(1,)), keras.layers.Dense(1)])
        model.add(lazy.layers.Dense(1))
        model.compile("sgd", "mse")
        model.fit([1.0], [1.0], verbose=0)
    """)
    assert "script.py:9: UserWarning: Mine came from Keras 3" in done.stderr
