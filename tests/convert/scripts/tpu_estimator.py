"""A TPUEstimator, which takes its batch size from its parameters."""

import os
import sys

import numpy as np
import tensorflow as tf
from tensorflow.contrib import tpu

rng = np.random.RandomState(0)
X = rng.randn(64, 6).astype("float32")
Y = (X[:, :1] * X[:, 1:2] > 0).astype("float32")
USE_TPU = "TPU_FOR_TEST" in os.environ


def batches(params):
    rows = tf.data.Dataset.from_tensor_slices((X, Y)).repeat()
    return rows.batch(params["batch_size"], drop_remainder=True)


def model_fn(features, labels, mode, params):
    logits = tf.layers.dense(tf.layers.dense(features, 8, tf.nn.tanh), 1)
    loss = tf.losses.sigmoid_cross_entropy(labels, logits)
    optimizer = tf.train.GradientDescentOptimizer(0.5)
    if USE_TPU:
        optimizer = tpu.CrossShardOptimizer(optimizer)
    metrics = (lambda logits: {"mean": tf.metrics.mean(logits)}, [logits])
    step = optimizer.minimize(loss, tf.train.get_global_step())
    return tpu.TPUEstimatorSpec(mode, loss=loss, train_op=step, eval_metrics=metrics)


config = tpu.RunConfig(
    model_dir=f"{sys.argv[1]}.model",
    tf_random_seed=4,
    tpu_config=tpu.TPUConfig(iterations_per_loop=10),
)
estimator = tpu.TPUEstimator(
    model_fn=model_fn,
    config=config,
    use_tpu=USE_TPU,
    train_batch_size=16,
    eval_batch_size=8,
)
estimator.train(batches, max_steps=30)
estimator.evaluate(batches, steps=2)
names = [name for name in estimator.get_variable_names() if name.startswith("dense")]
np.savez(sys.argv[1], *map(estimator.get_variable_value, names))
