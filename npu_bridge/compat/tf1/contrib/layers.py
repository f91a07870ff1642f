"""``tf.contrib.layers``: tf-slim's layers, and those that it left behind."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tf_slim.layers import *  # noqa: F403
from tf_slim.layers.layers import conv1d, convolution1d  # noqa: F401
from tf_slim.ops.variables import model_variable as _model_variable

SUBMODULES = {
    "python.layers": __name__,
    "python.layers.encoders": __name__,
    "python.layers.*": "tf_slim.layers.*",
}

safe_embedding_lookup_sparse = tf.nn.safe_embedding_lookup_sparse


def _embeddings(shape: Any, initializer: Any, regularizer: Any, trainable: bool) -> tf.Variable:
    return _model_variable("embeddings", shape, tf.float32, initializer, regularizer, trainable)


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: bool | None = None,
) -> tf.Tensor:
    """Look `ids` up in the variable ``embeddings``. The sizes may be left out on reuse."""
    sized = bool(vocab_size and embed_dim)
    if not (sized or reuse):
        raise ValueError(
            "vocab_size and embed_dim are needed unless reuse is set, "
            f"got {vocab_size} and {embed_dim}."
        )
    with tf.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        shape = [vocab_size, embed_dim] if sized else None
        table = _embeddings(shape, initializer, regularizer, trainable)
        return (embedding_lookup_unique if unique else tf.nn.embedding_lookup)(table, ids)


def bow_encoder(
    ids: Any,
    vocab_size: int,
    embed_dim: int,
    sparse_lookup: bool = True,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: bool | None = None,
) -> tf.Tensor:
    """The mean embedding of each row of `ids`. A sparse lookup leaves out the padding, id 0."""
    with tf.variable_scope(scope, "bow_encoder", [ids], reuse=reuse):
        table = _embeddings([vocab_size, embed_dim], initializer, regularizer, trainable)
        if not sparse_lookup:
            return tf.reduce_mean(tf.nn.embedding_lookup(table, ids), 1)
        words = ids if isinstance(ids, tf.SparseTensor) else tf.sparse.from_dense(ids)
        return safe_embedding_lookup_sparse([table], words, combiner="mean", default_id=0)


def embedding_lookup_unique(
    params: Any, ids: Any, partition_strategy: str = "mod", name: str | None = None
) -> tf.Tensor:
    """``embedding_lookup`` that fetches each distinct row once."""
    with tf.name_scope(name, "EmbeddingLookupUnique", [params, ids]):
        ids = tf.convert_to_tensor(ids)
        distinct, positions = tf.unique(tf.reshape(ids, [-1]))
        rows = tf.nn.embedding_lookup(params, distinct, partition_strategy)
        shape = tf.concat([tf.shape(ids), tf.shape(rows)[1:]], 0)
        result = tf.reshape(tf.gather(rows, positions), shape)
        result.set_shape(ids.shape.concatenate(rows.shape[1:]))
        return result
