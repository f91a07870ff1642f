"""``tf.contrib.data``, most of which became ``tf.data.experimental``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1 import contrib_names

Transformation = Callable[[tf.data.Dataset], tf.data.Dataset]

AUTOTUNE = tf.data.experimental.AUTOTUNE
globals().update(contrib_names.found_in("data", tf.data.experimental))


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    return lambda dataset: dataset.padded_batch(
        batch_size, padded_shapes, padding_values, drop_remainder=True
    )


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    """Batches of overlapping windows. `stride` is the older name of `window_shift`."""
    if stride is not None and window_shift is not None:
        raise ValueError(f"give only one of stride and window_shift, got {stride}, {window_shift}")
    shift = next(each for each in (stride, window_shift, 1) if each is not None)

    def stacked(*parts: Any) -> tf.data.Dataset:
        return tf.data.Dataset.zip(parts[0] if len(parts) == 1 else parts).batch(window_size)

    return lambda dataset: dataset.window(window_size, shift, window_stride, True).flat_map(stacked)


def sloppy_interleave(map_func: Any, cycle_length: Any, block_length: Any = 1) -> Transformation:
    return tf.data.experimental.parallel_interleave(
        map_func, cycle_length, block_length, sloppy=True
    )
