"""Builds a step whose matrix multiplies and pooling gradients are this package's own."""

from __future__ import annotations

import copy
import itertools

import tensorflow.compat.v1 as tf

from npu_bridge.engine import op_lists
from npu_bridge.engine.backends.partition import NotCompilableError, Partition
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.nodes import make_node, node_name, tensor_name
from npu_bridge.engine.signature import Signature
from npu_bridge.ops import native

_TRANSPOSES = {"MatMul": ("transpose_a", "transpose_b"), "BatchMatMul": ("adj_x", "adj_y")}
_numbers = itertools.count()


def with_own_kernels(mirror: Mirror, signature: Signature, parts: Partition) -> Signature:
    """Copy the step's arithmetic in the mirror, and give what runs it on the same state."""
    nodes = [node for node in (*parts.inside, *parts.after.values()) if node.input]
    if not native.available() or not any(map(_kernel_for, nodes)):
        raise NotCompilableError("there is no native kernel for it")
    scope, copied = f"npu_kernels_{next(_numbers)}", {node.name for node in nodes}

    def moved(source: str) -> str:
        if node_name(source) not in copied or tensor_name(source) in signature.feeds:
            return source
        return f"^{scope}/{source[1:]}" if source[0] == "^" else f"{scope}/{source}"

    copies = [_kernel_for(node) or copy.deepcopy(node) for node in nodes]
    for node in copies:
        node.name = f"{scope}/{node.name}"
        node.input[:] = map(moved, node.input)
        node.attr.pop("_class", None)
        if "frame_name" in node.attr:
            node.attr["frame_name"].s += scope.encode()
    mirror.add(copies)
    shapes = {tensor_name(node.input[0]) for node in parts.shaped_inside}
    return signature._replace(
        fetches=tuple(map(moved, signature.fetches)),
        targets=tuple(moved(f"^{target}")[1:] for target in signature.targets),
        connections=tuple((moved(shape), shape) for shape in shapes if moved(shape) != shape),
    )


def _kernel_for(node: tf.NodeDef) -> tf.NodeDef | None:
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
