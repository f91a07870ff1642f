"""Estimates of a node's arithmetic and of its weight."""

from __future__ import annotations

import math

import tensorflow.compat.v1 as tf

from npu_bridge.ge.planning.labels import PRODUCTS, product_labels
from npu_bridge.ge.tensors import TensorInfo, Tensors
from npu_bridge.ge.variables import slice_of
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import data_inputs
from npu_bridge.models.weights import is_weight

_FREE = facts.VIEWS | facts.Ops("IdentityN ReadVariableOp")


def operations(node: tf.NodeDef, tensors: Tensors) -> int:
    """Count the multiplies and adds of a product or a convolution, or else the results' elements.

    The body of a loop counts once, and a function only with its results.
    """
    family, outputs = facts.family(node.op), tensors.outputs[node.name]
    if family in _FREE:
        return 0
    elements = sum([output.elements for output in outputs])
    if family not in facts.CUBE:
        return elements
    inputs = [tensors.of(source) for source in data_inputs(node)]
    if family in PRODUCTS:
        shapes = [_sizes(info) for info in inputs]
        if labels := product_labels(node, shapes):
            sizes: dict[object, int] = {}
            for axes, shape in zip(labels.inputs, shapes, strict=True):
                sizes.update(zip(axes, shape, strict=True))
            return 2 * math.prod(size for label, size in sizes.items() if label is not None)
    elif "Conv" in family:
        kernel = outputs[0] if family.endswith("Filter") else inputs[1]
        image = inputs[2] if "Backprop" in family else outputs[0]
        channels = _sizes(kernel)[-2 if family.startswith("Depthwise") else -1 :]
        return 2 * image.elements * kernel.elements // max(math.prod(channels), 1)
    return elements


def weight_bytes(node: tf.NodeDef, tensors: Tensors) -> int:
    if node.op in facts.VARIABLES:
        return slice_of(node).nbytes
    if node.op != "Const" or is_weight(node):  # One that was not lifted is an initial value.
        return 0
    [value] = tensors.outputs[node.name]
    return 0 if value.dtype.is_integer else value.nbytes


def _sizes(info: TensorInfo) -> tuple[int, ...]:
    return tuple(1 if size is None else size for size in info.planned or ())
