"""Lets a slice start at a negative index, which counts from the end.

TensorFlow's kernel refuses one, yet scripts that ran on cards have it. So it belongs to the card's
arithmetic, and applies only under a precision mode.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered, make_node, node_name


def from_the_end(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    if node.op != "Slice":
        return [node]
    x, begin, *others = node.input
    producer = scope.inlined.nodes.get(scope.prefix + node_name(begin))
    if producer is None or producer.op != "Pack":  # A script's list with a tensor in it.
        return [node]
    index, dtype = (tf.as_dtype(node.attr[name].type) for name in ("Index", "T"))
    shape, zeros, below, moved, start = (
        f"{node.name}/_npu_{part}" for part in ("shape", "zeros", "below", "moved", "start")
    )
    added: list[tf.NodeDef] = []
    added += [
        make_node(shape, "Shape", [scope.as_read_by(node, 0, added)], T=dtype, out_type=index),
        make_node(zeros, "ZerosLike", [begin], T=index),
        make_node(below, "Less", [begin, zeros], T=index),
        make_node(moved, "AddV2", [begin, shape], T=index),
        make_node(start, "Select", [below, moved, begin], T=index),
    ]
    return [*added, altered(node, [x, start, *others])]
