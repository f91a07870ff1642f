"""Horovod's reductions, and the record of which tensors they made."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.distributed import collectives, gradients, ranks
from npu_bridge.launch.packages.horovod.tensorflow.compression import Compression


class ReduceOp(enum.Enum):
    AVERAGE = "mean"
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    PRODUCT = "prod"
    ADASUM = "adasum"


Average, Sum, Min, Max, Product, Adasum = ReduceOp

_READS = ("VariableV2", "VarHandleOp", "ReadVariableOp")
_MAX_DEPTH = 50


@dataclass(frozen=True)
class Reduction:
    """Reduces a list of gradients, which may be sparse or None, in few transfers."""

    op: ReduceOp = Average
    compression: Any = Compression.none
    sparse_as_dense: bool = False
    prescale: float = 1.0
    postscale: float = 1.0

    def __post_init__(self) -> None:
        if self.op is Adasum:
            raise NotImplementedError("Adasum is not emulated. Use op=hvd.Average.")
        if not isinstance(self.op, ReduceOp):
            raise ValueError(must_be("op", "Average, Sum, Min, Max or Product", self.op))

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        sent, contexts = list(values), {}
        stays_sparse = self.op in (Average, Sum) and not self.sparse_as_dense
        for index, value in enumerate(values):
            if isinstance(value, tf.IndexedSlices) and stays_sparse:
                rows = scaled(value.values, self.prescale * self.postscale)
                sent[index] = tf.IndexedSlices(rows, value.indices, value.dense_shape)
            elif value is not None:
                tensor = scaled(tf.convert_to_tensor(value), self.prescale)
                sent[index], contexts[index] = self.compression.compress(tensor)
        unsupported = {
            i for i in contexts if sent[i].dtype.is_integer or sent[i].dtype.base_dtype == tf.double
        }
        results = gradients.npu_allreduce(
            [None if index in unsupported else value for index, value in enumerate(sent)],
            self.op.value,
        )
        for index, context in contexts.items():
            whole = (
                self._reduce_unsupported(sent[index]) if index in unsupported else results[index]
            )
            results[index] = scaled(self.compression.decompress(whole, context), self.postscale)
        return mark_reduced(results)

    def _reduce_unsupported(self, tensor: tf.Tensor) -> tf.Tensor:
        """Reduce float64 or integers, which a card's allreduce lacks or rounds in another way."""
        dtype = tensor.dtype.base_dtype
        if dtype == tf.float64:
            reduce = getattr(tf, f"reduce_{self.op.value}")
            return reduce(collectives.allgather_uneven(tensor[None], ranks.WORLD), 0)
        op, divisor = (Sum, ranks.get_rank_size()) if self.op is Average else (self.op, 1)
        total = gradients.npu_allreduce(tf.cast(tensor, tf.int64), op.value)
        return tf.cast(tf.truncatediv(total, divisor), dtype)


def scaled(tensor: tf.Tensor, factor: float) -> tf.Tensor:
    if factor == 1:
        return tensor
    if tensor.dtype.is_integer:
        return tf.cast(tf.cast(tensor, tf.float64) * factor, tensor.dtype.base_dtype)
    return tensor * factor


def mark_reduced(results: list[Any]) -> list[Any]:
    """Record that every rank has these same values."""
    for result in results:
        is_sparse = isinstance(result, tf.IndexedSlices)
        for part in filter(
            tf.is_tensor, (result.values, result.indices) if is_sparse else [result]
        ):
            part.is_same_on_all_ranks = True
    return results


def are_reduced(values: Sequence[Any]) -> list[bool]:
    """Whether each value is computed only from reduced tensors, constants and variables."""
    known: dict[tf.Operation, set[str]] = {}

    def sources(tensor: Any, depth: int) -> set[str]:
        if getattr(tensor, "is_same_on_all_ranks", False):
            return {"reduced"}
        if not tf.is_symbolic_tensor(tensor) or depth > _MAX_DEPTH:
            return {"own"}
        if (op := tensor.op) not in known:
            known[op] = {"own"}  # Also for a loop that comes back here.
            is_input = op.type.startswith("Placeholder") or op.op_def.is_stateful
            if op.type in _READS or not is_input:
                known[op] = set().union(*(sources(source, depth + 1) for source in op.inputs))
        return known[op]

    tensors = (value.values if isinstance(value, tf.IndexedSlices) else value for value in values)
    return [sources(tensor, 0) == {"reduced"} for tensor in tensors]
