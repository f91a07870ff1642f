"""Builds a TensorFlow graph with the ops and wiring of a compiled model whose source is lost.

An op's precision depends on its type and on the roles of its inputs, and not on their sizes. So
each weight here is one number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from benchmarks.real_card.compiled import CompiledOp
from npu_bridge.graph import card_ops

_ONES = [1, 1, 1, 1]
_IMAGES, _ROWS = [-1, 1, 1, 1], [-1, 1]
#: By family: the shape that its operands need, and the op.
_OPS: dict[str, tuple[list[int], Callable[..., tf.Tensor]]] = {
    "Add": (_ROWS, tf.add),
    "Concat": (_ROWS, lambda *parts: tf.concat(parts, 0)),
    "Conv2D": (_IMAGES, lambda x, weights: tf.nn.conv2d(x, weights, _ONES, "SAME")),
    "LeakyRelu": (_ROWS, tf.nn.leaky_relu),
    "MatMul": (_ROWS, tf.matmul),
    "Max": (_ROWS, lambda x: tf.reduce_max(x, 1)),
    "MaxPool": (_IMAGES, lambda x: tf.nn.max_pool(x, _ONES, _ONES, "SAME")),
    "Mul": (_ROWS, tf.multiply),
    "ResizeBilinear": (_IMAGES, lambda x: tf.raw_ops.ResizeBilinear(images=x, size=[1, 1])),
    "Softmax": (_ROWS, tf.nn.softmax),
    "StridedSlice": (_ROWS, lambda x: x[1:]),
    "Sub": (_ROWS, tf.subtract),
}
_TAKE_BIAS = ("Conv2D", "MatMul")


def stand_in(ops: Sequence[CompiledOp]) -> tuple[tf.Graph, list[CompiledOp]]:
    """Return the graph, and the ops that compute, with its names as their originals."""
    tensors: dict[str, tf.Tensor] = {}
    renamed = []
    with tf.Graph().as_default() as graph:
        for op in ops:
            operands = [tensors[source] for source, _ in op.inputs]
            if op.type == "Data":
                tensors[op.name] = tf.placeholder(tf.float32)
            elif op.type == "Const":
                tensors[op.name] = tf.constant(1.0)
            elif op.computes:
                made = _build(op, operands)
                tensors[op.name] = made[-1]
                renamed.append(op._replace(originals=[tensor.op.name for tensor in made]))
            elif operands:
                tensors[op.name] = operands[0]
    return graph, renamed


def _build(op: CompiledOp, operands: list[tf.Tensor]) -> list[tf.Tensor]:
    family = next((name for name in card_ops.families_named(op.type) if name in _OPS), None)
    if family is None:
        raise ValueError(f"There is no stand-in for {op.name}, a {op.type}.")
    shape, build = _OPS[family]
    bias = operands.pop() if family in _TAKE_BIAS and len(operands) == 3 else None
    result = build(*(tf.reshape(operand, shape) for operand in operands))
    return [result] if bias is None else [result, tf.nn.bias_add(result, tf.reshape(bias, [1]))]
