"""``tf.contrib.data``, most of which became ``tf.data.experimental``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

Transformation = Callable[[tf.data.Dataset], tf.data.Dataset]

SUBMODULES = {
    f"python.ops.{name}": __name__
    for name in (
        "batching",
        "grouping",
        "interleave_ops",
        "prefetching_ops",
        "shuffle_ops",
        "sliding",
    )
}

_moved = tf.data.experimental

AUTOTUNE = _moved.AUTOTUNE
Counter = _moved.Counter
CsvDataset = _moved.CsvDataset
Optional = _moved.Optional
RandomDataset = _moved.RandomDataset
Reducer = _moved.Reducer
SqlDataset = _moved.SqlDataset
TFRecordWriter = _moved.TFRecordWriter
bucket_by_sequence_length = _moved.bucket_by_sequence_length
choose_from_datasets = _moved.choose_from_datasets
copy_to_device = _moved.copy_to_device
dense_to_sparse_batch = _moved.dense_to_sparse_batch
enumerate_dataset = _moved.enumerate_dataset
get_next_as_optional = _moved.get_next_as_optional
get_single_element = _moved.get_single_element
group_by_reducer = _moved.group_by_reducer
group_by_window = _moved.group_by_window
ignore_errors = _moved.ignore_errors
make_batched_features_dataset = _moved.make_batched_features_dataset
make_csv_dataset = _moved.make_csv_dataset
make_saveable_from_iterator = _moved.make_saveable_from_iterator
map_and_batch = _moved.map_and_batch
parallel_interleave = _moved.parallel_interleave
parse_example_dataset = _moved.parse_example_dataset
prefetch_to_device = _moved.prefetch_to_device
rejection_resample = _moved.rejection_resample
sample_from_datasets = _moved.sample_from_datasets
scan = _moved.scan
shuffle_and_repeat = _moved.shuffle_and_repeat
unbatch = _moved.unbatch
unique = _moved.unique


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
    return parallel_interleave(map_func, cycle_length, block_length, sloppy=True)
