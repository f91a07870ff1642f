"""If, where its condition is known only when the model runs."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.models.onnx.node import Node, Results, op
from npu_bridge.models.onnx.ops.operands import scalar


@op("If", None)
def _if(node: Node) -> Results:
    return tf.cond(
        scalar(node.input(0)),
        lambda: node.subgraph("then_branch"),
        lambda: node.subgraph("else_branch"),
        strict=True,
    )
