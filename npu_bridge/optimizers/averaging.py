"""Optimizers that take the mean of each gradient over the ranks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import must_be
from npu_bridge.compat import patches
from npu_bridge.compat.tf1 import internals
from npu_bridge.compat.tf1.loss_scaling import LossScaleManager
from npu_bridge.compat.tf1.optimizer_wrapper import GradsAndVars, OptimizerWrapper
from npu_bridge.distributed import collectives, ranks
from npu_bridge.distributed.gradients import Reduce, average_gradients, npu_allreduce, reduced_pairs
from npu_bridge.optimizers.loss_scaling import NPULossScaleOptimizer

#: The methods by which optimizers give gradients, and how to reduce the result of each.
_AVERAGING: dict[str, Callable[[Reduce, Any], Any]] = {
    "compute_gradients": reduced_pairs,
    "_compute_gradients": reduced_pairs,
    "get_gradients": lambda reduce, grads: reduce(grads),
}


class NPUDistributedOptimizer(OptimizerWrapper):
    """Wraps an optimizer so that `compute_gradients` and `minimize` average over the ranks.

    Gradients from ``tf.gradients`` that go straight to `apply_gradients` are not averaged.

    With `is_weight_update_sharding`, each rank updates a share of the variables, and broadcasts
    them with their slots, so that every rank's checkpoint is whole.
    """

    def __init__(
        self,
        optimizer: tf.train.Optimizer,
        is_weight_update_sharding: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(optimizer, name)
        self._is_weight_update_sharding = is_weight_update_sharding

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return average_gradients(super().compute_gradients(*args, **kwargs))

    def apply_gradients(
        self, grads_and_vars: GradsAndVars, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        size = ranks.get_rank_size()
        if size == 1 or not self._is_weight_update_sharding:
            return super().apply_gradients(grads_and_vars, global_step, name)
        pairs = [(grad, var) for grad, var in grads_and_vars if grad is not None]
        if len(pairs) < size:
            raise ValueError(
                f"is_weight_update_sharding needs a gradient for each of the {size} ranks. "
                f"Received: {len(pairs)}"
            )
        if type(self._opt).apply_gradients is not tf.train.Optimizer.apply_gradients:
            # Its state cannot be found, and so not broadcast. Updating all gives the same weights.
            return super().apply_gradients(pairs, global_step, name)

        with tf.init_scope():
            internals.create_slots(self._opt, [var for _, var in pairs])
        shares = _balanced_shares(pairs, size)
        done = super().apply_gradients(shares[ranks.get_rank_id()], global_step, name)
        # This rank takes part in the mean of every gradient, also those that it does not apply.
        parts = tf.nest.flatten([grad for grad, _ in pairs], expand_composites=True)
        done = tf.group(done, [part for part in parts if part is not None])
        for owner, share in enumerate(shares):
            weights = [var for _, var in share]
            slots = (self.get_slot(var, slot) for var in weights for slot in self.get_slot_names())
            with tf.control_dependencies([done]):
                state = [*weights, *(slot for slot in slots if slot is not None)]
                done = collectives.broadcast_variables(state, owner)
        return done


def _balanced_shares(pairs: list[tuple[Any, Any]], count: int) -> list[list[tuple[Any, Any]]]:
    """Split the variables among `count` ranks: largest first, each to the least loaded rank."""
    shares: list[list[tuple[Any, Any]]] = [[] for _ in range(count)]
    loads = [0] * count
    for grad, var in sorted(pairs, key=lambda pair: -(pair[1].shape.num_elements() or 0)):
        rank = loads.index(min(loads))
        shares[rank].append((grad, var))
        loads[rank] += var.shape.num_elements() or 1
    return shares


class NPUOptimizer(OptimizerWrapper):
    """Wraps an optimizer with gradient averaging, loss scaling or both."""

    def __init__(
        self,
        opt: tf.train.Optimizer,
        loss_scale_manager: LossScaleManager | None = None,
        is_distributed: bool = False,
        is_loss_scale: bool = False,
        is_tailing_optimization: bool = False,
        name: str | None = None,
    ) -> None:
        if is_distributed:
            opt = NPUDistributedOptimizer(opt)
        if is_loss_scale:
            if loss_scale_manager is None:
                raise ValueError(must_be("loss_scale_manager", "given with is_loss_scale", None))
            opt = NPULossScaleOptimizer(opt, loss_scale_manager, is_distributed)
        super().__init__(opt, name)


def npu_distributed_optimizer_wrapper(optimizer: Any) -> Any:
    """Make a ``tf.train`` or Keras optimizer, or one given by name, average gradients in place."""
    return optimizer if averages(optimizer) else make_reducing(optimizer, npu_allreduce, {})


def make_reducing(optimizer: Any, reduce: Reduce, others: Mapping[str, Callable[..., Any]]) -> Any:
    """Have `optimizer` pass the gradients that it computes through `reduce`, replacing any earlier.

    `others` replaces further methods, where they exist. Each gets the stock one as first argument.
    """
    if isinstance(optimizer, str):
        optimizer = tf.keras.optimizers.get(optimizer)
    stock: Any = type(optimizer).__base__ if averages(optimizer) else type(optimizer)
    if not any(hasattr(stock, name) for name in _AVERAGING):
        raise TypeError(must_be("optimizer", "a tf.train or Keras optimizer", optimizer))
    # A class of its own, since Keras copies an optimizer by its class and its config. It has the
    # name of `stock`, so that a saved model loads without this package.
    marks = {"__module__": stock.__module__, "_npu_averages": True}
    kind = type(stock)(tf.keras.utils.get_registered_name(stock), (stock,), marks)
    computing = {name: _reducing(reduce, how) for name, how in _AVERAGING.items()}
    for name, method in {**computing, **others}.items():
        if hasattr(stock, name):
            patches.wrap(kind, name, method)
    optimizer.__class__ = kind
    return optimizer


def averages(optimizer: object) -> bool:
    """Whether `make_reducing` has been applied to `optimizer`."""
    return hasattr(type(optimizer), "_npu_averages")


def _reducing(reduce: Reduce, how: Callable[[Reduce, Any], Any]) -> Callable[..., Any]:
    return lambda stock, *args, **kwargs: how(reduce, stock(*args, **kwargs))
