"""Horovod. Each rank has its own seed and its share of every batch."""

import sys

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

rng = np.random.RandomState(0)
X = rng.randn(64, 6).astype("float32")
Y = (X[:, :1] * X[:, 1:2] > 0).astype("float32")

hvd.init()
tf.set_random_seed(6 + hvd.rank())
rows = tf.data.Dataset.from_tensor_slices((X, Y)).shard(hvd.size(), hvd.rank()).repeat()
x, y = rows.batch(16 // hvd.size(), drop_remainder=True).make_one_shot_iterator().get_next()
loss = tf.losses.sigmoid_cross_entropy(y, tf.layers.dense(tf.layers.dense(x, 8, tf.nn.tanh), 1))
optimizer = hvd.DistributedOptimizer(tf.train.AdamOptimizer(0.01), compression=hvd.Compression.none)
step = optimizer.minimize(loss, tf.train.get_or_create_global_step())

config = tf.ConfigProto()
config.gpu_options.visible_device_list = str(hvd.local_rank())
hooks = [hvd.BroadcastGlobalVariablesHook(0)]
with tf.train.MonitoredTrainingSession(hooks=hooks, config=config) as session:
    for _ in range(10):
        session.run(step)
    weights = session.run(tf.trainable_variables())
if hvd.rank() == 0:
    np.savez(sys.argv[1], *weights)
