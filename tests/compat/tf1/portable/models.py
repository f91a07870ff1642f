"""Kinds of model whose files must load on TensorFlow 1.15. Each gives its output.

A model's only input is the placeholder "x". `MODELS` has a value for it, and an optimizer.
"""

import numpy as np
import tensorflow as tf

from npu_bridge.npu_init import npu_ops
from npu_bridge.optimizers.adamw import NPUAdamWOptimizer

MODELS = {}


def model(feed, optimizer=lambda: tf.train.AdamOptimizer(0.01)):
    def register(build):
        MODELS[build.__name__] = build, np.asarray(feed), optimizer
        return build

    return register


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def integers(*values):
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def example(number):
    size = tf.train.Feature(float_list=tf.train.FloatList(value=[number, 0.5]))
    features = tf.train.Features(feature={"size": size, "ids": integers(*range(number + 1))})
    return tf.train.Example(features=features).SerializeToString()


def sequence_example(length):
    steps = tf.train.FeatureList(feature=[integers(step) for step in range(length)])
    return tf.train.SequenceExample(
        context=tf.train.Features(feature={"length": integers(length)}),
        feature_lists=tf.train.FeatureLists(feature_list={"steps": steps}),
    ).SerializeToString()


IDS = np.arange(12, dtype="int32").reshape(2, 6) % 7
EXAMPLES = np.array([example(number) for number in range(3)], object)
FEATURES = {"size": tf.FixedLenFeature([2], tf.float32), "ids": tf.VarLenFeature(tf.int64)}
#: A GIF of one white pixel.
GIF = bytes.fromhex("47494638396101000100800000ffffff0000002c00000000010001000002024401003b")


@model(normal(2, 8, 8, 3), lambda: tf.train.MomentumOptimizer(0.01, 0.9))
def convolutional(x):
    y = tf.layers.batch_normalization(tf.layers.conv2d(x, 4, 3, padding="same"), training=True)
    y = tf.layers.separable_conv2d(tf.layers.max_pooling2d(tf.nn.relu(y), 2, 2), 4, 3)
    y = tf.layers.batch_normalization(y, training=False)
    y = tf.image.resize_bilinear(tf.layers.conv2d_transpose(y, 2, 3), [5, 5])
    return tf.layers.dense(tf.layers.flatten(y), 3)


@model(normal(2, 8, 8, 3), lambda: tf.train.RMSPropOptimizer(0.01))
def slim_detector(x):
    slim = tf.contrib.slim
    y = slim.conv2d(tf.contrib.image.rotate(x, 0.3), 4, 3, normalizer_fn=slim.batch_norm)
    boxes = tf.reshape(slim.max_pool2d(y, 2), [-1, 4])
    scores, best = tf.nn.top_k(tf.reduce_sum(boxes, 1), 8)
    boxes = tf.gather_nd(boxes, best[:, None])
    return tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 3))


@model(normal(2, 4, 4, 4, 1))
def volumes(x):
    y = tf.layers.batch_normalization(tf.layers.conv3d(x, 2, 2), training=True)
    return tf.layers.max_pooling3d(y, 2, 1)


@model(IDS, lambda: tf.train.AdagradOptimizer(0.1))
def recurrent(x):
    y = tf.nn.embedding_lookup(tf.get_variable("embedding", [7, 4]), x)
    cells = tf.nn.rnn_cell.LSTMCell(4), tf.nn.rnn_cell.GRUCell(4)
    both, _ = tf.nn.bidirectional_dynamic_rnn(*cells, y, [6, 3], dtype=tf.float32)
    return tf.layers.dense(tf.concat(both, -1), 3)


@model(IDS, lambda: NPUAdamWOptimizer(0.01))
def transformer(x):
    y = tf.gather(tf.get_variable("embedding", [7, 4]), x)
    scores = tf.einsum("bqd,bkd->bqk", tf.layers.dense(y, 4), y) - 9 * tf.eye(tf.shape(x)[1])
    y += tf.matmul(tf.nn.softmax(tf.linalg.band_part(scores, -1, 0)), y)
    return tf.layers.dense(npu_ops.dropout(tf.contrib.layers.layer_norm(y), 1.0), 3)


@model(normal(2, 6, 3))
def keras(x):
    layers, seeded = tf.keras.layers, tf.compat.v2.keras.initializers.HeNormal(seed=1)
    stack = [layers.Conv1D(4, 2), layers.LayerNormalization(), layers.LSTM(4)]
    return tf.keras.Sequential([*stack, layers.Dense(3, kernel_initializer=seeded)])(x)


@model(EXAMPLES, lambda: tf.train.FtrlOptimizer(0.1))
def wide_and_deep(x):
    columns = tf.feature_column
    ids = columns.categorical_column_with_vocabulary_list("ids", [0, 1, 2])
    size, parsed = columns.numeric_column("size", [2]), tf.parse_example(x, FEATURES)
    with tf.variable_scope("deep", use_resource=True):
        deep = columns.input_layer(parsed, [columns.embedding_column(ids, 2), size])
    wide = columns.linear_model(parsed, [ids, columns.crossed_column([ids, ids], 5)])
    return wide + tf.layers.dense(deep, 1)


@model(EXAMPLES)
def input_pipeline(x):
    data, experimental = tf.data.Dataset, tf.data.experimental
    rows = data.from_tensor_slices(x).interleave(data.from_tensors, 2, num_parallel_calls=2)
    rows = rows.apply(experimental.parallel_interleave(data.from_tensors, 2))
    options = tf.data.Options()
    options.experimental_deterministic = True
    single = rows.map(lambda row: tf.parse_single_example(row, FEATURES)["size"], 2)
    batched = rows.batch(3).apply(experimental.parse_example_dataset(FEATURES))
    single = single.cache().shuffle(1).repeat(2).with_options(options).batch(3).prefetch(1)
    first = experimental.get_single_element(data.zip((single, batched)).take(1))
    return tf.layers.dense(first[0] + first[1]["size"], 2)


@model(np.array([sequence_example(2), sequence_example(3)], object))
def sequence_tagger(x):
    context = {"length": tf.FixedLenFeature([], tf.int64)}
    lists = {"steps": tf.FixedLenSequenceFeature([], tf.int64)}
    lengths, batch, _ = tf.io.parse_sequence_example(x, context, lists)
    _, first = tf.parse_single_sequence_example(x[0], context, lists)
    scores = tf.layers.dense(tf.one_hot(batch["steps"] + first["steps"][1], 4), 3)
    transitions = tf.get_variable("transitions", [3, 3])
    return tf.contrib.crf.crf_log_norm(scores, tf.to_int32(lengths["length"]), transitions)


@model(np.array(GIF, object))
def image_server(x):
    pixel = tf.image.decode_image(x, 3, expand_animations=False)
    image = tf.image.decode_image(tf.image.encode_png(tf.tile(pixel, [4, 4, 1])), 3)
    image.set_shape([4, 4, 3])
    noise = tf.random.stateless_uniform([4, 4, 3], [1, 2])
    image = tf.image.per_image_standardization(tf.to_float(image) * noise)
    return tf.layers.conv2d(image[None], 2, 3)


@model(normal(3, 3))
def functional_control_flow(x):
    weights = tf.get_variable("weights", [3, 3], use_resource=True)
    tf.enable_control_flow_v2()
    try:
        _, y = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y @ weights), (0, x))
        y = tf.cond(tf.reduce_sum(x) > 0, lambda: y @ y, lambda: tf.linalg.diag(y[0]))
        return tf.switch_case(tf.size(x) % 2, [lambda: -y, lambda: y + x])
    finally:
        tf.disable_control_flow_v2()
