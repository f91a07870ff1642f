"""One AdamW step on one weight."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import is_resource_variable
from npu_bridge.ops.adamw import operands as operands
from npu_bridge.ops.adamw import standard as standard
from npu_bridge.ops.adamw.operands import Hyperparameters, Weight
from npu_bridge.ops.adamw.update import kernels, update_variables


@tf.autograph.experimental.do_not_convert
def apply_adam_w(
    var: Any,
    grad: Any,
    m: Any,
    v: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    weight_decay: Any,
    epsilon: Any = 1e-8,
    maximize: bool = False,
    *,
    step: Any = 1,
) -> tf.Tensor:
    """Take one AdamW step, and return the new value of `var`::

        m = beta1 m + (1 - beta1) grad
        v = beta2 v + (1 - beta2) grad^2
        update = (m / (1 - beta1^step)) / (sqrt(v / (1 - beta2^step)) + epsilon) + weight_decay var
        y = var - lr update

    If `var`, `m` and `v` are variables, all three are updated in place. **If they are tensors or
    arrays, nothing is changed**: the new `m` and `v` are lost, and only `y` comes back.

    The arithmetic is float32 for every type; ``1 - beta`` and the bias corrections are taken in
    double. In a graph this emits a custom op, so loading that graph needs this package.

    Args:
        var: The weight: float32, float16 or bfloat16, of any shape.
        grad: Its gradient. Like `m` and `v`, it has the type and shape of `var`.
        m: The running mean of the gradient.
        v: The running mean of its square.
        lr: The learning rate, which scales the decay too. Like the four after it and `step`, it
            is a number or a scalar tensor.
        beta1: The decay rate of `m`, in [0, 1).
        beta2: The decay rate of `v`, in [0, 1).
        weight_decay: The share of `var` that is added to the update.
        epsilon: Added after the bias correction and the root.
        maximize: Return ``var + lr update``. That turns the decay around as well.
        step: This step's number, counted from 1.

    Raises:
        TypeError: The types differ or are not supported, or only some of `var`, `m` and `v` are
            variables.
        ValueError: The shapes differ, or a beta or `step` is out of range. What is known only when
            a graph runs raises `tf.errors.InvalidArgumentError` then. No variable is changed.
    """
    operands.check_switch("maximize", maximize)
    with tf.name_scope("apply_adam_w"):
        weight = _checked_weight(var, grad, m, v)
        given = (lr, beta1, beta2, weight_decay, epsilon, step)
        hyper = Hyperparameters(*map(operands.to_scalar, Hyperparameters._fields, given))
        if maximize:
            hyper = hyper._replace(lr=-hyper.lr)

        if operands.is_variable(weight.var):
            done = update_variables([weight], hyper, negate_gradient=False, use_kernel=True)
            with tf.control_dependencies(done):
                return weight.var.read_value()
        ops = kernels()
        if ops is None:
            return standard.new_value(weight, hyper)
        return ops.npu_adam_w(weight.var, weight.grad, weight.m, weight.v, *hyper)


def _checked_weight(var: Any, grad: Any, m: Any, v: Any) -> Weight:
    var, m, v = map(operands.unwrap_variable, (var, m, v))
    kinds = [_kind(operand) for operand in (var, m, v)]
    if len(set(kinds)) != 1:
        raise TypeError(
            "var, m and v must be all variables of one kind or all tensors, "
            "got a {}, a {} and a {}".format(*kinds)
        )
    if not operands.is_variable(var):
        var = tf.convert_to_tensor(var)
        m, v = operands.to_dense(m, like=var), operands.to_dense(v, like=var)
    elif var is m or var is v or m is v:
        raise ValueError("var, m and v must be three variables, got one of them more than once")
    weight = Weight(var, operands.to_dense(grad, like=var), m, v)
    operands.check_weight_type("var", var.dtype)
    for name in ("grad", "m", "v"):
        operands.check_like(name, getattr(weight, name), "var", var)
    return weight


def _kind(operand: Any) -> str:
    if not operands.is_variable(operand):
        return "tensor"
    return "resource variable" if is_resource_variable(operand) else "reference variable"
