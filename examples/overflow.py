"""A model that trains in float32 and overflows in float16, for ``npu-bridge check`` to find.

It classifies sensor readings, which are in the thousands. Float16 holds those, but not their
squares. FILE below is the suggested_mixlist.json that the check writes.

python examples/overflow.py                                     # trains
python examples/overflow.py --precision_mode force_fp16         # does not
npu-bridge check examples/overflow.py --precision_mode force_fp16
python examples/overflow.py --precision_mode allow_mix_precision --modify_mixlist FILE
"""

import argparse

from npu_bridge.npu_init import tf

# isort: split
import numpy as np

STEPS = 300
BATCH_SIZE = 64
SENSORS = 16


def make_batch(rng):
    """Make random readings, labelled by which half of the sensors is louder."""
    labels = rng.integers(0, 2, BATCH_SIZE)
    louder = (np.arange(SENSORS) < SENSORS // 2) == labels[:, None]
    gain = rng.uniform(2000, 4000, (BATCH_SIZE, 1))
    return gain * rng.normal(size=(BATCH_SIZE, SENSORS)) * np.where(louder, 3, 1), labels


def model(readings):
    power = tf.square(readings)
    share = power / tf.reduce_mean(power, axis=1, keepdims=True)
    return tf.layers.dense(share, 2)


def session_config(args):
    config = tf.ConfigProto()
    npu = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    npu.parameter_map["precision_mode"].s = args.precision_mode.encode()
    if args.modify_mixlist:
        npu.parameter_map["modify_mixlist"].s = args.modify_mixlist.encode()
    return config


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--precision_mode", default="must_keep_origin_dtype")
    parser.add_argument("--modify_mixlist")
    args = parser.parse_args()

    tf.set_random_seed(0)
    readings = tf.placeholder(tf.float32, [BATCH_SIZE, SENSORS], "readings")
    labels = tf.placeholder(tf.int64, [BATCH_SIZE], "labels")
    logits = model(readings)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
    train_op = tf.train.AdamOptimizer(0.02).minimize(loss)

    rng = np.random.default_rng(0)

    def feeds():
        return dict(zip((readings, labels), make_batch(rng), strict=True))

    with tf.Session(config=session_config(args)) as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(STEPS):
            sess.run(train_op, feeds())
        print(f"accuracy: {np.mean([sess.run(accuracy, feeds()) for _ in range(20)]):.3f}")


if __name__ == "__main__":
    main()
