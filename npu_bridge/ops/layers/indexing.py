"""Ops that the device runs on its control CPU: sampling indices and locating rows."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.ops.floats import check_rank, check_shape, to_type


def randomchoicewithmask(
    x: Any, count: int, seed: int = 0, seed2: int = 0
) -> tuple[tf.Tensor, tf.Tensor]:
    """Draw, without replacement, the indices of `count` true elements of `x`; of all if it is 0.

    Returns:
        The int32 indices, [count, rank of x], and a bool [count] that marks the real ones. When
        too few elements are true, rows of zeros fill the end.
    """
    if count < 0:
        raise ValueError(f"count must be at least 0, got {count}")
    with tf.name_scope("RandomChoiceWithMask", values=[x]):
        x = tf.convert_to_tensor(x, name="x")
        if x.dtype.base_dtype != tf.bool:
            raise TypeError(f"x must be a bool tensor, got {x.dtype.name}")
        if seed == seed2 == 0:
            seed, seed2 = tf.random.get_seed(None)
        candidates = tf.cast(tf.where(x), tf.int32)
        drawn = tf.raw_ops.RandomShuffle(value=candidates, seed=seed, seed2=seed2)[: count or None]
        found = tf.shape(drawn)[0]
        size = count or found
        indices = tf.pad(drawn, [[0, size - found], [0, 0]])
        indices.set_shape([count or None, x.shape.rank])
        return indices, tf.range(size) < found


def embeddingrankid(
    addr_tensor: Any, index: Any, row_memory: int = 320, mode: str = "mod"
) -> tf.Tensor:
    """Locate rows of a table that is spread round-robin over n hosts.

    Args:
        addr_tensor: uint64 [n, 3]: each host's rank, base address and size.
        index: The rows' numbers. Row i is row ``i // n`` of host ``i % n``.
        row_memory: The bytes in a row.
        mode: Only "mod".

    Returns:
        uint64 [rows, 3]: each row's rank, address and size.
    """
    if mode != "mod":
        raise ValueError(f"mode must be 'mod', got {show(mode)}")
    if row_memory < 1:
        raise ValueError(f"row_memory must be at least 1, got {row_memory}")
    with tf.name_scope("EmbeddingRankId", values=[addr_tensor, index]):
        # Few kernels take uint64, and sums have the same bits in both types.
        hosts = tf.bitcast(to_type(addr_tensor, tf.uint64), tf.int64)
        index = to_type(index, tf.int64)
        check_shape("addr_tensor", hosts, [None, 3])
        check_rank("index", index, "[rows]")
        count = tf.shape(hosts, out_type=tf.int64)[0]
        rank, base, _ = tf.unstack(tf.gather(hosts, index % count), 3, axis=1)
        address = base + index // count * row_memory
        return tf.bitcast(tf.stack([rank, address, tf.zeros_like(rank) + row_memory], 1), tf.uint64)
