"""Find why a small transformer fails in mixed precision with `compare`, and mend it.

The model learns to reverse sequences. As in many language models, its residual stream holds values
in the hundreds. Float16 holds those, but not the squares that its normalization takes of them.

python examples/port_transformer.py [FOLDER]    # FOLDER keeps the dumps, mixlist and HTML report
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from npu_bridge.npu_init import tf

# isort: split
import numpy as np

STEPS, BATCH_SIZE = 150, 32
WORDS, LENGTH, WIDTH = 16, 6, 32
STREAM_SIZE = 1000


def normalized(x):
    return x * tf.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6)


def attention(x):
    query, key, value = (tf.layers.dense(x, WIDTH) for _ in range(3))
    weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / WIDTH**0.5)
    return tf.layers.dense(tf.matmul(weights, value), WIDTH)


def transformer(tokens):
    words = tf.layers.dense(tf.one_hot(tokens, WORDS), WIDTH, use_bias=False)
    x = (words + tf.get_variable("positions", [LENGTH, WIDTH])) * STREAM_SIZE * 4
    x += attention(normalized(x)) * STREAM_SIZE
    hidden = tf.layers.dense(normalized(x), 2 * WIDTH, tf.nn.relu)
    x += tf.layers.dense(hidden, WIDTH) * STREAM_SIZE
    return tf.layers.dense(normalized(x), WORDS)


def train(title, dump_path, **options):
    """Train with `options`, dump the first step, and print the final loss and accuracy."""
    dump_path.mkdir(parents=True)
    config = tf.ConfigProto()
    npu = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    npu.parameter_map["enable_dump"].b = True
    for key, value in {"dump_path": dump_path, "dump_step": "0", **options}.items():
        npu.parameter_map[key].s = str(value).encode()

    with tf.Graph().as_default(), tf.Session(config=config) as sess:
        tf.set_random_seed(0)
        tokens = tf.placeholder(tf.int32, [BATCH_SIZE, LENGTH], "tokens")
        logits, labels = transformer(tokens), tf.reverse(tokens, [1])
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        right = tf.equal(tf.argmax(logits, -1, output_type=tf.int32), labels)
        train_op = tf.train.AdamOptimizer(0.003).minimize(loss)

        rng = np.random.default_rng(0)
        sess.run(tf.global_variables_initializer())
        for _ in range(STEPS):
            batch = {tokens: rng.integers(0, WORDS, (BATCH_SIZE, LENGTH))}
            _, last_loss, last_right = sess.run([train_op, loss, right], batch)
    print(f"{title}: loss {last_loss:.4f}, accuracy {last_right.mean():.3f}", flush=True)


def compare(*arguments):
    command = [sys.executable, "-m", "npu_bridge", "compare", "--top", "0", *map(str, arguments)]
    print("\n$ npu-bridge", *command[3:], flush=True)
    subprocess.run(command, check=False)
    print()


def port(folder):
    exact, mixed, mended = (folder / name for name in ("float32", "mixed", "mended"))
    mixlist = folder / "mixlist.json"
    train("float32", exact)
    train("mixed", mixed, precision_mode="allow_mix_precision")
    compare(exact, mixed, "--mixlist", mixlist, "--html", folder / "comparison.html")
    train(
        "mixed, with the list", mended, precision_mode="allow_mix_precision", modify_mixlist=mixlist
    )
    compare(exact, mended)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        port(Path(sys.argv[1] if sys.argv[1:] else scratch))
