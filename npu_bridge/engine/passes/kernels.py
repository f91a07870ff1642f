"""Swaps this package's kernels in, for the ops, types and forms listed here and for no others.

Each is tested against a stock session for equal errors, NaNs, infs and values.
"""

from __future__ import annotations

from collections.abc import Collection

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import Nodes, node_name
from npu_bridge.graph.walks import needed_by, origin_of
from npu_bridge.ops import native
from npu_bridge.ops.adamw import tags

_ADAM_OPS = ("ApplyAdam", "ResourceApplyAdam")


def fused_update(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """The node that ends a marked AdamW update becomes the kernel, and needs none of the rest."""
    nodes = scope.inlined.nodes
    if scope.is_function:  # There the standard ops would run as well, needed or not.
        return [node]
    if tags.UPDATE_TAG in node.attr and native.ops_or_warn() is not None:
        return [tags.kernel_node(node, nodes)]
    if node.op in _ADAM_OPS and _is_plain_adam(node, nodes) and _can_swap(node):
        return [
            tf.NodeDef(name=node.name, op=f"Npu{node.op}", input=node.input, device=node.device)
        ]
    return [node]


def check_whole(running: Nodes, supplied: Collection[str], originals: Nodes) -> None:
    """Refuse a run that needs an AdamW kernel, and feeds or repeats the ops that it stands for."""
    for kernel in running.values():
        if kernel.op not in facts.UPDATES_VARIABLE or originals[kernel.name].op != "NoOp":
            continue
        parts = originals[kernel.name].input
        stores = (node_name(s) for s in parts if tags.is_store(originals[node_name(s)]))
        replaced = _replaced_by(kernel, running, originals)
        reached = (running.keys() & stores) | (replaced & set(map(node_name, supplied)))
        if reached:
            raise tf.errors.UnimplementedError(
                None,
                None,
                f"{min(reached)} is a part of the AdamW update {kernel.name}, which the device "
                "runs as one op. A run that takes the update can neither feed nor run that part.",
            )


def _replaced_by(kernel: tf.NodeDef, running: Nodes, originals: Nodes) -> set[str]:
    kept = running.keys() | set(map(node_name, kernel.input))
    return needed_by(originals, originals[kernel.name].input, stop=lambda node: node.name in kept)


def _is_plain_adam(node: tf.NodeDef, nodes: Nodes) -> bool:
    origins = [origin_of(nodes, source) for source in node.input[:3]]
    variables = {
        origin.attr.get("shared_name", tf.AttrValue()).s or origin.name
        for origin in origins
        if origin.op in facts.VARIABLES
    }
    is_nesterov = "use_nesterov" in node.attr and node.attr["use_nesterov"].b
    return len(variables) == 3 and not is_nesterov


def _can_swap(node: tf.NodeDef) -> bool:
    is_float32 = node.attr["T"].type == tf.float32.as_datatype_enum
    return is_float32 and "_XlaCompile" not in node.attr and native.available()
