"""An Estimator that trains, evaluates and exports."""

import sys

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(0)
X = rng.randn(64, 6).astype("float32")
Y = (X[:, :1] * X[:, 1:2] > 0).astype("float32")


def batches():
    rows = tf.data.Dataset.from_tensor_slices(({"x": X}, Y))
    return rows.shuffle(64).repeat().batch(16, drop_remainder=True)


def model_fn(features, labels, mode):
    logits = tf.layers.dense(tf.layers.dense(features["x"], 8, tf.nn.tanh), 1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, logits)
    loss = tf.losses.sigmoid_cross_entropy(labels, logits)
    step = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)


config = tf.estimator.RunConfig(f"{sys.argv[1]}.model", 3)
estimator = tf.estimator.Estimator(model_fn, config=config)
estimator.train(batches, steps=30)
estimator.evaluate(batches, steps=4)
inputs = {"x": tf.placeholder(tf.float32, [None, 6])}
serving = tf.estimator.export.build_raw_serving_input_receiver_fn(inputs)
estimator.export_saved_model(f"{sys.argv[1]}.export", serving)
names = [name for name in estimator.get_variable_names() if name.startswith("dense")]
np.savez(sys.argv[1], *map(estimator.get_variable_value, names))
