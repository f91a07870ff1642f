"""Programs with dense layers, convolutions and batch norm that are wider than one vector."""

import math

import numpy as np
import tensorflow as tf

from tests.differential.models import numbers
from tests.differential.sides import tensorflow_set_to

_WIDTHS = (7, 16, 17, 40, 70)


def run(rng, side):
    with tensorflow_set_to(control_flow_v2=False):
        shape = (rng.randint(5, 12), rng.randint(5, 12), rng.choice(_WIDTHS))
        images = tf.placeholder(tf.float32, [None, *shape])
        network = _Network(rng)
        # A later batch norm would cancel an earlier bias, and leave it a gradient of mostly noise.
        hidden = network.convolution(images, is_normalized=rng.random() < 0.4)
        if rng.random() < 0.5:
            hidden = network.convolution(hidden)
        rows = tf.reshape(hidden, [-1, math.prod(hidden.shape[1:3]), hidden.shape[3]])
        if rng.random() < 0.5:
            rows = tf.nn.softmax(tf.matmul(rows, rows, transpose_b=True) / 8) @ rows
        hidden = tf.reshape(rows, [-1, rows.shape[2]])
        for _ in range(rng.randint(1, 2)):
            hidden = network.dense(hidden)
        loss = tf.reduce_mean(tf.square(hidden - 0.5))
        gradients = tf.gradients(loss, [images, *tf.trainable_variables()])
        fetches = [loss, gradients, network.rectified]
        with tf.control_dependencies(tf.nest.flatten(fetches)):
            step = tf.train.MomentumOptimizer(0.05, 0.9).apply_gradients(
                zip(gradients[1:], tf.trainable_variables(), strict=True)
            )

        with tf.Session(config=side.config(rng)) as session:
            session.run(tf.global_variables_initializer())
            for _ in range(3):
                batch = numbers(rng, (rng.randint(3, 9), *shape))
                if rng.random() < 0.05:
                    batch.flat[rng.randrange(batch.size)] = rng.choice([np.nan, np.inf])
                side.note("step", lambda x: session.run([fetches, step], {images: x})[0], batch)
            side.note("weights", session.run, tf.trainable_variables())


class _Network:
    """It trains through tanh alone: at a ReLU's kink, a sum's last bit decides a whole gradient."""

    def __init__(self, rng):
        self.rng, self.rectified = rng, []

    def convolution(self, x, is_normalized=False):
        rng, filters = self.rng, self.rng.choice(_WIDTHS)
        taps = [rng.randint(1, min(3, size - 1)) for size in x.shape[1:3]]
        kernel = self._kernel(*taps, x.shape[3], filters)
        strides, padding = rng.choice([1, 1, 2]), rng.choice(["SAME", "VALID"])

        def convolve(x):
            return tf.nn.conv2d(x, kernel, strides, padding)

        if is_normalized:
            scale, offset = self._bias(filters) + 1, self._bias(filters)
            return tf.tanh(tf.nn.fused_batch_norm(convolve(x), scale, offset)[0])
        return self._biased(convolve, x, filters)

    def dense(self, x):
        units, is_turned = self.rng.choice(_WIDTHS), self.rng.random() < 0.3
        kernel = self._kernel(x.shape[1], units)
        kernel = tf.transpose(kernel) if is_turned else kernel
        return self._biased(lambda x: tf.matmul(x, kernel, transpose_b=is_turned), x, units)

    def _biased(self, product, x, units):
        bias = self._bias(units)
        self.rectified.append(tf.nn.relu(tf.nn.bias_add(product(-x), bias)))
        return tf.tanh(tf.nn.bias_add(product(x), bias))

    def _kernel(self, *shape):
        return tf.Variable(numbers(self.rng, shape) / math.sqrt(math.prod(shape[:-1])))

    def _bias(self, units):
        return tf.Variable(numbers(self.rng, [units]) / 10)
