"""Forward graphs of random ops. Most of their tensors are [batch, a, b], with small sizes."""

import numpy as np
import tensorflow.compat.v1 as tf


class RandomGraph:
    def __init__(self, seed, batch):
        self.rng = np.random.default_rng(seed)
        self.x = tf.placeholder(tf.float32, [batch, 4, 6], "x")
        self.ids = tf.placeholder(tf.int32, [batch, 4], "ids")
        self.pool = [self.x, tf.identity(self.x) + tf.gather(self.weight(9, 6), self.ids)]
        steps = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("step_")]
        for index in range(12):
            step = self.step_dense if index % 3 == 0 else self.pick(steps)
            self.pool.append(tf.tanh(step(self.pool[-1])))
        end = self.pick([tf.identity, tf.reduce_mean, tf.shape, lambda t: tf.reduce_sum(t, 0)])
        self.inputs, self.outputs = [self.x, self.ids], [self.pool[-1], end(self.pick(self.pool))]

    def values(self, rows):
        return [
            self.rng.standard_normal((rows, 4, 6), np.float32),
            self.rng.integers(9, size=(rows, 4), dtype=np.int32),
        ]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def weight(self, *shape):
        value = self.rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        kind = self.rng.integers(4)
        if kind == 3:
            return tf.transpose(tf.constant(value.T))
        return tf.constant(value) if kind == 2 else tf.Variable(value, use_resource=bool(kind))

    def size(self):
        return self.pick([3, 4, 6, 8, 48])

    def step_dense(self, x):
        (_, a, b), units = x.shape.as_list(), self.size()
        flips = self.pick([False, True])
        w = self.weight(units, b) if flips else self.weight(b, units)
        rows = tf.matmul(tf.reshape(x, [-1, b]), w, transpose_b=flips)
        return tf.reshape(tf.nn.bias_add(rows, self.weight(units)), [-1, a, units])

    def step_batched_dense(self, x):
        return tf.matmul(x, self.weight(int(x.shape[2]), self.size()))

    def step_einsum(self, x):
        wide = tf.einsum("...b,bcd->...cd", x, self.weight(int(x.shape[2]), 4, 2))
        return tf.einsum("nacd,cde->nae", wide, self.weight(4, 2, self.size()))

    def step_tensordot(self, x):
        return tf.ensure_shape(
            tf.tensordot(x, self.weight(int(x.shape[2]), 6), 1), [*x.shape[:2], 6]
        )

    def step_reshaped_weights(self, x):
        width, heads, size = int(x.shape[2]), self.pick([1, 2, 3, 4]), self.pick([2, 6])
        wide = tf.nn.relu(x @ tf.reshape(self.weight(width, heads, size), [width, -1]))
        return wide @ tf.reshape(self.weight(size, heads, 6), [-1, 6])

    def step_batch_norm(self, x):
        ones = tf.ones([x.shape[2]])
        y, mean, _ = tf.nn.fused_batch_norm(x[:, :, None], ones, ones, epsilon=1.0)
        return y[:, :, 0] + mean

    def step_attention(self, x):
        return tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 8) @ x

    def step_skip(self, x):
        return x * self.pick([t for t in self.pool if t.shape[1:] == x.shape[1:]])

    def step_transpose(self, x):
        return tf.transpose(x, [0, 2, 1])

    def step_batch_inside(self, x):
        moved = tf.transpose(x, [1, 0, 2])
        flat = tf.reshape(moved, [x.shape[1], -1]) * 2
        back = tf.transpose(tf.reshape(flat, tf.shape(moved, out_type=tf.int64)), [1, 0, 2])
        return tf.ensure_shape(back, x.shape)

    def step_dynamic_reshape(self, x):
        flat = tf.reshape(x, [tf.shape(x)[0], -1])
        return tf.reshape(tf.nn.relu(flat), [tf.shape(flat)[0], x.shape[2], x.shape[1]])

    def step_reduce(self, x):
        reduce = self.pick([tf.reduce_mean, tf.reduce_max, tf.reduce_sum])
        axis = self.pick([0, 1, -1])
        if self.pick([False, True]):
            return x - reduce(x, axis, keepdims=True) / 8
        return x - tf.expand_dims(reduce(x, axis), axis) / 8

    def step_mix_rows(self, x):
        return self.pick([lambda: tf.cumsum(x), lambda: x[::-1], lambda: x + x[:1]])()

    def step_by_position(self, x):
        return x + tf.cast(tf.range(tf.shape(x)[0]), tf.float32)[:, None, None] / 4

    def step_position_embedding(self, x):
        _, a, b = x.shape.as_list()
        first = tf.slice(self.weight(a + 2, b), [1, 0], [a, -1])
        return tf.slice(x, [0, 0, 0], [-1, a, b]) + first + self.weight(a + 2, b)[:a]

    def step_slice_and_concat(self, x):
        return tf.concat([x[..., 1:], x[:, :, :1]], -1) + x[:, 0][:, None]

    def step_split_and_stack(self, x):
        first, rest = tf.split(x, [1, -1], 1)
        rest = tf.stack(tf.unstack(rest, axis=2), 2) + tf.squeeze(first, [1])[:, None, :]
        return tf.concat([rest, first], 1)

    def step_pad(self, x):
        return tf.pad(x, [[0, 0], [1, 1], [0, 0]])

    def step_select(self, x):
        chosen = tf.where(tf.equal(self.ids[:, 0] % 2, 0), x, -x)
        return tf.where_v2(self.ids[:, :1, None] > 4, chosen, tf.zeros_like(x) + 0.5)

    def step_one_hot(self, x):
        return x + tf.one_hot(self.ids[:, :1], x.shape[2])

    def step_convolution(self, x):
        image = tf.nn.conv2d(x[..., None], self.weight(2, 2, 1, 3), 1, "SAME")
        image, *_ = tf.nn.fused_batch_norm(image, *[[1.0] * 3] * 4, is_training=False)
        return tf.reduce_mean(tf.nn.max_pool2d(image, 2, 1, "SAME"), 3)

    def step_loop(self, x):
        w = self.weight(*x.shape.as_list()[2:] * 2)
        return tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, tf.tanh(h @ w)), (0, x))[1]

    def step_cond(self, x):
        return tf.cond(self.ids[0, 0] > 4, lambda: x * 2, lambda: tf.sin(x))

    def step_scan(self, x):
        steps = tf.scan(lambda total, row: total / 2 + row, tf.transpose(x, [1, 0, 2]))
        return tf.ensure_shape(tf.transpose(steps, [1, 0, 2]), x.shape)

    def step_checked(self, x):
        with tf.control_dependencies([tf.assert_less(x, 1e6)]):
            return x + 0.1

    def step_shared_noise(self, x):
        noise = tf.random_uniform(tf.shape(x), 0, 8, tf.int32)
        return x * tf.cast(noise - (noise + 0) + 1, tf.float32)
