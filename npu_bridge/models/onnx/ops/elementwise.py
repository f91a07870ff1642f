"""Arithmetic, comparisons, logic and casts, element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import onnx
import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import show
from npu_bridge.models.onnx.node import Node, UnsupportedError, op
from npu_bridge.models.onnx.ops.operands import computed_in, wide_float

#: By ONNX type: the card's family, and the TensorFlow function that means the same.
_SAME: dict[str, tuple[str, Callable[..., tf.Tensor]]] = {
    "Acos": ("Acos", tf.acos),
    "Acosh": ("Acosh", tf.acosh),
    "Add": ("Add", tf.add),
    "And": ("LogicalAnd", tf.logical_and),
    "Asin": ("Asin", tf.asin),
    "Asinh": ("Asinh", tf.asinh),
    "Atan": ("Atan", tf.atan),
    "Atanh": ("Atanh", tf.atanh),
    "BitwiseAnd": ("BitwiseAnd", tf.bitwise.bitwise_and),
    "BitwiseNot": ("Invert", tf.bitwise.invert),
    "BitwiseOr": ("BitwiseOr", tf.bitwise.bitwise_or),
    "BitwiseXor": ("BitwiseXor", tf.bitwise.bitwise_xor),
    "Ceil": ("Ceil", tf.ceil),
    "Cos": ("Cos", tf.cos),
    "Cosh": ("Cosh", tf.cosh),
    "Equal": ("Equal", tf.equal),
    "Exp": ("Exp", tf.exp),
    "Floor": ("Floor", tf.floor),
    "Greater": ("Greater", tf.greater),
    "GreaterOrEqual": ("GreaterEqual", tf.greater_equal),
    "IsNaN": ("NotEqual", tf.is_nan),
    "Less": ("Less", tf.less),
    "LessOrEqual": ("LessEqual", tf.less_equal),
    "Log": ("Log", tf.log),
    "Mul": ("Mul", tf.multiply),
    "Neg": ("Neg", tf.negative),
    "Not": ("LogicalNot", tf.logical_not),
    "Or": ("LogicalOr", tf.logical_or),
    "Reciprocal": ("Reciprocal", tf.reciprocal),
    "Round": ("Round", tf.round),
    "Sin": ("Sin", tf.sin),
    "Sinh": ("Sinh", tf.sinh),
    "Sqrt": ("Sqrt", tf.sqrt),
    "Sub": ("Sub", tf.subtract),
    "Tan": ("Tan", tf.tan),
    "Xor": ("NotEqual", tf.not_equal),
}


def _same(node: Node) -> tf.Tensor:
    return _SAME[node.type][1](*node.inputs)


for _type, (_family, _) in _SAME.items():
    op(_type, _family)(_same)


@op("Abs", "Abs")
def _abs(node: Node) -> tf.Tensor:
    x = node.input(0)
    return x if x.dtype.is_unsigned else tf.abs(x)


@op("Sign", "Sign")
def _sign(node: Node) -> tf.Tensor:
    x = node.input(0)
    return tf.cast(tf.cast(x, tf.bool), x.dtype) if x.dtype.is_unsigned else tf.sign(x)


@op("Erf", "Erf")
def _erf(node: Node) -> tf.Tensor:
    x = node.input(0)
    return computed_in(wide_float(x.dtype), tf.erf, x)


@op("IsInf", "Equal")
def _is_inf(node: Node) -> tf.Tensor:
    x = node.input(0)
    negative, positive = node.attribute("detect_negative"), node.attribute("detect_positive")
    if negative and positive:
        return tf.is_inf(x)
    return tf.equal(x, -np.inf if negative else np.inf if positive else np.nan)


@op("Div", "RealDiv")
def _div(node: Node) -> tf.Tensor:
    x, y = node.inputs
    # Unlike the function of that name, this op rounds toward zero.
    return tf.raw_ops.Div(x=x, y=y) if x.dtype.is_integer else tf.realdiv(x, y)


@op("Mod", "FloorMod")
def _mod(node: Node) -> tf.Tensor:
    x, y = node.inputs
    if not node.attribute("fmod") or x.dtype.is_unsigned:
        return tf.floormod(x, y)
    return computed_in(
        tf.int64 if x.dtype.is_integer else wide_float(x.dtype), tf.truncatemod, x, y
    )


@op("Pow", "Pow")
def _pow(node: Node) -> tf.Tensor:
    x, y = node.inputs
    if x.dtype.is_integer and y.dtype.is_integer:
        return computed_in(tf.int64, _integer_power, x, y)
    return computed_in(wide_float(x.dtype), tf.pow, x, y)


def _integer_power(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Raise to a power. A negative one, which TensorFlow refuses, is truncated."""
    power = tf.pow(x, tf.abs(y))
    return tf.where_v2((y < 0) & tf.not_equal(tf.abs(x), 1), tf.zeros_like(power), power)


@op("Max", "Maximum")
def _max(node: Node) -> tf.Tensor:
    return functools.reduce(tf.maximum, node.inputs)


@op("Min", "Minimum")
def _min(node: Node) -> tf.Tensor:
    return functools.reduce(tf.minimum, node.inputs)


@op("Sum", "Add")
def _sum(node: Node) -> tf.Tensor:
    return functools.reduce(tf.add, node.inputs)


@op("Mean", "Add")
def _mean(node: Node) -> tf.Tensor:
    return functools.reduce(tf.add, node.inputs) / node.input_count


@op("BitShift", "BitwiseAnd")
def _bit_shift(node: Node) -> tf.Tensor:
    x, y = node.inputs
    shifts = {"LEFT": tf.bitwise.left_shift, "RIGHT": tf.bitwise.right_shift}
    if (direction := node.attribute("direction")) not in shifts:
        raise UnsupportedError(f"direction={show(direction)}")
    # TensorFlow never shifts the last bit out.
    return shifts[direction](x, y) * tf.cast(y < 8 * x.dtype.size, x.dtype)


@op("Where", "Select")
def _where(node: Node) -> tf.Tensor:
    return tf.where_v2(*node.inputs)


@op("Cast", None)
def _cast(node: Node) -> tf.Tensor:
    return _cast_to(node.input(0), element_type(node.attribute("to")))


@op("CastLike", None)
def _cast_like(node: Node) -> tf.Tensor:
    return _cast_to(node.input(0), node.input(1).dtype)


def _cast_to(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    if tf.string in (x.dtype, dtype):
        raise UnsupportedError("strings")
    return tf.cast(x, dtype)


def element_type(code: int) -> tf.DType:
    """Give the type that ONNX has this number for."""
    if not onnx.TensorProto.FLOAT <= code <= onnx.TensorProto.BFLOAT16:
        raise UnsupportedError(f"the element type {code}")
    return tf.as_dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
