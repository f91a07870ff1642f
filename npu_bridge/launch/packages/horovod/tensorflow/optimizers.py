"""Horovod's optimizers and gradient tape, which reduce all gradients over the ranks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.compat.tf1.optimizer_wrapper import GradsAndVars, OptimizerWrapper
from npu_bridge.distributed import ranks
from npu_bridge.distributed.gradients import reduced_pairs
from npu_bridge.launch.packages.horovod.tensorflow.compression import Compression
from npu_bridge.launch.packages.horovod.tensorflow.reduction import (
    Average,
    ReduceOp,
    Reduction,
    are_reduced,
)
from npu_bridge.optimizers.averaging import make_reducing


class _Reducer:
    """Reduces one optimizer's gradients: those that it computes, and any others that it applies."""

    def __init__(
        self, op: ReduceOp, compression: Any, sparse_as_dense: bool, predivide_factor: float
    ) -> None:
        if predivide_factor != 1 and op is not Average:
            rule = "1 unless op is Average"
            raise ValueError(must_be("gradient_predivide_factor", rule, predivide_factor))
        scales = 1 / predivide_factor, predivide_factor
        self._reduction = Reduction(op, compression, sparse_as_dense, *scales)
        # A mean leaves alone what is equal on all ranks already, such as a sum kept in a variable.
        self._mean = Reduction(sparse_as_dense=sparse_as_dense)
        self._uses = 0

    def __call__(self, grads: Sequence[Any]) -> list[Any]:
        self._uses += 1
        return self._reduction(grads)

    def before_applying(self, grads: Sequence[Any]) -> list[Any]:
        if ranks.get_rank_size() == 1:
            return list(grads)
        own = [None if done else grad for grad, done in zip(grads, are_reduced(grads), strict=True)]
        if self._reduction.op is not Average and not self._uses and any(g is not None for g in own):
            raise ValueError(
                "With an op other than Average, apply_gradients takes only gradients that this "
                "optimizer computed, or that allreduce gave."
            )
        self._uses += 1
        return [g if m is None else m for g, m in zip(grads, self._mean(own), strict=True)]

    def wrap_apply(
        self, stock: Callable[..., Any], optimizer: Any, grads_and_vars: Any, *args: Any, **kw: Any
    ) -> Any:
        return stock(optimizer, reduced_pairs(self.before_applying, grads_and_vars), *args, **kw)

    def wrap_get_updates(
        self, stock: Callable[..., Any], optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        uses, updates = self._uses, stock(optimizer, *args, **kwargs)
        if uses == self._uses and ranks.get_rank_size() > 1:
            raise TypeError(
                f"{type(optimizer).__name__}.get_updates must take its gradients from "
                "self.get_gradients, or each rank would train on its own."
            )
        return updates


class _DistributedOptimizer(OptimizerWrapper):
    def __init__(self, optimizer: Any, name: str | None, reducer: _Reducer) -> None:
        super().__init__(optimizer, name or f"Distributed{type(optimizer).__name__}")
        self._reducer = reducer

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return reduced_pairs(self._reducer, super().compute_gradients(*args, **kwargs))

    def apply_gradients(
        self, grads_and_vars: GradsAndVars, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = reduced_pairs(self._reducer.before_applying, grads_and_vars)
        return super().apply_gradients(pairs, global_step, name)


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
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,
    groups: Any = None,
) -> Any:
    """A ``tf.train`` or Keras optimizer whose gradients are reduced over the ranks."""
    if backward_passes_per_step != 1:
        raise ValueError(must_be("backward_passes_per_step", "1", backward_passes_per_step))
    reducer = _Reducer(op, compression, sparse_as_dense, gradient_predivide_factor)
    if isinstance(optimizer, tf.train.Optimizer):
        return _DistributedOptimizer(optimizer, name, reducer)
    # Keras's loss scaling aggregates first, and then decides whether to apply.
    methods = ("apply_gradients", "_aggregate_gradients", "aggregate_gradients")
    others = {**dict.fromkeys(methods, reducer.wrap_apply), "get_updates": reducer.wrap_get_updates}
    return make_reducing(optimizer, reducer, others)


class DistributedGradientTape:
    """`gradtape`, with its gradients reduced over the ranks."""

    def __init__(
        self,
        gradtape: tf.GradientTape,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Any = Compression.none,
        sparse_as_dense: bool = False,
        op: ReduceOp = Average,
        gradient_predivide_factor: float = 1.0,
        num_groups: int = 0,
        groups: Any = None,
    ) -> None:
        self._gradtape = gradtape
        self._reducer = _Reducer(op, compression, sparse_as_dense, gradient_predivide_factor)

    def gradient(self, *args: Any, use_generic_names: bool = False, **kwargs: Any) -> Any:
        own = self._gradtape.gradient(*args, **kwargs)
        return tf.nest.pack_sequence_as(own, self._reducer(tf.nest.flatten(own)))

    def __enter__(self) -> DistributedGradientTape:
        self._gradtape.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._gradtape.__exit__(*error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._gradtape, name)
