"""Batches examples of similar length through queues."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf


def bucket_by_sequence_length(
    input_length: Any,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Sequence[int],
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: int | Sequence[int] | None = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[tf.Tensor, Any]:
    """The lengths and the tensors of a batch from whichever bucket fills first.

    A length equal to a boundary belongs to the bucket above it. `batch_size` may be a list with
    an entry for each bucket.
    """
    if len(bucket_boundaries) == 0 or list(bucket_boundaries) != sorted(set(bucket_boundaries)):
        raise ValueError(f"bucket_boundaries must increase, got {bucket_boundaries}.")
    count = len(bucket_boundaries) + 1
    sizes = _for_each_bucket(batch_size, count, "batch_size")
    capacities = _for_each_bucket(bucket_capacities or capacity, count, "bucket_capacities")
    with tf.name_scope(name, "bucket_by_sequence_length"):
        example = [tf.convert_to_tensor(t) for t in [input_length, *tf.nest.flatten(tensors)]]
        types = [tensor.dtype for tensor in example]
        shapes = [tensor.shape for tensor in example] if shapes is None else [[], *shapes]
        kind = tf.PaddingFIFOQueue if dynamic_pad else tf.FIFOQueue
        buckets = [kind(each, types, shapes) for each in capacities]
        index = tf.reduce_sum(tf.cast(example[0] >= list(bucket_boundaries), tf.int32))
        enqueues = [lambda bucket=bucket: bucket.enqueue(example) for bucket in buckets]
        cases = [(tf.equal(index, i) & keep_input, each) for i, each in enumerate(enqueues)]
        feed = tf.case(cases, default=tf.no_op)

        batches = tf.FIFOQueue(capacity, types, shared_name=shared_name)
        moves = [
            batches.enqueue(
                (bucket.dequeue_up_to if allow_smaller_final_batch else bucket.dequeue_many)(size)
            )
            for bucket, size in zip(buckets, sizes, strict=True)
        ]
        ends = tf.errors.OutOfRangeError, tf.errors.CancelledError
        feeder = tf.train.QueueRunner(
            buckets[0],
            [feed] * num_threads,
            close_op=tf.group([bucket.close() for bucket in buckets]),
            cancel_op=tf.group([bucket.close(cancel_pending_enqueues=True) for bucket in buckets]),
            queue_closed_exception_types=ends,
        )
        tf.train.add_queue_runner(feeder)
        tf.train.add_queue_runner(
            tf.train.QueueRunner(batches, moves, queue_closed_exception_types=ends)
        )

        first, *others = (tf.get_static_value(size) for size in sizes)
        is_fixed = not allow_smaller_final_batch and all(other == first for other in others)
        rows = tf.TensorShape([first if is_fixed else None])
        batch = batches.dequeue()
        for tensor, shape in zip(batch, shapes, strict=True):
            tensor.set_shape(rows.concatenate(shape))
        return batch[0], tf.nest.pack_sequence_as(tensors, batch[1:])


def _for_each_bucket(value: Any, count: int, argument: str) -> Sequence[Any]:
    values = value if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"{argument} must have an entry for each of {count} buckets, got {value}.")
    return values
