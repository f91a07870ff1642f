"""A monitored session with dropout, and TensorFlow under other names."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf1
from tensorflow.compat.v1 import train as tr

rng = np.random.RandomState(0)
X = rng.randn(64, 6).astype("float32")
Y = (X[:, :1] * X[:, 1:2] > 0).astype("float32")


class Save(tr.SessionRunHook):
    def end(self, session):
        np.savez(sys.argv[1], *session.run(tf1.trainable_variables()))


def main():
    tf1.set_random_seed(2)
    rows = tf1.data.Dataset.from_tensor_slices((X, Y)).shuffle(64).repeat()
    x, y = tf1.data.make_one_shot_iterator(rows.batch(16, drop_remainder=True)).get_next()
    with tf1.device("/device:CPU:0"):
        hidden = tf1.nn.dropout(tf1.layers.dense(x, 8, tf1.nn.relu), rate=0.25)
    loss = tf1.losses.sigmoid_cross_entropy(y, tf1.layers.dense(hidden, 1))
    step = tr.MomentumOptimizer(0.1, 0.9).minimize(loss, tr.get_or_create_global_step())
    with tr.MonitoredTrainingSession(hooks=[tr.StopAtStepHook(30), Save()]) as session:
        while not session.should_stop():
            session.run(step)


if __name__ == "__main__":
    main()
