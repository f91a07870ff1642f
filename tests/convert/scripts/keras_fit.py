"""Keras's fit, with validation."""

import sys

import numpy as np
import tensorflow as tf
from tensorflow.keras import layers, models

rng = np.random.RandomState(0)
X = rng.randn(64, 6).astype("float32")
Y = (X[:, :1] * X[:, 1:2] > 0).astype("float32")

np.random.seed(5)
tf.set_random_seed(5)
start = [tf.glorot_uniform_initializer(seed) for seed in (1, 2)]
model = models.Sequential()
model.add(layers.Dense(8, "tanh", kernel_initializer=start[0], input_shape=(6,)))
model.add(layers.Dense(1, "sigmoid", kernel_initializer=start[1]))
model.compile("adam", "binary_crossentropy")
model.fit(X, Y, batch_size=4, epochs=3, validation_data=(X, Y), verbose=0)
model.predict(X, batch_size=16)
np.savez(sys.argv[1], *model.get_weights())
