"""Swaps the AdamW kernel in for the standard ops that the optimizer has emitted."""

from __future__ import annotations

from collections.abc import Collection

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes import adam
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import Call
from npu_bridge.graph.nodes import Nodes, node_name
from npu_bridge.graph.walks import needed_by
from npu_bridge.ops import native
from npu_bridge.ops.adamw import tags


def fused_update(node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
    """Replace a tagged AdamW call, or the node that ends a tagged update, with the kernel.

    Inside a function the parts of an update would run as well, needed or not, so they stay there.
    """
    if tags.CALL_TAG in node.attr and native.ops_or_warn() is not None:
        return [tags.kernel_for_call(node)]
    if tags.UPDATE_TAG not in node.attr or scope.is_function or native.ops_or_warn() is None:
        return [node]
    return [tags.kernel_node(node, scope.inlined.nodes)]


def holds_update(call: Call, scope: Scope) -> bool:
    """Whether a call's bodies have a tagged AdamW call, at any depth."""
    prefixes = tuple(map(call.prefix, call.bodies))
    inner = (each.node for name, each in scope.inlined.calls.items() if name.startswith(prefixes))
    return any(tags.CALL_TAG in node.attr for node in inner)


def check_whole(running: Nodes, supplied: Collection[str], originals: Nodes) -> None:
    """Refuse a run that needs a fused update, and feeds or repeats the ops that it replaces."""
    fed = set(map(node_name, supplied))
    for kernel in running.values():
        if reached := fed.intersection(adam.replaced_by(kernel, originals)):
            raise tf.errors.UnimplementedError(
                None,
                None,
                f"{min(reached)} is a part of the Adam update {kernel.name}, which the device "
                "runs as one op. A run that takes the update cannot feed that part.",
            )
        if kernel.op not in facts.UPDATES_VARIABLE or originals[kernel.name].op != "NoOp":
            continue
        parts = originals[kernel.name].input
        stores = (node_name(s) for s in parts if tags.is_store(originals[node_name(s)]))
        replaced = _replaced_by(kernel, running, originals)
        reached = (running.keys() & stores) | (replaced & fed)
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
