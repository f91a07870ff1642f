"""Drops what a node need not carry to run: its device, its choice of kernel, its gradient tag."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.compat.gradient_records import GRADIENT_TAG
from npu_bridge.compat.tf1.internals import kernel_labels
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered

KERNEL_LABEL = "_kernel"


def on_cpu(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Drop the node's device, for which soft placement would warn, and a card's kernel label."""
    is_foreign = KERNEL_LABEL in node.attr and node.attr[
        KERNEL_LABEL
    ].s.decode() not in kernel_labels(node.op)
    if not (node.device or is_foreign):
        return [node]
    placed = altered(node, node.input)
    placed.device = ""
    if is_foreign:
        del placed.attr[KERNEL_LABEL]
    return [placed]


def without_gradient_tag(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Drop the tag, which would keep TensorFlow from merging equal nodes."""
    if GRADIENT_TAG not in node.attr:
        return [node]
    untagged = altered(node, node.input)
    del untagged.attr[GRADIENT_TAG]
    return [untagged]
