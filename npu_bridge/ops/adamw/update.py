"""Updates variables with AdamW, by the kernel or by standard ops."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import (
    colocate_with,
    get_enclosing_xla_context,
    is_resource_variable,
)
from npu_bridge.ops import native
from npu_bridge.ops.adamw import standard as standard
from npu_bridge.ops.adamw.operands import Hyperparameters, Weight
from npu_bridge.ops.adamw.tags import tagged_call, tagged_update


def kernels() -> Any | None:
    """The native ops, unless they are missing or this code is being traced for XLA."""
    return native.ops_or_warn() if get_enclosing_xla_context() is None else None


def update_variables(
    weights: list[Weight], hyper: Hyperparameters, *, negate_gradient: bool, use_kernel: bool
) -> list[tf.Operation]:
    """Update checked weights, and return the ops to wait for.

    Without `use_kernel` the update is in standard ops, tagged for the engine to fuse.
    """
    ops = kernels() if use_kernel else None
    if ops is None and tf.executing_eagerly():
        standard.assign(weights, hyper, negate_gradient)
        return []
    tagged = tagged_call if tf.executing_eagerly_outside_functions() else tagged_update
    updates = []
    for batch in _kernel_batches(weights):
        with colocate_with(batch[0].var):
            if ops is None:
                updates.append(tagged(batch, hyper, negate_gradient))
            else:
                updates.append(_run_kernel(ops, batch, hyper, negate_gradient))
    return updates


def _kernel_batches(weights: list[Weight]) -> list[list[Weight]]:
    """Group the weights for kernel calls, each of one kind of variable, type and device."""
    batches = defaultdict(list)
    for weight in weights:
        var = weight.var
        batches[is_resource_variable(var), var.dtype, var.device].append(weight)
    return list(batches.values())


def _run_kernel(
    ops: Any, weights: list[Weight], hyper: Hyperparameters, negate_gradient: bool
) -> tf.Operation:
    variables, grads, ms, vs, decays = zip(*weights, strict=True)
    attributes = {"decays": decays, "negate_gradient": negate_gradient}
    if not is_resource_variable(variables[0]):
        return ops.npu_apply_adam_w(variables, ms, vs, grads, *hyper, **attributes)
    handles = ([variable.handle for variable in group] for group in (variables, ms, vs))
    return ops.npu_resource_apply_adam_w(*handles, grads, *hyper, S=ms[0].dtype, **attributes)
