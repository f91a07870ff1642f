"""The networks that are served, with random weights, as frozen graphs and as ONNX models.

Each form is what its own framework exports: channels last with ``Pad`` before strided layers for
TensorFlow, and channels first with each batch norm folded for ONNX.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf
from onnx import TensorProto, helper, numpy_helper


class Value(NamedTuple):
    tensor: tf.Tensor
    #: In the ONNX graph.
    name: str

    @property
    def channels(self) -> int:
        return int(self.tensor.shape[-1])


class Builder:
    """Adds each layer to both forms."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def node(self, op: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.weights.append(numpy_helper.from_array(each, f"w{len(self.weights)}"))
            names.append(each if isinstance(each, str) else self.weights[-1].name)
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def convolution(self, x: Value, filters: int | None, size: int = 1, stride: int = 1) -> Value:
        """Add a convolution with its batch norm. Without `filters` it is depthwise."""
        is_depthwise = filters is None
        depth, filters = 1 if is_depthwise else x.channels, filters or x.channels
        kernel = self._random(size, size, depth, filters)
        gamma, variance = self._rng.uniform(0.8, 1.2, (2, filters)).astype(np.float32)
        beta, mean = self._random(2, filters) / 10
        taken, padding = (_padded(x, size), "VALID") if stride > 1 else (x.tensor, "SAME")
        if is_depthwise:
            strides = [1, stride, stride, 1]
            y = tf.nn.depthwise_conv2d_native(taken, kernel.swapaxes(2, 3), strides, padding)
        else:
            y = tf.nn.conv2d(taken, kernel, stride, padding)
        y = tf.nn.fused_batch_norm(y, gamma, beta, mean, variance, 1e-3, is_training=False)[0]
        scale = gamma / np.sqrt(variance + 1e-3)
        folded = (kernel * scale).transpose(3, 2, 0, 1), beta - mean * scale
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": x.channels // depth}
        return Value(y, self.node("Conv", x.name, *folded, **window))

    def relu(self, x: Value) -> Value:
        return Value(tf.nn.relu(x.tensor), self.node("Relu", x.name))

    def relu6(self, x: Value) -> Value:
        ends = np.array(0, np.float32), np.array(6, np.float32)
        return Value(tf.nn.relu6(x.tensor), self.node("Clip", x.name, *ends))

    def add(self, x: Value, y: Value) -> Value:
        return Value(x.tensor + y.tensor, self.node("Add", x.name, y.name))

    def max_pool(self, x: Value) -> Value:
        pooled = self.node("MaxPool", x.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        return Value(tf.nn.max_pool2d(_padded(x, 3), 3, 2, "VALID"), pooled)

    def small_stage(self, x: Value, filters: int) -> Value:
        """Add a 3x3 convolution with a bias, a ReLU and a 2x2 pooling."""
        kernel = self._random(3, 3, x.channels, filters)
        y = tf.nn.bias_add(tf.nn.conv2d(x.tensor, kernel, 1, "SAME"), kernel[0, 0, 0])
        name = self.node(
            "Conv", x.name, kernel.transpose(3, 2, 0, 1), kernel[0, 0, 0], pads=[1] * 4
        )
        x = self.relu(Value(y, name))
        pooled = self.node("MaxPool", x.name, kernel_shape=[2, 2], strides=[2, 2])
        return Value(tf.nn.max_pool2d(x.tensor, 2, 2, "VALID"), pooled)

    def flattened(self, x: Value) -> Value:
        name = self.node("Flatten", self.node("Transpose", x.name, perm=[0, 2, 3, 1]))
        return Value(tf.reshape(x.tensor, [-1, x.tensor.shape[1:].num_elements()]), name)

    def mean(self, x: Value) -> Value:
        name = self.node("Flatten", self.node("GlobalAveragePool", x.name))
        return Value(tf.reduce_mean(x.tensor, [1, 2]), name)

    def dense_layers(self, x: Value, *widths: int) -> Value:
        for index, width in enumerate(widths):
            x, matrix = self.relu(x) if index else x, self._random(x.channels, width)
            y = tf.nn.bias_add(tf.matmul(x.tensor, matrix), matrix[0])
            x = Value(y, self.node("Gemm", x.name, matrix, matrix[0]))
        return x

    def _random(self, *shape: int) -> np.ndarray:
        return self._rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1]) ** 0.5)


def _padded(x: Value, size: int) -> tf.Tensor:
    side = [size // 2] * 2
    return tf.pad(x.tensor, [[0, 0], side, side, [0, 0]]) if size > 1 else x.tensor


class Net(NamedTuple):
    """A network from ``x`` to ``y``. Both forms take channels last."""

    row_shape: tuple[int, ...]
    graph: tf.Graph
    onnx: bytes


def make_net(row_shape: tuple[int, ...], layers: Callable[[Builder, Value], Value]) -> Net:
    b, shape = Builder(), [None, *row_shape]
    with tf.Graph().as_default() as graph:
        name = b.node("Transpose", "x", perm=[0, 3, 1, 2]) if len(shape) == 4 else "x"
        y = layers(b, Value(tf.placeholder(tf.float32, shape, "x"), name))
        tf.identity(y.tensor, "y")
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info(y.name, TensorProto.FLOAT, None)]
    onnx = helper.make_graph(b.nodes, "net", inputs, outputs, b.weights)
    model = helper.make_model(onnx, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return Net(row_shape, graph, model.SerializeToString())


def mlp(b: Builder, x: Value) -> Value:
    return b.dense_layers(x, 1024, 1024, 10)


def cnn(b: Builder, x: Value) -> Value:
    return b.dense_layers(b.flattened(b.small_stage(b.small_stage(x, 32), 64)), 128, 10)


def mobilenet_v2(b: Builder, x: Value) -> Value:
    x = b.relu6(b.convolution(x, 32, 3, 2))
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for filters, blocks, first_stride in stages:
        for block in range(blocks):
            y = x if filters == 16 else b.relu6(b.convolution(x, 6 * x.channels))
            y = b.relu6(b.convolution(y, None, 3, 1 if block else first_stride))
            y = b.convolution(y, filters)
            x = b.add(x, y) if block else y
    return b.dense_layers(b.mean(b.relu6(b.convolution(x, 1280))), 1000)


def resnet50(b: Builder, x: Value) -> Value:
    x = b.max_pool(b.relu(b.convolution(x, 64, 7, 2)))
    for filters, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 1 if block or filters == 64 else 2
            y = b.relu(b.convolution(x, filters))
            y = b.convolution(b.relu(b.convolution(y, filters, 3, stride)), 4 * filters)
            x = b.relu(b.add(x if block else b.convolution(x, 4 * filters, 1, stride), y))
    return b.dense_layers(b.mean(x), 1000)
