"""``horovod.tensorflow``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.optimizer_wrapper import OptimizerWrapper
from npu_bridge.distributed import collectives
from npu_bridge.distributed.gradients import reduced_pairs
from npu_bridge.optimizers.averaging import make_reducing
from npu_bridge.stand_ins.horovod.tensorflow.compression import Compression as Compression
from npu_bridge.stand_ins.horovod.tensorflow.mpi_ops import *  # noqa: F403
from npu_bridge.stand_ins.horovod.tensorflow.mpi_ops import Average, ReduceOp, Reduction
from npu_bridge.training.hooks.broadcast import NPUBroadcastGlobalVariablesHook


def broadcast_variables(variables: Iterable[tf.Variable], root_rank: int) -> tf.Operation:
    return collectives.broadcast_variables(list(variables), root_rank)


def broadcast_global_variables(root_rank: int) -> tf.Operation:
    return broadcast_variables(tf.global_variables(), root_rank)


class BroadcastGlobalVariablesHook(NPUBroadcastGlobalVariablesHook):
    def __init__(self, root_rank: int, device: str = "") -> None:
        super().__init__(root_rank)

    def _always_copied(self) -> list[tf.Variable]:
        return tf.global_variables()


class _DistributedOptimizer(OptimizerWrapper):
    def __init__(self, optimizer: Any, name: str | None, reduction: Reduction) -> None:
        super().__init__(optimizer, name or f"Distributed{type(optimizer).__name__}")
        self._reduction = reduction

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return reduced_pairs(self._reduction, super().compute_gradients(*args, **kwargs))


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    use_locking: bool = False,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    backward_passes_per_step: int = 1,
    op: ReduceOp = Average,
    gradient_predivide_factor: float = 1.0,
) -> Any:
    """A ``tf.train`` or Keras optimizer whose gradients are reduced over the ranks."""
    if backward_passes_per_step != 1:
        raise ValueError(must_be("backward_passes_per_step", "1", backward_passes_per_step))
    factor = gradient_predivide_factor
    reduction = Reduction(op, compression, sparse_as_dense, 1 / factor, factor)
    if isinstance(optimizer, tf.train.Optimizer):
        return _DistributedOptimizer(optimizer, name, reduction)
    return make_reducing(optimizer, reduction)


class DistributedGradientTape:
    def __init__(
        self,
        gradtape: tf.GradientTape,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Any = Compression.none,
        sparse_as_dense: bool = False,
        op: ReduceOp = Average,
    ) -> None:
        self._tape, self._reduction = gradtape, Reduction(op, compression, sparse_as_dense)

    def gradient(self, *args: Any, **kwargs: Any) -> Any:
        own = self._tape.gradient(*args, **kwargs)
        return tf.nest.pack_sequence_as(own, self._reduction(tf.nest.flatten(own)))
