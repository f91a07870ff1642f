"""Two towers with loss scaling, in a plain session."""

import sys

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(0)
X = rng.randn(64, 6).astype("float32")
Y = (X[:, :1] * X[:, 1:2] > 0).astype("float32")

tf.set_random_seed(1)
x, y = tf.placeholder(tf.float32, [8, 6]), tf.placeholder(tf.float32, [8, 1])
losses = []
for i, (rows, labels) in enumerate(zip(tf.split(x, 2), tf.split(y, 2), strict=True)):
    with tf.device(f"/gpu:{i}"), tf.variable_scope("net", reuse=i > 0):
        logits = tf.layers.dense(tf.layers.dense(rows, 8, tf.nn.tanh, name="a"), 1, name="b")
        losses.append(tf.losses.sigmoid_cross_entropy(labels, logits))
manager = tf.contrib.mixed_precision.ExponentialUpdateLossScaleManager(128, 5)
optimizer = tf.contrib.mixed_precision.LossScaleOptimizer(tf.train.AdamOptimizer(0.01), manager)
step = optimizer.minimize(tf.add_n(losses))

config = tf.ConfigProto(allow_soft_placement=True)
config.gpu_options.allow_growth = True
with tf.Session(config=config) as sess:
    sess.run(tf.global_variables_initializer())
    for start in range(0, 64, 8):
        sess.run(step, {x: X[start : start + 8], y: Y[start : start + 8]})
    np.savez(sys.argv[1], *sess.run(tf.trainable_variables()))
