"""Moves the weights of a frozen graph out of its nodes.

As constants they would be copied into the mirror and into each plan, and charged to no device.
"""

from __future__ import annotations

import functools
import math

import tensorflow.compat.v1 as tf

from npu_bridge.engine.models.model import Setup
from npu_bridge.engine.nodes import make_node

#: Shapes, axes and the like are smaller, and shape inference needs to see those.
_LEAST_ELEMENTS = 256
_LOAD = "npu_load_weights"


def is_weight(node: tf.NodeDef) -> bool:
    """A constant inside a v1 loop or cond has a control input, and stays as it is."""
    if node.op != "Const" or node.input or node.attr["dtype"].type == tf.string.as_datatype_enum:
        return False
    sizes = [dim.size for dim in node.attr["value"].tensor.tensor_shape.dim]
    return math.prod(sizes) >= _LEAST_ELEMENTS


def lift_weights(frozen: tf.GraphDef) -> tuple[tf.GraphDef, Setup]:
    """Give a graph whose large constants are reads of variables, and the run that sets those."""
    lifted = tf.GraphDef(versions=frozen.versions, library=frozen.library)
    load = make_node(_LOAD, "NoOp")
    feeds = {}
    for node in frozen.node:
        if not is_weight(node):
            lifted.node.append(node)
            continue
        value = node.attr["value"].tensor
        dtype, shape = tf.as_dtype(value.dtype), tf.AttrValue(shape=value.tensor_shape)
        handle, fed, assign = (f"{node.name}/npu_{part}" for part in ("weight", "value", "assign"))
        lifted.node.extend(
            [
                make_node(handle, "VarHandleOp", dtype=dtype, shape=shape, shared_name=node.name),
                make_node(node.name, "ReadVariableOp", [handle], dtype=dtype),
                make_node(fed, "Placeholder", dtype=dtype, shape=shape),
                make_node(assign, "AssignVariableOp", [handle, fed], dtype=dtype),
            ]
        )
        load.input.append(f"^{assign}")
        feeds[f"{fed}:0"] = functools.partial(tf.make_ndarray, value)
    lifted.node.append(load)
    return lifted, Setup(_LOAD, feeds)
