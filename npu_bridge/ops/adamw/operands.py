"""AdamW's operands, and the rules that they must meet."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

from npu_bridge.base.messages import show

WEIGHT_TYPES = (tf.float32, tf.float16, tf.bfloat16)


class Weight(NamedTuple):
    """One weight's operands. `var`, `m` and `v` are all variables or all tensors."""

    var: Any
    grad: tf.Tensor
    m: Any
    v: Any
    decays: bool = True


class Hyperparameters(NamedTuple):
    """Scalars, in the order of the kernels' inputs. `step` is int64 and the others float64."""

    lr: tf.Tensor
    beta1: tf.Tensor
    beta2: tf.Tensor
    weight_decay: tf.Tensor
    epsilon: tf.Tensor
    step: tf.Tensor


def _is_beta(value: Any) -> Any:
    return (value >= 0) & (value < 1)


# Each test takes a number or a tensor.
_RANGES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "beta1": ("in [0, 1)", _is_beta),
    "beta2": ("in [0, 1)", _is_beta),
    "step": ("at least 1", lambda value: value >= 1),
}


def check_number(name: str, value: Any) -> None:
    """Require a Python or NumPy scalar that the hyperparameter `name` may take."""
    kind, noun = (numbers.Integral, "an integer") if name == "step" else (numbers.Real, "a number")
    number = value
    if isinstance(value, np.ndarray | np.generic):
        if value.size != 1:
            raise ValueError(f"{name} must be a scalar, got shape {value.shape}")
        number = value.item()
    if isinstance(number, bool) or not isinstance(number, kind):
        raise TypeError(f"{name} must be {noun}, got {show(value)}")
    if name in _RANGES:
        rule, holds = _RANGES[name]
        if not holds(number):
            raise ValueError(f"{name} must be {rule}, got {number}")


def check_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {show(value)}")


def is_variable(operand: Any) -> bool:
    # A resource variable is not an instance of v1's Variable.
    return isinstance(operand, tf2.Variable)


def unwrap_variable(operand: Any) -> Any:
    """The `tf.Variable` inside a Keras 3 variable, which would otherwise pass for a tensor."""
    inner = getattr(operand, "value", None)
    return inner if is_variable(inner) else operand


def to_scalar(name: str, value: Any) -> tf.Tensor:
    """The hyperparameter `name` as a tensor. Python floats keep all their digits."""
    dtype = tf.int64 if name == "step" else tf.float64
    if not tf.is_tensor(value):
        check_number(name, value)
        return tf.constant(np.asarray(value, dtype.as_numpy_dtype).reshape(()), name=name)
    value = tf.convert_to_tensor(value)
    if not (value.dtype.is_integer or (value.dtype.is_floating and name != "step")):
        noun = "an integer" if name == "step" else "a number"
        raise TypeError(f"{name} must be {noun}, got a tensor of {value.dtype.name}")
    if value.shape.num_elements() not in (1, None):
        raise ValueError(f"{name} must be a scalar, got shape {value.shape}")
    if name in _RANGES and (known := tf.get_static_value(value)) is not None:
        check_number(name, known)
    return tf.cast(value if value.shape.rank == 0 else tf.reshape(value, []), dtype)


def to_dense(grad: Any, like: Any) -> tf.Tensor:
    """`grad` as a tensor. Rows that a sparse gradient repeats are summed."""
    if isinstance(grad, tf.IndexedSlices):
        rows = tf.shape(like)[0] if grad.dense_shape is None else grad.dense_shape[0]
        return tf.unsorted_segment_sum(grad.values, grad.indices, rows)
    if isinstance(grad, np.ndarray | np.generic) or tf.is_tensor(grad):
        return tf.convert_to_tensor(grad)
    return tf.convert_to_tensor(grad, like.dtype.base_dtype)


def check_weight_type(name: str, dtype: tf.DType) -> None:
    if dtype.base_dtype not in WEIGHT_TYPES:
        raise TypeError(f"{name} must be float32, float16 or bfloat16, got {dtype.base_dtype.name}")


def check_like(name: str, operand: Any, var_name: str, var: Any) -> None:
    """Require `operand` to have the type of `var` and, as far as is known yet, its shape."""
    wanted, got = var.dtype.base_dtype, operand.dtype.base_dtype
    if got != wanted:
        raise TypeError(f"{name} must have the type of {var_name}, {wanted.name}, got {got.name}")
    if not var.shape.is_compatible_with(operand.shape):
        raise ValueError(
            f"{name} must have the shape of {var_name}, {var.shape}, got {operand.shape}"
        )


def run_time_checks(weights: list[Weight], hyper: Hyperparameters) -> list[tf.Operation]:
    """Assertions that make the standard ops check at run time what the kernel checks."""
    checks = []
    for name, (rule, holds) in _RANGES.items():
        value = getattr(hyper, name)
        if tf.get_static_value(value) is None:
            checks.append(_require(holds(value), f"{name} must be {rule}, got", value))
    for weight in weights:
        for name in ("grad", "m", "v"):
            operand = getattr(weight, name)
            if weight.var.shape.is_fully_defined() and operand.shape.is_fully_defined():
                continue
            wanted, got = tf.shape(weight.var), tf.shape(operand)
            # With its rank in front, a shape differs from another within their common length.
            left, right = (tf.concat([[tf.size(shape)], shape], 0) for shape in (wanted, got))
            same = tf.reduce_all(tf.equal(left[: tf.size(right)], right[: tf.size(left)]))
            checks.append(_require(same, f"{name} must have the shape of var,", wanted, "got", got))
    return checks


def _require(condition: tf.Tensor, *message: Any) -> tf.Operation:
    # tf.Assert would wrap itself in a cond.
    return tf.raw_ops.Assert(condition=condition, data=list(message), summarize=16)
