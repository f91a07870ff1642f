"""The ranks and their collectives. The arguments that name devices have no effect."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import engine
from npu_bridge.base.messages import must_be
from npu_bridge.distributed import collectives, gradients, ranks
from npu_bridge.stand_ins.horovod.tensorflow.compression import Compression

__all__ = [
    *("Average", "Max", "Min", "Product", "Sum", "allgather", "allreduce", "broadcast"),
    *("cross_rank", "cross_size", "grouped_allreduce", "init", "is_initialized", "local_rank"),
    *("local_size", "mpi_built", "mpi_enabled", "nccl_built", "rank", "shutdown", "size"),
]


class ReduceOp(enum.Enum):
    AVERAGE = "mean"
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    PRODUCT = "prod"


Average, Sum, Min, Max, Product = ReduceOp
rank, size = ranks.get_rank_id, ranks.get_rank_size
local_rank, local_size = ranks.get_local_rank_id, ranks.get_local_rank_size
_is_initialized = False


@dataclass(frozen=True)
class Reduction:
    """Reduces a list of gradients, which may be sparse or None, in few transfers."""

    op: ReduceOp = Average
    compression: Any = Compression.none
    sparse_as_dense: bool = False
    prescale: float = 1.0
    postscale: float = 1.0

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        if not isinstance(self.op, ReduceOp):
            raise ValueError(must_be("op", "Average, Sum, Min, Max or Product", self.op))
        sent, contexts = list(values), {}
        for index, value in enumerate(values):
            if value is not None and (self.sparse_as_dense or not _is_sparse(value)):
                tensor = _scaled(tf.convert_to_tensor(value), self.prescale)
                sent[index], contexts[index] = self.compression.compress(tensor)
        wide = {index for index in contexts if sent[index].dtype.base_dtype == tf.float64}
        results = gradients.npu_allreduce(
            [None if index in wide else value for index, value in enumerate(sent)], self.op.value
        )
        for index in sorted(wide):  # A card's allreduce lacks float64, but Horovod's has it.
            reduce = getattr(tf, f"reduce_{self.op.value}")
            results[index] = reduce(allgather(sent[index][None]), 0)
        for index, context in contexts.items():
            whole = self.compression.decompress(results[index], context)
            results[index] = _scaled(whole, self.postscale)
        return results


def _is_sparse(value: Any) -> bool:
    return isinstance(value, tf.IndexedSlices)


def _scaled(tensor: tf.Tensor, factor: float) -> tf.Tensor:
    return tensor if factor == 1 else tensor * factor


def init(comm: None = None) -> None:
    """Collectives run on the device, so from here on every session does."""
    global _is_initialized
    if comm is not None:
        raise ValueError(must_be("comm", "None, for all ranks", comm))
    engine.use_device_by_default()
    _is_initialized = True


def shutdown() -> None:
    global _is_initialized
    _is_initialized = False


def is_initialized() -> bool:
    return _is_initialized


def cross_rank() -> int:
    return rank() // local_size()


def cross_size() -> int:
    return size() // local_size()


def mpi_built() -> bool:
    return False


mpi_enabled = nccl_built = mpi_built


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
) -> list[Any]:
    if average is not None and op is not None:
        raise ValueError(must_be("average", "None when op is given", average))
    op = op or (Average if average in (None, True) else Sum)
    return Reduction(op, compression, False, prescale_factor, postscale_factor)(tensors)


def allreduce(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Takes the arguments of `grouped_allreduce`."""
    return grouped_allreduce([tensor], *args, **kwargs)[0]


def _allreduce(tensor: Any, name: str | None = None, op: ReduceOp = Sum) -> Any:
    return allreduce(tensor, op=op)


def allgather(tensor: Any, name: str | None = None) -> tf.Tensor:
    """The ranks may have different numbers of rows."""
    tensor = tf.convert_to_tensor(tensor)
    return collectives.allgather_uneven(
        tensor[None] if tensor.shape.rank == 0 else tensor, ranks.WORLD
    )


def broadcast(tensor: Any, root_rank: int, name: str | None = None) -> tf.Tensor:
    """The root's value. A variable is read, not overwritten."""
    return collectives.broadcast([tf.convert_to_tensor(tensor)], root_rank)[0]
