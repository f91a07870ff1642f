"""The collectives, with Horovod's gradients. Names and devices have no effect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.distributed import collectives, ranks
from npu_bridge.launch.packages.horovod.tensorflow.basics import *  # noqa: F403
from npu_bridge.launch.packages.horovod.tensorflow.basics import rank, size
from npu_bridge.launch.packages.horovod.tensorflow.compression import Compression
from npu_bridge.launch.packages.horovod.tensorflow.reduction import (  # noqa: F401
    Adasum,
    Average,
    Max,
    Min,
    Product,
    ReduceOp,
    Reduction,
    Sum,
    mark_reduced,
    scaled,
)

__all__ = [
    *("Adasum", "Average", "Max", "Min", "Product", "Sum"),
    *("allgather", "allreduce", "alltoall", "broadcast", "grouped_allgather", "grouped_allreduce"),
    *("grouped_reducescatter", "join", "reducescatter"),
]


def _with_gradient(
    tensor: Any, forward: Callable[[tf.Tensor], tf.Tensor], backward: Callable[[tf.Tensor], Any]
) -> tf.Tensor:
    def both(x: tf.Tensor) -> Any:
        return forward(x), lambda grad: backward(tf.convert_to_tensor(grad))

    tensor = tf.convert_to_tensor(tensor)
    return tf.custom_gradient(both)(tensor) if tensor.dtype.is_floating else forward(tensor)


def _allreduce(
    tensor: Any,
    name: str | None = None,
    op: ReduceOp = Sum,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Any:
    return allreduce(
        tensor, op=op, prescale_factor=prescale_factor, postscale_factor=postscale_factor
    )


def grouped_allreduce(
    tensors: Sequence[Any],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
    *,
    ignore_name_scope: bool = False,
) -> list[Any]:
    """The mean over the ranks, or another reduction. Its gradient is the same reduction."""
    if average is not None and op is not None:
        raise ValueError(must_be("average", "None when op is given", average))
    if op is None:
        op = Average if average is None or average else Sum
    reduction = Reduction(op, compression, False, prescale_factor, postscale_factor)

    @tf.custom_gradient
    def reduce(*inputs: tf.Tensor) -> Any:
        def backward(*grads: Any) -> Any:
            pairs = zip(inputs, grads, strict=True)
            whole = (tf.zeros_like(x) if grad is None else grad for x, grad in pairs)
            return reduce(*map(tf.convert_to_tensor, whole))

        return reduction(inputs), backward

    results, dense = list(tensors), {}
    for index, value in enumerate(results):
        if isinstance(value, tf.IndexedSlices) and op in (Average, Sum):
            factor = prescale_factor * postscale_factor / (size() if op is Average else 1)
            rows, indices = scaled(allgather(value.values), factor), allgather(value.indices)
            results[index] = tf.IndexedSlices(rows, indices, value.dense_shape)
        elif value is not None:
            dense[index] = tf.convert_to_tensor(value)
    for index, result in zip(dense, reduce(*dense.values()) if dense else (), strict=True):
        results[index] = result
    return mark_reduced(results)


def allreduce(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Reduce one tensor over the ranks. The other arguments are those of `grouped_allreduce`."""
    return grouped_allreduce([tensor], *args, **kwargs)[0]


def allgather(tensor: Any, name: str | None = None, ignore_name_scope: bool = False) -> tf.Tensor:
    """Concatenate the ranks' rows. Each rank may have another number of them."""
    tensor = tf.convert_to_tensor(tensor)
    rows = tensor[None] if tensor.shape.rank == 0 else tensor

    def own_share(grad: tf.Tensor) -> tf.Tensor:
        counts = allgather(tf.shape(rows)[:1])
        start = tf.reduce_sum(counts[: rank()])
        return tf.reshape(allreduce(grad)[start : start + counts[rank()]], tf.shape(rows))

    return _with_gradient(rows, lambda x: collectives.allgather_uneven(x, ranks.WORLD), own_share)


def broadcast(
    tensor: Any, root_rank: int, name: str | None = None, ignore_name_scope: bool = False
) -> tf.Tensor:
    """Return the root's value. A variable is read, not overwritten."""
    return _with_gradient(
        tensor,
        lambda x: collectives.broadcast([x], root_rank)[0],
        # The product makes the other ranks take part in the mean too.
        lambda grad: allreduce(grad) * float(rank() == root_rank),
    )


def reducescatter(
    tensor: Any,
    device_dense: str = "",
    compression: Any = Compression.none,
    op: ReduceOp = Average,
    name: str | None = None,
    *,
    ignore_name_scope: bool = False,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> tf.Tensor:
    """Return this rank's rows of the mean or sum. The first ranks get any extra rows."""
    if op not in (Average, Sum):
        raise ValueError(must_be("op", "Average or Sum", op))
    reduction = Reduction(op, compression, True, prescale_factor, postscale_factor)
    factor = prescale_factor * postscale_factor * (size() if op is Sum else 1)

    def own_share(x: tf.Tensor) -> tf.Tensor:
        count = tf.shape(x)[0]
        start, end = (
            count // size() * r + tf.minimum(count % size(), r) for r in (rank(), rank() + 1)
        )
        return reduction([x])[0][start:end]

    return _with_gradient(tensor, own_share, lambda grad: allgather(scaled(grad, factor)))


def alltoall(
    tensor: Any, splits: Any = None, name: str | None = None, ignore_name_scope: bool = False
) -> Any:
    """Send rank i ``splits[i]`` rows, or an equal share. With `splits`, also return the counts."""
    tensor = tf.convert_to_tensor(tensor)
    count, row_shape = tf.shape(tensor)[0], tf.shape(tensor)[1:]
    sent = tf.fill([size()], count // size()) if splits is None else tf.cast(splits, tf.int32)
    rule = "The splits of alltoall must add up to the number of rows, or the ranks must divide it."
    with tf.control_dependencies([tf.debugging.assert_equal(tf.reduce_sum(sent), count, [rule])]):
        matrix = tf.reshape(allgather(tf.identity(sent)), [size(), size()])
    received = matrix[:, rank()]

    def exchange(x: tf.Tensor) -> tf.Tensor:
        flat = collectives.all_to_all_v_c(x, matrix * tf.reduce_prod(row_shape), rank())
        return tf.reshape(flat, tf.concat([[tf.reduce_sum(received)], row_shape], 0))

    result = _with_gradient(tensor, exchange, lambda grad: alltoall(grad, received)[0])
    return result if splits is None else (result, received)


def _grouped(collective: Callable[..., Any]) -> Callable[..., list[Any]]:
    def grouped(tensors: Sequence[Any], *args: Any, **kwargs: Any) -> list[Any]:
        return [collective(tensor, *args, **kwargs) for tensor in tensors]

    return grouped


grouped_allgather, grouped_reducescatter = _grouped(allgather), _grouped(reducescatter)


def join() -> None:
    raise NotImplementedError("join is not emulated. Give every rank the same number of steps.")
