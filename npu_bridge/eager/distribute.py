"""Data-parallel training on the job's ranks.

Before ``as_default``, or with one rank, each function changes nothing. ``fusion`` and
``fusion_id`` only group transfers on a card.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from types import MethodType
from typing import Any

import tensorflow.compat.v2 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.distributed import collectives, gradients, ranks
from npu_bridge.distributed.ranks import WORLD
from npu_bridge.eager.device import global_npu_ctx
from npu_bridge.ops.adamw.operands import is_variable, unwrap_variable
from npu_bridge.options.rules import Choice

_REDUCTIONS = Choice("mean", "sum", "max", "min", "prod")


def is_distributed() -> bool:
    """Whether the device is the default one, and the job has several ranks."""
    return global_npu_ctx() is not None and ranks.get_rank_size() > 1


def all_reduce(
    values: Any, reduction: str = "mean", fusion: int = 1, fusion_id: int = -1, group: str = WORLD
) -> Any:
    """Reduce a tensor, or each of a list, over the ranks of `group`. None stays None.

    Sparse gradients become dense. As on a card, the mean divides by the size of the whole job.
    """
    _REDUCTIONS.check("reduction", reduction)
    if not is_distributed():
        return values
    if not isinstance(values, list | tuple):
        return all_reduce([values], reduction, group=group)[0]
    dense = [None if value is None else tf.convert_to_tensor(value) for value in values]
    if reduction != "mean":
        return gradients.npu_allreduce(dense, reduction, group=group)
    sums = gradients.npu_allreduce(dense, "sum", group=group)
    return [None if total is None else _mean(total) for total in sums]


def _mean(total: tf.Tensor) -> tf.Tensor:
    size = ranks.get_rank_size()
    return total * (1 / size) if total.dtype.is_floating else total / size


def broadcast(
    values: Any, root_rank: int = 0, fusion: int = 2, fusion_id: int = 0, group: str = WORLD
) -> None:
    """Overwrite a variable, or each of a list, with its value on `root_rank`."""
    if not is_distributed():
        return
    variables = list(map(unwrap_variable, values if isinstance(values, list | tuple) else [values]))
    for variable in variables:
        if not is_variable(variable):
            raise TypeError(must_be("values", "a variable or a list of variables", variable))
    collectives.broadcast(variables, root_rank, group=group)


def shard_and_rebatch_dataset(dataset: Any, global_bs: int) -> tuple[Any, int]:
    """Return this rank's shard of `dataset` and its share of the batch size. It does not batch."""
    if not is_distributed():
        return dataset, global_bs
    size = ranks.get_rank_size()
    if global_bs % size:
        raise ValueError(must_be("global_bs", f"a multiple of the {size} ranks", global_bs))
    return dataset.shard(size, ranks.get_rank_id()), int(global_bs) // size


def npu_distributed_keras_optimizer_wrapper(
    optimizer: Any,
    reduce_reduction: str = "mean",
    fusion: int = 1,
    fusion_id: int = -1,
    group: str = WORLD,
) -> Any:
    """Make a Keras optimizer, or one given by name, reduce the gradients that it applies.

    It changes the optimizer in place, and returns it. A second call replaces the first.
    """
    _REDUCTIONS.check("reduce_reduction", reduce_reduction)
    if isinstance(optimizer, str):
        optimizer = tf.keras.optimizers.get(optimizer)
    if not hasattr(type(optimizer), "apply_gradients"):
        raise TypeError(must_be("optimizer", "a Keras optimizer or its name", optimizer))
    reduce = functools.partial(all_reduce, reduction=reduce_reduction, group=group)

    def apply_gradients(self: Any, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        pairs = gradients.reduced_pairs(reduce, grads_and_vars)
        return type(self).apply_gradients(self, pairs, *args, **kwargs)

    def apply(self: Any, grads: Any, *args: Any, **kwargs: Any) -> Any:
        return type(self).apply(self, reduce(list(grads)), *args, **kwargs)

    if hasattr(type(optimizer), "stateless_apply"):  # Keras 3, whose apply_gradients calls apply.
        optimizer.apply = MethodType(apply, optimizer)
    else:
        optimizer.apply_gradients = MethodType(apply_gradients, optimizer)
    return optimizer


def grouping_gradients_apply(
    apply_func: Callable[..., Any],
    grads_and_vars: Iterable[tuple[Any, Any]],
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Have each rank update its share of the variables, and broadcast it. It does not average."""
    if not is_distributed():
        return apply_func(grads_and_vars, *args, **kwargs)
    pairs = list(grads_and_vars)
    variables = [variable for _, variable in pairs]
    result = apply_func(pairs[_shares(variables)[ranks.get_rank_id()]], *args, **kwargs)
    grouping_broadcast(variables)
    return result


def grouping_broadcast(variables: Sequence[Any]) -> None:
    """Broadcast each share of the variables from the rank that updates it."""
    if is_distributed():
        for owner, share in enumerate(_shares(variables)):
            broadcast(variables[share], owner)


def _shares(variables: Sequence[Any]) -> list[slice]:
    """Cut the variables into one run for each rank, of about equal bytes. None is empty."""
    size, count = ranks.get_rank_size(), len(variables)
    if count < size:
        raise ValueError(must_be("The number of variables", f"at least the {size} ranks", count))
    sizes = [(v.shape.num_elements() or 0) * v.dtype.size for v in map(unwrap_variable, variables)]
    ends = list(itertools.accumulate(sizes))
    middles = [end - own / 2 for end, own in zip(ends, sizes, strict=True)]
    cuts = [0]
    for rank in range(1, size):
        even = bisect.bisect(middles, ends[-1] * rank / size)
        cuts.append(min(max(even, cuts[-1] + 1), count - size + rank))
    return [slice(*bounds) for bounds in itertools.pairwise([*cuts, count])]
