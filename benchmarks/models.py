"""The models, written as people write them. They run on TensorFlow 2.15 too."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

CLASSES = 10
VOCABULARY, WIDTH, HEADS, LENGTH = 1000, 128, 4, 64
_BATCHES = 32


def small(x: tf.Tensor) -> tf.Tensor:
    return tf.layers.dense(tf.layers.dense(x, 64, tf.nn.relu), CLASSES)


def deep(x: tf.Tensor) -> tf.Tensor:
    for _ in range(3):
        x = tf.layers.dense(x, 32, tf.nn.tanh)
    return tf.layers.dense(x, CLASSES)


def bag_of_words(tokens: tf.Tensor) -> tf.Tensor:
    words = tf.gather(tf.get_variable("words", [VOCABULARY, 16]), tokens)
    return tf.layers.dense(tf.reduce_mean(words, 1), CLASSES)


def mlp(x: tf.Tensor) -> tf.Tensor:
    for units in (256, 128):
        x = tf.layers.dense(x, units, tf.nn.relu)
    return tf.layers.dense(x, CLASSES)


def cnn(x: tf.Tensor) -> tf.Tensor:
    for filters in (32, 64):
        x = tf.layers.max_pooling2d(tf.layers.conv2d(x, filters, 3, activation=tf.nn.relu), 2, 2)
    return tf.layers.dense(tf.layers.dense(tf.layers.flatten(x), 128, tf.nn.relu), CLASSES)


def transformer(tokens: tf.Tensor, dropout: float = 0.0, dtype: tf.DType = tf.float32) -> tf.Tensor:
    def dropped(x: tf.Tensor) -> tf.Tensor:
        return tf.nn.dropout(x, rate=dropout) if dropout else x

    x = tf.gather(tf.get_variable("words", [VOCABULARY, WIDTH]), tokens)
    x = tf.cast(x + tf.get_variable("positions", [LENGTH, WIDTH]), dtype)
    for layer in range(2):
        with tf.variable_scope(f"layer_{layer}"):
            x = _normalized(x + dropped(_attention(x)), "after_attention")
            hidden = tf.layers.dense(x, 4 * WIDTH, tf.nn.relu)
            x = _normalized(x + dropped(tf.layers.dense(hidden, WIDTH)), "after_dense")
    return tf.layers.dense(tf.reduce_mean(x, 1), CLASSES)


def _attention(x: tf.Tensor) -> tf.Tensor:
    def heads() -> tf.Tensor:
        split = tf.reshape(tf.layers.dense(x, WIDTH), [-1, LENGTH, HEADS, WIDTH // HEADS])
        return tf.transpose(split, [0, 2, 1, 3])

    scores = tf.matmul(heads(), heads(), transpose_b=True) * (WIDTH // HEADS) ** -0.5
    mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), heads()), [0, 2, 1, 3])
    return tf.layers.dense(tf.reshape(mixed, [-1, LENGTH, WIDTH]), WIDTH)


def _normalized(x: tf.Tensor, name: str) -> tf.Tensor:
    gain = tf.get_variable(f"{name}/gain", [WIDTH], x.dtype, tf.ones_initializer())
    bias = tf.get_variable(f"{name}/bias", [WIDTH], x.dtype, tf.zeros_initializer())
    mean, variance = tf.nn.moments(x, [2], keep_dims=True)
    return (x - mean) * tf.rsqrt(variance + 1e-4) * gain + bias


def _float32_storage(getter: Any, *args: Any, dtype: tf.DType, **kwargs: Any) -> tf.Tensor:
    return tf.cast(getter(*args, dtype=tf.float32, **kwargs), dtype)


def by_hand(network: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor], tf.Tensor]:
    """Float16 activations over float32 weights, the way Ascend's model scripts do it."""

    def in_float16(x: tf.Tensor) -> tf.Tensor:
        with tf.variable_scope(tf.get_variable_scope(), custom_getter=_float32_storage):
            return tf.cast(network(x), tf.float32)

    return in_float16


@dataclass(frozen=True)
class Model:
    network: Callable[[tf.Tensor], tf.Tensor]
    batch_shape: tuple[int, ...]
    takes_tokens: bool = False

    def input_fn(self) -> tf.data.Dataset:
        rng = np.random.default_rng(0)
        shape = (_BATCHES * self.batch_shape[0], *self.batch_shape[1:])
        if self.takes_tokens:
            x = rng.integers(0, VOCABULARY, shape, np.int32)
        else:
            x = rng.standard_normal(shape, np.float32)
        y = rng.integers(0, CLASSES, len(x), np.int32)
        rows = tf.data.Dataset.from_tensor_slices((x, y))
        return rows.batch(self.batch_shape[0]).cache().repeat()

    def model_fn(self, features: tf.Tensor, labels: tf.Tensor, mode: str) -> Any:
        optimizer = tf.train.AdamOptimizer(1e-4)
        if os.environ.get("RANK_SIZE", "1") != "1":
            from npu_bridge.npu_init import NPUDistributedOptimizer

            optimizer = NPUDistributedOptimizer(optimizer)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, self.network(features))
        train_op = optimizer.minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


_IMAGES, _SENTENCES = (64, 28, 28, 1), (16, LENGTH)
MODELS = {
    "small": Model(small, (32, 32)),
    "small, deep": Model(deep, (16, 20)),
    "small, linear": Model(lambda x: tf.layers.dense(x, CLASSES), (64, 100)),
    "bag of words": Model(bag_of_words, (16, 12), True),
    "MLP": Model(mlp, (64, 784)),
    "CNN": Model(cnn, _IMAGES),
    "transformer": Model(transformer, _SENTENCES, True),
    "transformer, dropout": Model(lambda x: transformer(x, dropout=0.1), _SENTENCES, True),
    "CNN, float16": Model(by_hand(lambda x: cnn(tf.cast(x, tf.float16))), _IMAGES),
    "transformer, float16": Model(
        by_hand(lambda x: transformer(x, dtype=tf.float16)), _SENTENCES, True
    ),
}
