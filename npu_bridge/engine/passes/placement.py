"""Drops the device that a script names, and its choice among a card's kernels."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.compat.tf1.internals import kernel_labels
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered

_LABEL = "_kernel"


def on_cpu(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Soft placement would cope with the device, after a page of warnings."""
    is_foreign = _LABEL in node.attr and node.attr[_LABEL].s.decode() not in kernel_labels(node.op)
    if not (node.device or is_foreign):
        return [node]
    placed = altered(node, node.input)
    placed.device = ""
    if is_foreign:
        del placed.attr[_LABEL]
    return [placed]
