"""Kinds of model, as their usual scripts write them. Each gives a loss and an optimizer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim

from benchmarks import models

WIDTH, HEADS, LENGTH, SENTENCES, LAYERS = 768, 12, 128, 8, 2
if TYPE_CHECKING:  # Python 3.7 cannot evaluate these.
    Feeds = dict[tf.Tensor, np.ndarray]
    Training = tuple[tf.Tensor, tf.train.Optimizer]


def _fed(feeds: Feeds, *shape: int) -> tf.Tensor:
    x = tf.placeholder(tf.float32, shape)
    feeds[x] = np.random.default_rng(0).standard_normal(shape, np.float32)
    return x


def _fed_ids(feeds: Feeds, count: int, *shape: int) -> tf.Tensor:
    ids = tf.placeholder(tf.int32, shape)
    feeds[ids] = np.random.default_rng(len(feeds)).integers(0, count, shape, np.int32)
    return ids


def _classifier(feeds: Feeds, logits: tf.Tensor) -> Training:
    rows, classes = logits.shape.as_list()
    loss = tf.losses.sparse_softmax_cross_entropy(_fed_ids(feeds, classes, rows), logits)
    return loss, tf.train.AdamOptimizer(1e-5)


def mlp(feeds: Feeds) -> Training:
    return _classifier(feeds, models.mlp(_fed(feeds, 64, 784)))


def cnn(feeds: Feeds) -> Training:
    return _classifier(feeds, models.cnn(_fed(feeds, 64, 28, 28, 1)))


def mlp_float16(feeds: Feeds) -> Training:
    return _classifier(feeds, _in_float16(models.mlp, _fed(feeds, 64, 784)))


def cnn_float16(feeds: Feeds) -> Training:
    return _classifier(feeds, _in_float16(models.cnn, _fed(feeds, 64, 28, 28, 1)))


def _in_float16(network: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    return models.by_hand(network)(tf.cast(x, tf.float16))


def lstm(feeds: Feeds) -> Training:
    """A classifier of reviews of 80 words."""
    words = tf.gather(tf.get_variable("words", [20_000, 128]), _fed_ids(feeds, 20_000, 32, 80))
    _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(128), words, dtype=tf.float32)
    return _classifier(feeds, tf.layers.dense(state.h, 2))


def transformer(feeds: Feeds) -> Training:
    tokens = _fed_ids(feeds, models.VOCABULARY, 16, models.LENGTH)
    return _classifier(feeds, models.transformer(tokens, dropout=0.1))


def recommender(feeds: Feeds) -> Training:
    """Neural collaborative filtering, with as many users and items as MovieLens 1M has."""
    users, items = (
        tf.gather(tf.get_variable(name, [count, 64]), _fed_ids(feeds, count, 1024))
        for name, count in (("users", 6040), ("items", 3706))
    )
    x = tf.concat([users, items], 1)
    for units in (128, 64):
        x = tf.layers.dense(x, units, tf.nn.relu)
    return _classifier(feeds, tf.layers.dense(tf.concat([x, users * items], 1), 2))


def click_model(feeds: Feeds) -> Training:
    """One large table for 26 fields, whose Adam update is nearly all of a step."""
    table = tf.get_variable("table", [500_000, 16])
    x = tf.layers.flatten(tf.gather(table, _fed_ids(feeds, 500_000, 256, 26)))
    return _classifier(feeds, tf.layers.dense(tf.layers.dense(x, 128, tf.nn.relu), 2))


def resnet50(feeds: Feeds) -> Training:
    def convolve(x: tf.Tensor, filters: int, size: int, stride: int = 1) -> tf.Tensor:
        x = tf.layers.conv2d(x, filters, size, stride, "same", use_bias=False)
        return tf.layers.batch_normalization(x, training=True)

    x = tf.nn.relu(convolve(_fed(feeds, 4, 224, 224, 3), 64, 7, 2))
    x = tf.layers.max_pooling2d(x, 3, 2, "same")
    for filters, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if filters > 64 and block == 0 else 1
            y = tf.nn.relu(convolve(tf.nn.relu(convolve(x, filters, 1)), filters, 3, stride))
            shortcut = x if block else convolve(x, 4 * filters, 1, stride)
            x = tf.nn.relu(shortcut + convolve(y, 4 * filters, 1))
    logits = tf.layers.dense(tf.reduce_mean(x, [1, 2]), 1000)
    loss = tf.losses.sparse_softmax_cross_entropy([0, 1, 2, 3], logits)
    return loss, tf.train.MomentumOptimizer(1e-5, 0.9)


def _images(feeds: Feeds, layout: str) -> tf.Tensor:
    return _fed(feeds, 64, *((3, 32, 32) if layout == "channels_first" else (32, 32, 3)))


def pooled_cnn(feeds: Feeds, layout: str = "channels_last") -> Training:
    x = _images(feeds, layout)
    for filters in (32, 64):
        for _ in range(2):
            x = tf.layers.conv2d(x, filters, 3, 1, "same", layout, activation=tf.nn.relu)
        x = tf.layers.max_pooling2d(x, 2, 2, data_format=layout)
    return _classifier(feeds, tf.layers.dense(tf.layers.flatten(x), 10))


def residual_cnn(feeds: Feeds, layout: str = "channels_last") -> Training:
    axis, space = (1, [2, 3]) if layout == "channels_first" else (3, [1, 2])

    def convolve(x: tf.Tensor, filters: int, stride: int = 1) -> tf.Tensor:
        x = tf.layers.conv2d(x, filters, 3, stride, "same", layout, use_bias=False)
        return tf.layers.batch_normalization(x, axis, training=True)

    x = _images(feeds, layout)
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        x = tf.nn.relu(convolve(x, filters, stride))
        x = tf.nn.relu(x + convolve(tf.nn.relu(convolve(x, filters)), filters))
    return _classifier(feeds, tf.layers.dense(tf.reduce_mean(x, space), 10))


def bert(feeds: Feeds) -> Training:
    def dense(x: tf.Tensor, units: int) -> tf.Tensor:
        return tf.layers.dense(
            x, units, kernel_initializer=tf.truncated_normal_initializer(0, 0.02)
        )

    def heads(x: tf.Tensor) -> tf.Tensor:
        split = tf.reshape(dense(x, WIDTH), [SENTENCES, LENGTH, HEADS, WIDTH // HEADS])
        return tf.transpose(split, [0, 2, 1, 3])

    def gelu(x: tf.Tensor) -> tf.Tensor:
        return x * (0.5 * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * tf.pow(x, 3)))))

    def added(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return tf_slim.layer_norm(x + tf.nn.dropout(y, rate=0.1), begin_norm_axis=-1)

    x = _fed(feeds, SENTENCES * LENGTH, WIDTH)
    mask = tf.cast(_fed(feeds, SENTENCES, 1, 1, LENGTH) > 1, tf.float32) * -10000
    for _ in range(LAYERS):
        scores = tf.matmul(heads(x), heads(x), transpose_b=True) / math.sqrt(WIDTH // HEADS)
        mixed = tf.matmul(tf.nn.dropout(tf.nn.softmax(scores + mask), rate=0.1), heads(x))
        x = added(x, dense(tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, WIDTH]), WIDTH))
        x = added(x, dense(gelu(dense(x, 4 * WIDTH)), WIDTH))
    labels = np.arange(SENTENCES * LENGTH) % 2
    return tf.losses.sparse_softmax_cross_entropy(labels, dense(x, 2)), tf.train.AdamOptimizer(1e-6)


def u_net(feeds: Feeds) -> Training:
    """Segmentation, with transposed convolutions and joins of the two paths."""

    def twice(x: tf.Tensor, filters: int) -> tf.Tensor:
        for _ in range(2):
            x = tf.layers.conv2d(x, filters, 3, padding="same", activation=tf.nn.relu)
        return x

    x, skips = _fed(feeds, 4, 96, 96, 1), []
    for filters in (16, 32, 64):
        skips.append(twice(x, filters))
        x = tf.layers.max_pooling2d(skips[-1], 2, 2)
    x = twice(x, 128)
    for filters in (64, 32, 16):
        x = twice(
            tf.concat([tf.layers.conv2d_transpose(x, filters, 2, 2), skips.pop()], 3), filters
        )
    masks = _fed_ids(feeds, 2, 4, 96, 96, 1)
    loss = tf.losses.sigmoid_cross_entropy(masks, tf.layers.conv2d(x, 1, 1))
    return loss, tf.train.RMSPropOptimizer(1e-5)


def word2vec(feeds: Feeds) -> Training:
    """Skip-gram with sampled negatives, at the sizes of TensorFlow's tutorial."""
    words = 50_000
    inputs, weights = (tf.get_variable(name, [words, 128]) for name in ("inputs", "weights"))
    biases = tf.Variable(tf.zeros([words]))
    centres = tf.nn.embedding_lookup(inputs, _fed_ids(feeds, words, 128))
    losses = tf.nn.nce_loss(weights, biases, _fed_ids(feeds, words, 128, 1), centres, 64, words)
    return tf.reduce_mean(losses), tf.train.GradientDescentOptimizer(1e-3)


def graph_network(feeds: Feeds) -> Training:
    """Two graph convolutions over a sparse matrix of edges, at the sizes of Cora."""
    nodes, edges = 2708, 10_556
    ends = np.unique(np.random.default_rng(0).integers(0, nodes, (edges, 2)), axis=0)
    adjacency = tf.SparseTensor(ends, np.full(len(ends), 0.25, np.float32), [nodes, nodes])
    x = _fed(feeds, nodes, 1433)
    for units, activation in ((16, tf.nn.relu), (7, tf.identity)):
        x = tf.layers.dense(tf.nn.dropout(x, rate=0.5), units, use_bias=False)
        x = activation(tf.sparse.sparse_dense_matmul(adjacency, x))
    return _classifier(feeds, x)


MODELS = {
    "U-Net": u_net,
    "word2vec": word2vec,
    "graph network": graph_network,
    "MLP": mlp,
    "CNN": cnn,
    "MLP, float16": mlp_float16,
    "CNN, float16": cnn_float16,
    "LSTM": lstm,
    "transformer": transformer,
    "recommender": recommender,
    "click model": click_model,
    "ResNet-50": resnet50,
    "BERT": bert,
    "pooled CNN": pooled_cnn,
    "pooled CNN, channels first": functools.partial(pooled_cnn, layout="channels_first"),
    "residual CNN": residual_cnn,
    "residual CNN, channels first": functools.partial(residual_cnn, layout="channels_first"),
}
