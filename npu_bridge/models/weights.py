"""Moves the weights of a frozen graph out of its nodes, and values into and out of variables.

As constants they would be copied into the device graph and each plan, and charged to no device.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.graph import facts
from npu_bridge.graph.nodes import make_node, node_name

#: Ends the name of each variable that stands for a constant.
WEIGHT_SUFFIX = "/npu_weight"
#: Shapes, axes and the like are smaller, and shape inference needs to see those.
_LEAST_ELEMENTS = 256


def lift_weights(
    frozen: Sequence[tf.NodeDef],
) -> tuple[list[tf.NodeDef], dict[str, Callable[[], Any]]]:
    """Make large constants reads of new variables. Gives the nodes, and those variables' values."""
    assignments = (node for node in frozen if node.op in facts.ASSIGNS)
    initial_values = {node_name(source) for node in assignments for source in node.input}
    nodes = []
    values: dict[str, Callable[[], Any]] = {}
    for node in frozen:
        if node.name in initial_values or not is_weight(node):
            nodes.append(node)
            continue
        value, name = node.attr["value"].tensor, node.name + WEIGHT_SUFFIX
        dtype, shape = tf.as_dtype(value.dtype), tf.AttrValue(shape=value.tensor_shape)
        nodes.append(make_node(name, "VarHandleOp", dtype=dtype, shape=shape, shared_name=name))
        nodes.append(make_node(node.name, "ReadVariableOp", [name], dtype=dtype))
        values[name] = functools.partial(tf.make_ndarray, value)
    return nodes, values


def assignment(variable: tf.NodeDef) -> tuple[tf.NodeDef, tf.NodeDef]:
    """Make a placeholder, and the node that stores it in `variable`."""
    dtype, name = variable.attr["dtype"], f"{variable.name}/npu_assign"
    value = make_node(f"{name}/value", "Placeholder", dtype=dtype, shape=variable.attr["shape"])
    inputs = [variable.name, value.name]
    if variable.op == "VarHandleOp":
        return value, make_node(name, "AssignVariableOp", inputs, dtype=dtype)
    return value, make_node(name, "Assign", inputs, T=dtype, validate_shape=False)


def reading(variable: tf.NodeDef, purpose: str = "read") -> tf.NodeDef:
    dtype, name = variable.attr["dtype"], f"{variable.name}/npu_{purpose}"
    if variable.op == "VarHandleOp":
        return make_node(name, "ReadVariableOp", [variable.name], dtype=dtype)
    return make_node(name, "Identity", [variable.name], T=dtype)


def is_weight(node: tf.NodeDef) -> bool:
    """Whether `node` is a large constant. One in a v1 loop or cond has an input, and is not."""
    if node.op != "Const" or node.input or node.attr["dtype"].type == tf.string.as_datatype_enum:
        return False
    sizes = [dim.size for dim in node.attr["value"].tensor.tensor_shape.dim]
    return math.prod(sizes) >= _LEAST_ELEMENTS
