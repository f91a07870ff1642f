"""The nodes that put this package's matrix multiply and pooling gradient in place of the stock."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.nodes import make_node

_TRANSPOSES = {"MatMul": ("transpose_a", "transpose_b"), "BatchMatMul": ("adj_x", "adj_y")}


def kernel_for(node: tf.NodeDef) -> tf.NodeDef | None:
    if "T" not in node.attr or node.attr["T"].type != tf.float32.as_datatype_enum:
        return None
    if names := _TRANSPOSES.get(op_lists.family(node.op)):
        adj_x, adj_y = (name in node.attr and node.attr[name].b for name in names)
        return make_node(node.name, "NpuMatMul", node.input, adj_x=adj_x, adj_y=adj_y)
    return _pooling_kernel(node) if node.op == "MaxPoolGrad" else None


def _pooling_kernel(node: tf.NodeDef) -> tf.NodeDef | None:
    padding = node.attr["padding"].s
    window, strides = (list(node.attr[name].list.i) for name in ("ksize", "strides"))
    if padding == b"EXPLICIT" or {*window[::3], *strides[::3]} != {1}:
        return None
    inputs = [node.input[0], *node.input[2:]]
    kernel = make_node(node.name, "NpuMaxPoolGrad", inputs, pads=padding == b"SAME")
    kernel.attr["window"].list.i.extend(window[1:3])
    kernel.attr["strides"].list.i.extend(strides[1:3])
    return kernel
