"""Swaps the native kernels in for the standard ops that stand for them in a v1 graph."""

from __future__ import annotations

from collections.abc import Mapping

import tensorflow.compat.v1 as tf

from npu_bridge.ops import _adamw_tags, native

_ADAM_OPS = ("ApplyAdam", "ResourceApplyAdam")


def fuse(new_nodes: list[tf.NodeDef], nodes: Mapping[str, tf.NodeDef]) -> list[tf.NodeDef]:
    """Return the nodes to import in place of `new_nodes`. Neither argument is changed.

    Every name is kept. The node that ends a marked update becomes the kernel, so nothing needs
    the standard ops before it, and a session prunes them. Without the native library the nodes
    come back as they are, with one warning if there was something to fuse.

    Args:
        new_nodes: The nodes added to a graph since the last call.
        nodes: Every node of that graph, by name.
    """
    return [_fused(node, nodes) for node in new_nodes]


def _fused(node: tf.NodeDef, nodes: Mapping[str, tf.NodeDef]) -> tf.NodeDef:
    if _adamw_tags.UPDATE_TAG in node.attr and native.ops_or_warn() is not None:
        return _adamw_tags.kernel_node(node, nodes)
    if node.op in _ADAM_OPS and _is_plain_adam(node) and native.available():
        return tf.NodeDef(name=node.name, op=f"Npu{node.op}", input=node.input, device=node.device)
    return node


def _is_plain_adam(node: tf.NodeDef) -> bool:
    is_nesterov = "use_nesterov" in node.attr and node.attr["use_nesterov"].b
    return not is_nesterov and node.attr["T"].type == tf.float32.as_datatype_enum
