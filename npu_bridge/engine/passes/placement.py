"""Drops the device that a script names. Soft placement would cope, after a page of warnings."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered


def on_cpu(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    if not node.device:
        return [node]
    placed = altered(node, node.input)
    placed.device = ""
    return [placed]
