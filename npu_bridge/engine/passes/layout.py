"""Runs channels-first ops, for which TensorFlow has few CPU kernels, as channels-last ones."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.passes.transposes import (
    CHANNELS_LAST,
    Operands,
    behind_identity,
    between_transposes,
)


def each(operands: Operands, ops: str) -> dict[str, Operands]:
    return dict.fromkeys(ops.split(), operands)


# Batch norm and BiasAdd are absent: their CPU kernels take both layouts.
OPS = {
    **each(Operands(), "Conv2D Conv3D DepthwiseConv2dNative DepthToSpace SpaceToDepth"),
    **each(Operands(), "MaxPool MaxPool3D AvgPool AvgPool3D"),
    **each(
        Operands((2,), (0,)),
        "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
    ),
    **each(
        Operands((0, 2), image_results=()),
        "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
    ),
    **each(Operands((0, 1, 2)), "MaxPoolGrad MaxPool3DGrad MaxPoolGradGrad MaxPool3DGradGrad"),
    **each(Operands((1,), (0,)), "AvgPoolGrad AvgPool3DGrad"),
    **each(Operands((0,), (1, 2)), "MaxPoolV2"),
    **each(Operands((0, 1, 2), (3, 4)), "MaxPoolGradV2 MaxPoolGradGradV2"),
}


def is_channels_first(node: tf.NodeDef) -> bool:
    return node.op in OPS and has_channels_first_format(node)


def has_channels_first_format(node: tf.NodeDef) -> bool:
    return "data_format" in node.attr and node.attr["data_format"].s in CHANNELS_LAST


def channels_last(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    if node.op == "Transpose":
        return behind_identity(node, scope)
    if not is_channels_first(node):
        return [node]
    return between_transposes(node, scope, OPS[node.op], len(node.attr["data_format"].s))
