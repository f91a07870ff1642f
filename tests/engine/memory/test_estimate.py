"""The estimate against TensorFlow's allocator. ``pytest -s`` prints the figures."""

import numpy as np
import pytest
import tensorflow as tf

import benchmarks.models
from npu_bridge import engine
from tests.support import device_session, mostly_long

pytestmark = pytest.mark.usefixtures("graph")


def classify(features, labels):
    return tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(features, 10))


def mlp(x, labels):
    for _ in range(4):
        x = tf.layers.dense(x, 256, tf.nn.relu)
    return classify(x, labels)


def cnn(x, labels):
    for filters in (16, 32, 64):
        for _ in range(2):
            x = tf.layers.conv2d(x, filters, 3, padding="same", use_bias=False)
            x = tf.nn.relu(tf.layers.batch_normalization(x, training=True))
        x = tf.layers.max_pooling2d(x, 2, 2)
    return classify(tf.reduce_mean(x, [1, 2]), labels)


def transformer(x, labels, heads=4):
    length, width = x.shape.as_list()[1:]

    def normalized(x):
        mean, variance = tf.nn.moments(x, [1], keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-6)

    def by_head(x):
        x = tf.reshape(tf.layers.dense(x, width), [-1, length, heads, width // heads])
        return tf.transpose(x, [0, 2, 1, 3])

    x = tf.reshape(x, [-1, width])
    for _ in range(2):
        scores = tf.matmul(by_head(x), by_head(x), transpose_b=True) * (width // heads) ** -0.5
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), by_head(x)), [0, 2, 1, 3])
        x = normalized(x + tf.layers.dense(tf.reshape(mixed, [-1, width]), width))
        x = normalized(x + tf.layers.dense(tf.layers.dense(x, 4 * width, tf.nn.relu), width))
    return classify(tf.reduce_mean(tf.reshape(x, [-1, length, width]), 1), labels)


MODELS = {
    "4 layers of 256": (mlp, [1024, 256], False),
    "6 convolutions, batch 256": (cnn, [256, 32, 32, 3], False),
    "6 convolutions, batch 64": (cnn, [64, 32, 32, 3], False),
    "2 blocks of attention": (transformer, [16, 64, 128], False),
    **{
        name: (
            lambda x, y, model=model: tf.losses.sparse_softmax_cross_entropy(y, model.network(x)),
            model.batch_shape,
            model.takes_tokens,
        )
        for name, model in benchmarks.models.MODELS.items()
    },
}


def training_step(model, shape, takes_tokens, batch):
    dtype = np.int32 if takes_tokens else np.float32
    x, labels = tf.placeholder(dtype, [batch, *shape[1:]]), tf.placeholder(tf.int32, [batch])
    step = tf.train.AdamOptimizer().minimize(model(x, labels))
    return step, {x: np.ones(shape, dtype), labels: np.zeros(shape[0], np.int32)}


def estimated_peak(step, feeds):
    with device_session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step, feeds)
        return engine.device_session(session).memory.needs().activation_bytes


def measured_peak(step, feeds):
    """Replay the allocations of a traced step in a stock session. What is fed is not among them."""
    trace = tf.RunMetadata()
    config = tf.ConfigProto(inter_op_parallelism_threads=-1, device_count={"GPU": 0})
    with tf.Session(config=config) as session:
        session.run(tf.global_variables_initializer())
        session.run(step, feeds, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), trace)
    records = sorted(
        (record.alloc_micros, record.alloc_bytes)
        for device in trace.step_stats.dev_stats
        for node in device.node_stats
        for memory in node.memory
        for record in memory.allocation_records
    )
    return np.cumsum([nbytes for _, nbytes in records]).max() + sum(
        v.nbytes for v in feeds.values()
    )


LONG = ("6 convolutions, batch 256", "2 blocks of attention", "transformer", "transformer, float16")


@pytest.mark.parametrize(
    "name", mostly_long(sorted(MODELS, key=LONG.__contains__), len(MODELS) - len(LONG))
)
def test_the_estimate_is_near_the_measured_peak(name):
    step, feeds = training_step(*MODELS[name], MODELS[name][1][0])
    estimated, measured = estimated_peak(step, feeds), measured_peak(step, feeds)
    print(f"{name}: {measured / 2**20:.2f} MiB, estimated at {estimated / measured:.2f} of that")
    assert 0.8 <= estimated / measured <= 1.25


def test_the_shapes_fed_stand_in_for_an_unknown_batch():
    peaks = []
    for batch in (512, None):
        with tf.Graph().as_default():
            peaks.append(estimated_peak(*training_step(mlp, [512, 64], False, batch)))
    assert peaks[1] == pytest.approx(peaks[0], rel=0.01)
