"""``tensorflow.python.data.experimental.ops.threadpool``, on ``tf.data``'s threading options."""

from __future__ import annotations

from dataclasses import dataclass

import tensorflow.compat.v1 as tf

__all__ = ["PrivateThreadPool", "override_threadpool"]


@dataclass(frozen=True)
class PrivateThreadPool:
    num_threads: int
    display_name: str | None = None
    max_intra_op_parallelism: int = 1


def override_threadpool(
    dataset: tf.data.Dataset, thread_pool: PrivateThreadPool
) -> tf.data.Dataset:
    """Return `dataset`, computed on a pool of its own with `thread_pool`'s sizes."""
    options = tf.data.Options()
    options.threading.private_threadpool_size = thread_pool.num_threads
    options.threading.max_intra_op_parallelism = thread_pool.max_intra_op_parallelism
    return dataset.with_options(options)
