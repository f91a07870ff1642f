"""Keeps the gradient of a max pooling on oneDNN's kernel, which is ten times as fast as Eigen's.

TensorFlow uses that kernel only if the gradient takes a float32 pooling's result directly, with no
rounding or cast between them. Neither kernel reads the values of that result.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered, control_inputs, user_name
from npu_bridge.graph.roles import Role


def is_max_gradient(node: tf.NodeDef, scope: Scope) -> bool:
    """Whether automatic differentiation made `node` of a max pooling, so that its shapes agree."""
    if node.op != "MaxPoolGrad" or node.attr["padding"].s == b"EXPLICIT":
        return False
    return Role.GRADIENT in scope.role(user_name(node.name))


def pool_again(gradient: tf.NodeDef, stem: str, added: list[tf.NodeDef]) -> None:
    """Give a new gradient node a pooling of its own, which TensorFlow merges with an equal one."""
    pool = altered(gradient, [gradient.input[0], *control_inputs(gradient)], f"{stem}/_npu_pool")
    pool.op = "MaxPool"
    pool.attr.pop("_output_shapes", None)
    added.append(pool)
    gradient.input[1] = pool.name


def only_selects(node: tf.NodeDef) -> bool:
    """Whether `node` is the gradient of a max pooling whose windows do not overlap."""
    if node.op != "MaxPoolGrad":
        return False
    sizes, strides = (node.attr[name].list.i for name in ("ksize", "strides"))
    return all(size <= stride for size, stride in zip(sizes, strides, strict=False))
