"""Runs channels-first ops, for which TensorFlow has few CPU kernels, as channels-last ones."""

from __future__ import annotations

import copy
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import make_const, make_node, node_name


class _Operands(NamedTuple):
    """The positions of the inputs that depend on the layout."""

    images: tuple[int, ...] = (0,)
    #: Vectors with an entry for each dimension.
    vectors: tuple[int, ...] = ()
    gives_image: bool = True


def _each(operands: _Operands, ops: str) -> dict[str, _Operands]:
    return dict.fromkeys(ops.split(), operands)


# Batch norm and BiasAdd are absent: their CPU kernels take both layouts.
_OPS = {
    **_each(_Operands(), "Conv2D Conv3D DepthwiseConv2dNative DepthToSpace SpaceToDepth"),
    **_each(_Operands(), "MaxPool MaxPool3D AvgPool AvgPool3D"),
    **_each(
        _Operands((2,), (0,)),
        "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
    ),
    **_each(
        _Operands((0, 2), gives_image=False),
        "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
    ),
    **_each(_Operands((0, 1, 2)), "MaxPoolGrad MaxPool3DGrad MaxPoolGradGrad MaxPool3DGradGrad"),
    **_each(_Operands((1,), (0,)), "AvgPoolGrad AvgPool3DGrad"),
    **_each(_Operands((0,), (1, 2)), "MaxPoolV2"),
    **_each(_Operands((0, 1, 2), (3, 4)), "MaxPoolGradV2 MaxPoolGradGradV2"),
}
_CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
#: The attributes that have this many entries for each dimension.
_PER_DIMENSION = {"strides": 1, "dilations": 1, "ksize": 1, "explicit_paddings": 2}


def is_channels_first(node: tf.NodeDef) -> bool:
    return (
        node.op in _OPS
        and "data_format" in node.attr
        and node.attr["data_format"].s in _CHANNELS_LAST
    )


def channels_last(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    if not is_channels_first(node):
        return [node]
    operands = _OPS[node.op]
    first = node.attr["data_format"].s
    order = [0, *range(2, len(first)), 1]
    types = [tf.as_dtype(dtype) for dtype in scope.inlined.schema.input_types(node)]
    prefix = f"{node.name}/_npu_layout"

    inner = copy.deepcopy(node)
    inner.attr["data_format"].s = _CHANNELS_LAST[first]
    inner.attr.pop("_output_shapes", None)
    for name, width in _PER_DIMENSION.items():
        if name in inner.attr and (old := node.attr[name].list.i):
            inner.attr[name].list.i[:] = [old[d * width + i] for d in order for i in range(width)]

    lead = operands.images[0]
    # A constant in a v1 loop must follow a node of that loop, whose tensors cannot be fed.
    frame = node_name(node.input[lead]) if scope.is_in_loop(node.name) else None
    to_last = make_const(f"{prefix}/to_last", order, tf.int32, frame)
    added = [to_last]
    for position in (*operands.images, *operands.vectors):
        name, dtype = f"{prefix}/input_{position}", types[position]
        source = scope.as_read_by(node, position, added)
        if position in operands.images:
            added.append(_transpose(name, source, to_last.name, dtype))
        else:
            layouts = {"src_format": first.decode(), "dst_format": _CHANNELS_LAST[first].decode()}
            added.append(make_node(name, "DataFormatVecPermute", [source], T=dtype, **layouts))
        inner.input[position] = name
    if not operands.gives_image:
        return [*added, inner]

    inner.name = f"{prefix}/{node.op}"
    inverse = [order.index(dimension) for dimension in range(len(order))]
    to_first = make_const(f"{prefix}/to_first", inverse, tf.int32, frame)
    return [*added, inner, to_first, _transpose(node.name, inner.name, to_first.name, types[lead])]


def _transpose(name: str, source: str, order: str, dtype: tf.DType) -> tf.NodeDef:
    return make_node(name, "Transpose", [source, order], T=dtype, Tperm=tf.int32)
