"""Lets a step that runs on its caller's thread read its input there too."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.placement import KERNEL_LABEL
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.nodes import altered
from npu_bridge.ops import native


def read_by_caller(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    if node.op != "IteratorGetNext" or scope.is_function or not native.available():
        return [node]
    labelled = altered(node, node.input)
    labelled.attr[KERNEL_LABEL].s = b"npu_bridge"  # The kernel in ops/kernels/iterator_ops.cc.
    return [labelled]
