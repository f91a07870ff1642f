"""Sums and means over the ranks, of values that may be sparse or None."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.distributed import buckets, collectives, ranks

#: Takes this rank's gradients, and gives those of the job.
Reduce = Callable[[list[Any]], list[Any]]


def allreduce(tensor: Any, average: bool = True) -> Any:
    """The mean of `tensor` over the ranks, or its sum."""
    return npu_allreduce(tensor, "mean" if average else "sum")


def npu_allreduce(
    values: Any,
    reduction: str = "mean",
    fusion: int = 1,
    fusion_id: int = -1,
    group: str = ranks.WORLD,
) -> Any:
    """Reduce one value, or each of a list, over the ranks."""
    if reduction not in ("mean", "sum", "max", "min", "prod"):
        raise ValueError(must_be("reduction", "one of mean, sum, max, min, prod", reduction))
    if isinstance(values, list | tuple):
        return _combine(values, reduction, group)
    return _combine([values], reduction, group)[0]


def reduced_pairs(
    reduce: Reduce, grads_and_vars: Iterable[tuple[Any, Any]]
) -> list[tuple[Any, Any]]:
    pairs = list(grads_and_vars)
    reduced = reduce([grad for grad, _ in pairs])
    return [(grad, var) for grad, (_, var) in zip(reduced, pairs, strict=True)]


def average_gradients(grads_and_vars: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return reduced_pairs(npu_allreduce, grads_and_vars)


def has_collectives(graph: tf.Graph) -> bool:
    """Whether `graph` has a collective among several ranks."""
    return ranks.get_rank_size() > 1 and bool(collectives.kinds_in(graph))


def _combine(values: Sequence[Any], reduction: str, group: str) -> list[Any]:
    results = list(values)
    size = ranks.get_rank_size(group)
    if size == 1:
        return results
    divisor = size if reduction == "mean" else 1
    reduction = "sum" if reduction == "mean" else reduction

    dense, sparse = [], []
    for index, value in enumerate(values):
        if isinstance(value, tf.IndexedSlices) and reduction == "sum":
            sparse.append(index)
        elif value is not None:
            results[index] = tf.convert_to_tensor(value)
            dense.append(index)

    # Collectives run in the order of their creation. The last layers' gradients are ready first,
    # and are sent while the others are computed. An embedding's is ready last.
    sizes = [(results[i].shape.num_elements() or 0) * results[i].dtype.size for i in dense]
    for bucket in reversed(buckets.split(sizes, group)):
        by_type = defaultdict(list)
        for index in (dense[position] for position in bucket):
            by_type[results[index].dtype.base_dtype].append(index)
        for together in by_type.values():
            reduced = collectives.allreduce_together(
                [results[i] for i in together], reduction, group
            )
            for index, tensor in zip(together, reduced, strict=True):
                results[index] = _divide(tensor, divisor)
    for index in sparse:
        rows = collectives.allgather_slices(values[index], group)
        results[index] = tf.IndexedSlices(
            _divide(rows.values, divisor), rows.indices, rows.dense_shape
        )
    return results


def _divide(tensor: tf.Tensor, divisor: int) -> tf.Tensor:
    return tensor if divisor == 1 else tf.div(tensor, tf.cast(divisor, tensor.dtype))
