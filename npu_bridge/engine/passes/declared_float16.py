"""Sums the products and convolutions that a script declares float16 in float32, as a card does.

TensorFlow's own kernels for most of them sum in float16, and are many times slower.
"""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.precision import pooling
from npu_bridge.engine.passes.precision.analysis import is_tagged
from npu_bridge.engine.passes.precision.lowering import summing_in_float32
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts, tags
from npu_bridge.graph.inlined import Call
from npu_bridge.graph.nodes import user_name


def widened(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Give a float16 product, or max pooling's gradient, float32 inputs, and round it once."""
    if not (_is_half(node) and (node.op in facts.PRODUCTS or pooling.is_max_gradient(node, scope))):
        return [node]
    is_on_host = is_tagged(scope.roles, scope.prefix + user_name(node.name), tags.HOST_TAG)
    return [node] if is_on_host else summing_in_float32(node, scope)


def holds_product(call: Call, scope: Scope) -> bool:
    """Whether a call's bodies have a float16 product, at any depth."""
    library = scope.inlined.library
    bodies = map(library.body, library.behind([call.node]))
    return any(
        node.op in facts.PRODUCTS and _is_half(node) for body in bodies for node in body.nodes
    )


def _is_half(node: tf.NodeDef) -> bool:
    return "T" in node.attr and node.attr["T"].type == tf.float16.as_datatype_enum
