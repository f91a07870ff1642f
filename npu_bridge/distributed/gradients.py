"""Sums and means over the ranks, of values that may be sparse or None."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.distributed import collectives, ranks
from npu_bridge.options.messages import must_be


def allreduce(tensor: Any, average: bool = True) -> Any:
    """The mean of `tensor` over the ranks, or its sum."""
    return _combine(tensor, "mean" if average else "sum", ranks.WORLD)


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
        return [_combine(value, reduction, group) for value in values]
    return _combine(values, reduction, group)


def average_gradients(grads_and_vars: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return [(allreduce(grad), var) for grad, var in grads_and_vars]


def _combine(value: Any, reduction: str, group: str) -> Any:
    size = ranks.get_rank_size(group)
    if value is None or size == 1:
        return value
    divisor = size if reduction == "mean" else 1
    reduction = "sum" if reduction == "mean" else reduction
    if isinstance(value, tf.IndexedSlices) and reduction == "sum":
        rows = collectives.allgather(value.values, size, group)
        indices = collectives.allgather(value.indices, size, group)
        return tf.IndexedSlices(_divide(rows, divisor), indices, value.dense_shape)
    return _divide(collectives.allreduce(value, reduction, group=group), divisor)


def _divide(tensor: tf.Tensor, divisor: int) -> tf.Tensor:
    return tensor if divisor == 1 else tf.div(tensor, tf.cast(divisor, tensor.dtype))
