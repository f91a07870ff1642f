"""Trains a classifier of handwritten digits on several devices.

    npu-bridge run -n 2 examples/data_parallel.py

It needs the extras ``distributed`` and ``examples``.
"""

import numpy as np
from sklearn.datasets import load_digits

from npu_bridge.npu_init import NPUDistributedOptimizer, get_rank_id, get_rank_size, hccl_ops, tf

STEPS, BATCH, HELD_OUT = 600, 32, 360


def main() -> None:
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = np.float32(digits.data[order] / 16), digits.target[order]
    rows = tf.data.Dataset.from_tensor_slices((images[HELD_OUT:], labels[HELD_OUT:]))
    share = rows.shard(get_rank_size(), get_rank_id()).shuffle(1000, seed=0).repeat().batch(BATCH)
    x, y = share.make_one_shot_iterator().get_next()

    logits = tf.layers.dense(tf.layers.dense(x, 64, tf.nn.relu), 10)
    loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
    train_op = NPUDistributedOptimizer(tf.train.AdamOptimizer(0.01)).minimize(loss)

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(hccl_ops.broadcast(tf.trainable_variables(), root_rank=0))
        for step in range(1, STEPS + 1):
            _, value = session.run([train_op, loss])
            if step % 200 == 0:
                print(f"step {step}: loss {value:.3f}")
        guesses = session.run(logits, {x: images[:HELD_OUT]}).argmax(1)
    print(f"accuracy on {HELD_OUT} held-out digits: {np.mean(guesses == labels[:HELD_OUT]):.1%}")


if __name__ == "__main__":
    main()
