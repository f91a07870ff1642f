"""Products of matrices."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, op
from npu_bridge.models.onnx.ops.dimensions import rank_of


@op("MatMul", "BatchMatMul")
def matmul(node: Node) -> tf.Tensor:
    a, b = node.inputs
    is_row, is_column = rank_of(a) == 1, rank_of(b) == 1
    product = tf.raw_ops.BatchMatMulV2(
        x=tf.expand_dims(a, 0) if is_row else a, y=tf.expand_dims(b, 1) if is_column else b
    )
    added = [-2] * is_row + [-1] * is_column
    return tf.squeeze(product, added) if added else product


@op("Gemm", "MatMul", since=7)
def gemm(node: Node) -> tf.Tensor:
    product = tf.raw_ops.MatMul(
        a=node.input(0),
        b=node.input(1),
        transpose_a=bool(node.attribute("transA")),
        transpose_b=bool(node.attribute("transB")),
    )
    result, beta = _times(product, node.attribute("alpha")), node.attribute("beta")
    return result + _times(node.input(2), beta) if node.has_input(2) and beta else result


def _times(x: tf.Tensor, factor: float) -> tf.Tensor:
    return x if factor == 1 else x * factor


@op("Einsum", "Einsum", since=12)
def einsum(node: Node) -> tf.Tensor:
    return tf.einsum("".join(node.attribute("equation").split()), *node.inputs)
