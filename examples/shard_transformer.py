"""Run a transformer that is too big for one small device on four.

python examples/shard_transformer.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import ge, runtime

TOKENS, VOCABULARY, HEADS = 16, 1000, 4


def transformer(layers=8, width=128, store=tf.constant, batch=None):
    """Build a language model with random weights, and return its input and its logits."""
    rng = np.random.default_rng(0)

    def weight(*shape):
        return store(rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5))

    def dense(x, units):
        rows = tf.reshape(x, [-1, x.shape[-1]])
        rows = tf.nn.bias_add(tf.matmul(rows, weight(int(x.shape[-1]), units)), weight(units))
        return tf.reshape(rows, [-1, TOKENS, units])

    def norm(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-6)

    def by_head(x):
        return tf.transpose(tf.reshape(x, [-1, TOKENS, HEADS, width // HEADS]), [0, 2, 1, 3])

    def attention(x):
        queries, keys, values = (by_head(dense(x, width)) for _ in range(3))
        scores = tf.matmul(queries, keys, transpose_b=True) / (width // HEADS) ** 0.5
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), values), [0, 2, 1, 3])
        return dense(tf.reshape(mixed, [-1, TOKENS, width]), width)

    ids = tf.placeholder(tf.int32, [batch, TOKENS], "ids")
    x = tf.gather(weight(VOCABULARY, width), ids) + weight(TOKENS, width)
    for _ in range(layers):
        x += attention(norm(x))
        x += dense(tf.nn.relu(dense(norm(x), 4 * width)), width)
    return ids, tf.identity(dense(norm(x), VOCABULARY), "logits")


def main():
    runtime.configure(device_memory="3MiB")
    ids = np.random.default_rng(1).integers(VOCABULARY, size=(2, TOKENS))
    with tf.Graph().as_default() as graph, tf.Session() as host:
        fed, logits = transformer()
        expected = host.run(logits, {fed: ids})

    with tempfile.TemporaryDirectory() as folder:
        option_file = Path(folder, "graph_parallel_option.json")
        parallel = {
            "global_batch_size": len(ids),
            "pipeline_parallel_option": {"is_enabled": True, "pipe_stage_num": 2},
            "tensor_parallel_option": {"is_enabled": True, "tensor_parallel_size": 2},
        }
        option_file.write_text(json.dumps(parallel))
        options = {
            "ge.enableGraphParallel": "1",
            "ge.graphParallelOptionPath": str(option_file),
            "ge.exec.modelDeployMode": "SPMD",
        }
        with ge.Session(options) as session:
            session.add_graph(1, ge.Graph("transformer", graph, [fed], [logits]))
            try:
                session.run_graph(1, [ids])
            except ge.GeError as error:
                print(f"On one device: {error}")
            session.shard_graphs()
            session.save_graphs_to_pb(folder)
            print("Sharded into", *map(session.graph_name, session.sharded_ids(1)))

        with ge.load_sharded(folder) as model:
            [found] = model.run(1, [ids])
            for device in map(runtime.get_device, range(4)):
                print(f"NPU {device.id} holds {runtime.format_bytes(device.memory.used)}")
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    print(f"On four devices, it differs from TensorFlow by {abs(found - expected).max():.1e}")


if __name__ == "__main__":
    main()
