"""The rounding kernels, in ops that XLA can fuse with their neighbours."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.engine.nodes import make_const, make_node
from npu_bridge.ops.rounding import largest

ROUNDING_OPS = frozenset({"NpuRound", "NpuClamp", "NpuNarrow"})


def expand(node: tf.NodeDef) -> tuple[list[tf.NodeDef], str | None]:
    """The nodes that stand for `node`, and the scalar whose rounding would raise the same flag."""
    dtype = tf.as_dtype(node.attr["type"].type)
    nodes: list[tf.NodeDef] = []

    def op(kind: str, *inputs: str, **attrs: object) -> str:
        attrs = attrs or {"T": tf.float32}
        nodes.append(make_node(f"{node.name}/_npu_{len(nodes)}", kind, inputs, **attrs))
        return nodes[-1].name

    def const(value: object, dtype: tf.DType = tf.float32) -> str:
        nodes.append(make_const(f"{node.name}/_npu_{len(nodes)}", value, dtype))
        return nodes[-1].name

    x, peak = node.input[0], None
    if node.op == "NpuClamp" or (node.op == "NpuRound" and not runtime.overflow_gives_inf()):
        size = op("Abs", x)
        is_finite = op("Less", size, const(float("inf")))
        clamped = op("ClipByValue", x, const(-largest(dtype)), const(largest(dtype)))
        if node.op == "NpuRound":
            flat = op("Reshape", op("SelectV2", is_finite, size, const(0.0)), const([-1], tf.int32))
            peak = op("Max", flat, const(0, tf.int32))
        x = op("SelectV2", is_finite, clamped, x)
    narrow = op("Cast", x, SrcT=tf.float32, DstT=dtype)
    nodes.append(make_node(node.name, "Cast", [narrow], SrcT=dtype, DstT=tf.float32))
    return nodes, peak
