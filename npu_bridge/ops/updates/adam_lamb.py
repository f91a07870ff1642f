"""The pieces from which BERT scripts build Adam and LAMB. They update variables in place.

The public arguments have the vendor's names. Each docstring says what they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.ops.adamw.operands import is_variable, unwrap_variable
from npu_bridge.ops.floats import check_shape, to_type, working_type

Triple = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


def adam_apply_one_assign(
    input0: Any,
    input1: Any,
    input2: Any,
    input3: Any,
    input4: Any,
    mul0_x: Any,
    mul1_x: Any,
    mul2_x: Any,
    mul3_x: Any,
    add2_y: Any,
    name: str | None = None,
) -> Triple:
    """One Adam step without bias correction. Returns the new v, m and param.

    The arguments are grad, v, m, param, lr, beta1, 1 - beta1, beta2, 1 - beta2 and epsilon.
    """
    rates = (mul0_x, mul1_x, mul2_x, mul3_x)
    with tf.name_scope(name, "AdamApplyOneAssign"):
        return _adam(input0, input1, input2, input3, input4, rates, add2_y, decay=None)


def adam_apply_one_with_decay_assign(
    input0: Any,
    input1: Any,
    input2: Any,
    input3: Any,
    input4: Any,
    mul0_x: Any,
    mul1_x: Any,
    mul2_x: Any,
    mul3_x: Any,
    mul4_x: Any,
    add2_y: Any,
    name: str | None = None,
) -> Triple:
    """`adam_apply_one_assign` with a decoupled weight decay, whose rate is `mul4_x`."""
    rates = (mul0_x, mul1_x, mul2_x, mul3_x)
    with tf.name_scope(name, "AdamApplyOneWithDecayAssign"):
        return _adam(input0, input1, input2, input3, input4, rates, add2_y, decay=mul4_x)


def lamb_apply_optimizer_assign(
    input0: Any,
    input1: Any,
    input2: Any,
    input3: Any,
    mul0_x: Any,
    mul1_x: Any,
    mul2_x: Any,
    mul3_x: Any,
    add2_y: Any,
    steps: Any,
    do_use_weight: Any,
    weight_decay_rate: Any,
    name: str | None = None,
) -> Triple:
    """Advance LAMB's moments. Returns the bias-corrected update, and the new v and m.

    The arguments are grad, v, m, param, beta1, 1 - beta1, beta2, 1 - beta2, epsilon, the step
    counted from 1, whether to decay (0 or 1), and the decay rate.
    """
    grad, param, beta1, beta2, epsilon = input0, input3, mul0_x, mul2_x, add2_y
    v, m = _variable("v", input1), _variable("m", input2)
    dtype = working_type(m.dtype)
    with tf.name_scope(name, "LambApplyOptimizerAssign"), _after(grad, dtype) as grad:
        new_v, new_m = _moments(grad, v, m, (beta1, mul1_x, beta2, mul3_x))
        # 1 - beta^step cancels to a few digits in float32.
        step = to_type(steps, tf.float64)
        m_scale, v_scale = (
            tf.cast(1 / (1 - to_type(beta, tf.float64) ** step), dtype) for beta in (beta1, beta2)
        )
        decay = to_type(do_use_weight, dtype) * to_type(weight_decay_rate, dtype)
        update = new_m * m_scale / (tf.sqrt(new_v * v_scale) + to_type(epsilon, dtype))
        update += decay * _read(param, dtype)
        stored = _store((v, new_v), (m, new_m), after=update)
        # Scripts use only the update, and count on the moments having moved.
        with tf.control_dependencies(stored):
            return tf.identity(tf.cast(update, m.dtype.base_dtype)), stored[0], stored[1]


def lamb_apply_weight_assign(
    input0: Any, input1: Any, input2: Any, input3: Any, input4: Any, name: str | None = None
) -> tf.Tensor:
    """Subtract ``lr |param| / |update| update`` from param, and return its new value.

    The arguments are |param|, |update|, lr, update and param. The ratio is 1 if a norm is 0.
    """
    param = _variable("param", input4)
    dtype = working_type(param.dtype)
    with tf.name_scope(name, "LambApplyWeightAssign"), _after(input3, dtype) as update:
        check_shape("update", update, param.shape)
        param_norm, update_norm, lr = (to_type(x, dtype) for x in (input0, input1, input2))
        ratio = tf.where_v2((param_norm > 0) & (update_norm > 0), param_norm / update_norm, 1)
        new_param = _read(param, dtype) - (lr * ratio) * update
        return _store((param, new_param), after=new_param)[0]


def _adam(
    grad: Any, v: Any, m: Any, param: Any, lr: Any, rates: tuple[Any, ...], epsilon: Any, decay: Any
) -> Triple:
    v, m, param = _variable("v", v), _variable("m", m), _variable("param", param)
    dtype = working_type(param.dtype)
    with _after(grad, dtype) as grad:
        check_shape("grad", grad, param.shape)
        new_v, new_m = _moments(grad, v, m, rates)
        weight = _read(param, dtype)
        update = new_m / (tf.sqrt(new_v) + to_type(epsilon, dtype))
        if decay is not None:
            update += to_type(decay, dtype) * weight
        weight -= to_type(lr, dtype) * update
        new_v, new_m, weight = _store((v, new_v), (m, new_m), (param, weight), after=weight)
        return new_v, new_m, weight


def _moments(
    grad: tf.Tensor, v: Any, m: Any, rates: tuple[Any, ...]
) -> tuple[tf.Tensor, tf.Tensor]:
    check_shape("v", v, grad.shape)
    check_shape("m", m, grad.shape)
    beta1, grad_share, beta2, square_share = (to_type(rate, grad.dtype) for rate in rates)
    return (
        beta2 * _read(v, grad.dtype) + square_share * tf.square(grad),
        beta1 * _read(m, grad.dtype) + grad_share * grad,
    )


def _variable(name: str, operand: Any) -> Any:
    operand = unwrap_variable(operand)
    if not is_variable(operand):
        raise TypeError(
            f"{name} is updated in place, so it must be a variable, got {show(operand)}"
        )
    return operand


@contextmanager
def _after(value: Any, dtype: tf.DType) -> Iterator[tf.Tensor]:
    """Give `value` as a tensor, and hold back the reads of variables until it is ready."""
    tensor = to_type(value, dtype)
    with tf.control_dependencies([tensor]):
        yield tensor


def _read(operand: Any, dtype: tf.DType) -> tf.Tensor:
    # A reference variable's own snapshot ignores control dependencies, and is stale in a loop.
    return to_type(operand.read_value() if is_variable(operand) else operand, dtype)


def _store(*pairs: tuple[Any, tf.Tensor], after: tf.Tensor) -> list[tf.Tensor]:
    """Assign the values. The results carry them, and running any one stores them all."""
    values = [tf.cast(value, variable.dtype.base_dtype) for variable, value in pairs]
    with tf.control_dependencies([after]):
        assigned = [
            variable.assign(value, read_value=False)
            for (variable, _), value in zip(pairs, values, strict=True)
        ]
    with tf.control_dependencies(assigned):
        return [tf.identity(value) for value in values]
