"""A distribution strategy in which each process is one replica."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import OneDeviceExtended
from npu_bridge.distributed import gradients, ranks


class NPUExtended(OneDeviceExtended):
    @property
    def _num_replicas_in_sync(self) -> int:
        return ranks.get_rank_size()

    def _experimental_distribute_dataset(self, dataset: Any, options: Any) -> Any:
        return super()._experimental_distribute_dataset(_own_shard(dataset), options)

    def _make_dataset_iterator(self, dataset: Any) -> Any:
        return super()._make_dataset_iterator(_own_shard(dataset))

    def _make_input_fn_iterator(self, input_fn: Callable[..., Any], *args: Any, **kw: Any) -> Any:
        def sharded(context: Any) -> Any:
            return _own_shard(input_fn(context))

        return super()._make_input_fn_iterator(sharded, *args, **kw)

    def _reduce_to(self, reduce_op: Any, value: Any, destinations: Any, options: Any) -> Any:
        return gradients.allreduce(value, average=reduce_op == tf.distribute.ReduceOp.MEAN)

    def _batch_reduce_to(self, reduce_op: Any, pairs: Any, options: Any) -> list[Any]:
        reduction = "mean" if reduce_op == tf.distribute.ReduceOp.MEAN else "sum"
        return gradients.npu_allreduce([value for value, _ in pairs], reduction)


class NPUStrategy(tf.distribute.Strategy):
    """One device for this rank. It counts the ranks as replicas, and shards datasets among them."""

    def __init__(self, device: str = "/cpu:0") -> None:
        super().__init__(NPUExtended(self, device))


def _own_shard(dataset: Any) -> Any:
    size = ranks.get_rank_size()
    return dataset if size == 1 else dataset.shard(size, ranks.get_rank_id())
