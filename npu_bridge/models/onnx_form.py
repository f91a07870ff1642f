"""Translates a model that works on rows into ONNX, if it has only the ops listed here.

ONNX Runtime's ``Relu`` and pooling treat a NaN otherwise than TensorFlow's. So the translation also
bounds every tensor, and holds only for inputs so small that none can overflow. The model tests its
inputs itself, since NumPy would give up the GIL for that, and then queue behind the callers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from onnx import TensorProto, helper, numpy_helper

_INPUT_LIMITS = 2.0 ** np.arange(32, 7, -1)
_SAFE = 1e37
#: Of a batch norm, in standard deviations. To fold a larger one would cancel the outputs' digits.
_LARGEST_MEAN = 64
_TO_FIRST, _TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


class NotCoveredError(Exception):
    """The model cannot be translated, so TensorFlow runs it."""


class _Value(NamedTuple):
    """A tensor of the ONNX graph. An image has its channels first."""

    name: str
    #: On its magnitude, for each of the input limits.
    bound: Any


def translate(
    inputs: Sequence[tf.Tensor],
    ops: Sequence[tf.Operation],
    outputs: Sequence[tf.Tensor],
    evaluate: Callable[[tf.Tensor], Any],
) -> bytes:
    """Return an ONNX model with inputs x0, x1... Its outputs hold only if an extra last one is 0.

    `evaluate` gives a tensor that does not depend on the inputs.
    """
    for tensor in (*inputs, *(op.outputs[0] for op in ops)):
        _require(tensor.dtype == tf.float32 and bool(tensor.shape[1:].num_elements()))
    builder = _Builder(evaluate)
    for index, x in enumerate(inputs):
        builder.values[x.name] = builder.permuted(_Value(f"x{index}", _INPUT_LIMITS), x, _TO_FIRST)
    with np.errstate(all="ignore"):
        for op in ops:
            builder.values[op.outputs[0].name] = builder.translated(op)
    for index, y in enumerate(outputs):
        builder.nodes.append(helper.make_node("Identity", [builder.plain(y).name], [f"y{index}"]))
    _require(builder.is_safe.any())
    excess = builder.excess([f"x{index}" for index in range(len(inputs))])

    def ports(letter: str, tensors: Sequence[tf.Tensor]) -> list[Any]:
        return [
            helper.make_tensor_value_info(f"{letter}{i}", TensorProto.FLOAT, x.shape.as_list())
            for i, x in enumerate(tensors)
        ]

    results = [*ports("y", outputs), helper.make_tensor_value_info(excess, TensorProto.FLOAT, [])]
    graph = helper.make_graph(builder.nodes, "model", ports("x", inputs), results, builder.weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def _require(condition: object) -> None:
    if not condition:
        raise NotCoveredError


class _Builder:
    def __init__(self, evaluate: Callable[[tf.Tensor], Any]) -> None:
        self._evaluate = evaluate
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.values: dict[str, _Value] = {}
        self.is_safe = np.ones(len(_INPUT_LIMITS), bool)

    def add(self, op: str, inputs: Sequence[Any], bound: Any, **attributes: Any) -> _Value:
        names = []
        for each in inputs:
            if not isinstance(each, _Value):
                self.weights.append(numpy_helper.from_array(each, f"w{len(self.weights)}"))
            names.append(each.name if isinstance(each, _Value) else self.weights[-1].name)
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        self.is_safe &= bound < _SAFE  # False too for a weight that is not finite.
        return _Value(self.nodes[-1].output[0], bound)

    def excess(self, inputs: Sequence[str]) -> str:
        """Add the sum of what the inputs exceed the largest safe limit by. A NaN makes it NaN."""
        limit = _INPUT_LIMITS[self.is_safe].max()
        ends = np.array(-limit, np.float32), np.array(limit, np.float32)
        totals = []
        for x in (_Value(name, 0) for name in inputs):
            beyond = self.add("Sub", [x, self.add("Clip", [x, *ends], 0)], 0)
            totals.append(self.add("ReduceL1", [beyond], 0, keepdims=0))
        return self.add("Sum", totals, 0).name

    def permuted(self, x: _Value, like: tf.Tensor, order: Sequence[int]) -> _Value:
        return self.add("Transpose", [x], x.bound, perm=order) if like.shape.rank == 4 else x

    def plain(self, tensor: tf.Tensor) -> _Value:
        return self.permuted(self.values[tensor.name], tensor, _TO_LAST)

    def translated(self, op: tf.Operation) -> _Value:
        attrs, y = op.node_def.attr, op.outputs[0]
        _require(attrs["data_format"].s in (b"", b"NHWC"))
        if op.type in ("Add", "AddV2", "BiasAdd", "Mul", "Sub"):
            return self._arithmetic(op)
        x = self.values.get(op.inputs[0].name)
        if x is None:
            raise NotCoveredError
        match op.type:
            case "Identity" | "StopGradient":
                return x
            case "Relu":
                return self.add("Relu", [x], x.bound)
            case "Relu6":
                ends = np.array(0, np.float32), np.array(6, np.float32)
                return self.add("Clip", [x, *ends], np.minimum(x.bound, 6))
            case "Softmax" if y.shape.rank != 4:
                return self.add("Softmax", [x], np.ones_like(x.bound))
            case "Reshape" | "Squeeze":
                shape = np.array([-1, *y.shape.as_list()[1:]], np.int64)
                flat = self.add("Reshape", [self.plain(op.inputs[0]), shape], x.bound)
                return self.permuted(flat, y, _TO_FIRST)
            case "MatMul":
                matrix = self._evaluate(op.inputs[1])
                matrix = matrix.T if attrs["transpose_b"].b else matrix
                return self.add("MatMul", [x, matrix], x.bound * abs(matrix).sum(0).max())
            case "Conv2D" | "DepthwiseConv2dNative":
                return self._convolution(op, x)
            case "MaxPool" | "AvgPool" if attrs["ksize"].list.i[3] == 1:
                size = attrs["ksize"].list.i[1:3]
                self.is_safe &= x.bound * math.prod(size) < _SAFE
                kind = op.type.replace("Avg", "Average")
                return self.add(kind, [x], x.bound, **_window(op, size))
            case "Mean" if op.inputs[0].shape.rank == 4:
                _require(np.ravel(self._evaluate(op.inputs[1])).tolist() == [1, 2])
                self.is_safe &= x.bound * op.inputs[0].shape[1:3].num_elements() < _SAFE
                pooled = self.add("GlobalAveragePool", [x], x.bound)
                return pooled if y.shape.rank == 4 else self.add("Flatten", [pooled], x.bound)
            case "FusedBatchNorm" | "FusedBatchNormV3":
                gamma, beta, mean, variance = parts = list(map(self._evaluate, op.inputs[1:]))
                deviation = np.sqrt(variance + attrs["epsilon"].f)
                _require((abs(mean) <= _LARGEST_MEAN * deviation).all())
                scale = abs(gamma) / deviation
                bound = (x.bound + abs(mean).max()) * scale.max() + abs(beta).max()
                return self.add(
                    "BatchNormalization", [x, *parts], bound, epsilon=attrs["epsilon"].f
                )
        raise NotCoveredError

    def _arithmetic(self, op: tf.Operation) -> _Value:
        operands, bounds, rank = [], [], op.outputs[0].shape.rank
        for tensor in op.inputs:
            if (value := self.values.get(tensor.name)) is None:
                array = np.asarray(self._evaluate(tensor))
                if rank == 4:
                    array = np.array(array, ndmin=4).transpose(_TO_FIRST)
                operands.append(array[0] if array.ndim == rank else array)
            else:
                operands.append(value)
            bounds.append(abs(operands[-1]).max() if value is None else value.bound)
        bound = bounds[0] * bounds[1] if op.type == "Mul" else bounds[0] + bounds[1]
        return self.add(op.type if op.type in ("Mul", "Sub") else "Add", operands, bound)

    def _convolution(self, op: tf.Operation, x: _Value) -> _Value:
        kernel, channels = self._evaluate(op.inputs[1]), int(op.inputs[0].shape[3])
        _require(set(op.node_def.attr["dilations"].list.i) <= {1} and kernel.shape[2] == channels)
        groups = 1 if op.type == "Conv2D" else channels
        kernel = kernel.reshape(*kernel.shape[:2], channels // groups, -1)
        bound = x.bound * abs(kernel).sum((0, 1, 2)).max()
        window = _window(op, kernel.shape[:2])
        return self.add("Conv", [x, kernel.transpose(3, 2, 0, 1)], bound, group=groups, **window)


def _window(op: tf.Operation, size: Sequence[int]) -> dict[str, Any]:
    padding, strides = op.get_attr("padding"), op.get_attr("strides")
    _require(padding in (b"SAME", b"VALID") and strides[3] == 1)
    sides = (tensor.shape.as_list()[1:3] for tensor in (op.inputs[0], op.outputs[0]))
    totals = [
        max((after - 1) * stride + taps - before, 0)
        for before, after, stride, taps in zip(*sides, strides[1:3], size, strict=True)
    ]
    pads = [*(total // 2 for total in totals), *(total - total // 2 for total in totals)]
    return {"kernel_shape": list(size), "strides": strides[1:3], "pads": pads}
