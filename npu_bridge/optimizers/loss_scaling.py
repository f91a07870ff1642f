"""Loss scaling that also checks the device's overflow flag."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import engine, runtime
from npu_bridge.compat.tf1 import loss_scaling
from npu_bridge.compat.tf1.internals import tag_scope
from npu_bridge.compat.tf1.loss_scaling import LossScaleManager
from npu_bridge.compat.tf1.optimizer_wrapper import GradsAndVars
from npu_bridge.distributed import gradients
from npu_bridge.graph import tags
from npu_bridge.ops import float_status


class FixedLossScaleManager(loss_scaling.FixedLossScaleManager):
    """A constant scale. Without `enable_overflow_check`, every step is applied."""

    def __init__(self, loss_scale: float, enable_overflow_check: bool = True) -> None:
        super().__init__(loss_scale)
        self._enable_overflow_check = enable_overflow_check

    def get_enable_overflow_check(self) -> bool:
        return self._enable_overflow_check


class NPULossScaleOptimizer(loss_scaling.LossScaleOptimizer):
    """Scales the loss, and skips the update and the global step when a step overflows.

    A step has overflowed if the device's flag is raised or a gradient is not finite. The outcome
    is the tensor ``overflow_status_reduce_all`` in the caller's name scope, True for a good step.

    Args:
        opt: The optimizer that applies the gradients.
        loss_scale_manager: Holds the scale.
        is_distributed: Whether all ranks take one decision. They do so in any graph that has
            a collective. Gradients are not averaged here.
    """

    def __init__(
        self,
        opt: tf.train.Optimizer,
        loss_scale_manager: LossScaleManager,
        is_distributed: bool = False,
    ) -> None:
        super().__init__(opt, loss_scale_manager)
        self._is_distributed = is_distributed

    def apply_gradients(
        self, grads_and_vars: GradsAndVars, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        manager = self._loss_scale_manager
        if isinstance(manager, FixedLossScaleManager) and not manager.get_enable_overflow_check():
            return self._inner().apply_gradients(grads_and_vars, global_step, name)
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _scaled(self, loss: tf.Tensor, scale: Any) -> tf.Tensor:
        with tag_scope(tags.KEEP_DTYPE_TAG, "yes"):  # The scale itself need not fit 16 bits.
            return super()._scaled(loss, scale)

    def _is_good_step(self, grads: list[tf.Tensor]) -> tf.Tensor:
        overflows = tf.cast(~super()._is_good_step(grads), tf.int32)
        saturates = not runtime.overflow_gives_inf()
        if saturates:
            with tf.control_dependencies(grads):
                overflows += float_status.take_flag()
        if self._is_distributed or gradients.has_collectives(tf.get_default_graph()):
            overflows = gradients.allreduce(overflows, average=False)
        is_good = tf.equal(overflows, 0, "overflow_status_reduce_all" if saturates else "is_finite")
        engine.watch_for_skips(is_good)
        return is_good
