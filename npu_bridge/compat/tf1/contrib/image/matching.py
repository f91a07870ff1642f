"""Greedy matching of rows to columns, with which detectors pair boxes and anchors."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf


def bipartite_match(
    distance_mat: Any, num_valid_rows: Any, top_k: int = -1, name: str = "bipartite_match"
) -> tuple[tf.Tensor, tf.Tensor]:
    """Pair the closest free row and column, up to `top_k` times.

    A negative `num_valid_rows` stands for all rows, and a `top_k` below 1 for no limit.

    Returns:
        The column of each row and the row of each column, or -1 where there is none.
    """
    with tf.name_scope(name):
        distances = tf.convert_to_tensor(distance_mat, tf.float32)
        height, width = tf.unstack(tf.shape(distances), 2)
        valid = tf.cast(tf.reshape(num_valid_rows, []), tf.int32)
        valid = tf.where(valid < 0, height, tf.minimum(valid, height))
        pairs = tf.minimum(valid, width)

        def pair_closest(count: Any, column_of: Any, row_of: Any) -> tuple[Any, Any, Any]:
            free = tf.where((column_of[:valid, None] < 0) & (row_of < 0))
            closest = free[tf.argmin(tf.gather_nd(distances, free))]
            row, column = tf.unstack(tf.cast(closest, tf.int32), 2)
            column_of = tf.tensor_scatter_nd_update(column_of, [[row]], [column])
            return count + 1, column_of, tf.tensor_scatter_nd_update(row_of, [[column]], [row])

        limit = tf.minimum(pairs, top_k) if top_k > 0 else pairs
        start = 0, tf.fill([height], -1), tf.fill([width], -1)
        _, column_of, row_of = tf.while_loop(
            lambda count, *_: count < limit, pair_closest, start, back_prop=False
        )
        return column_of, row_of
