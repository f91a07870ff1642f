"""Connects the float-status ops of a script to the flag that rounding raises."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.passes.precision import Rounder
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.graph.inlined import prefix_of
from npu_bridge.graph.nodes import altered, make_node, node_name, user_name
from npu_bridge.graph.walks import needed_by
from npu_bridge.ops.float_status import STATUS_TAG


class FloatStatus:
    def __init__(self, rounder: Rounder) -> None:
        self._rounder = rounder

    def __call__(self, node: tf.NodeDef, scope: Scope) -> list[tf.NodeDef]:
        part = _part(node)
        if part in (None, b"alloc"):
            return [_reading_filled_buffers(node, scope)]
        if part == b"clear_v2":
            clear = self._rounder.clear_flag(node.name)
            clear.input.extend(node.input)
            return [clear]

        dtype = tf.as_dtype(node.attr["T"].type)
        ready = make_node(f"{node.name}/_npu_ready", "Identity", node.input, T=dtype)
        if part == b"clear":
            clear = self._rounder.clear_flag(f"{node.name}/_npu_clear")
            clear.input.append(f"^{ready.name}")
            zeros = make_node(node.name, "ZerosLike", [ready.name, f"^{clear.name}"], T=dtype)
            return [ready, clear, zeros]
        return [ready, self._rounder.read_flag(node.name, ready.name, dtype)]


def _part(node: tf.NodeDef | None) -> bytes | None:
    return node.attr[STATUS_TAG].s if node is not None and STATUS_TAG in node.attr else None


def _reading_filled_buffers(node: tf.NodeDef, scope: Scope) -> tf.NodeDef:
    """Have `node` read the status that a card would have written into its buffer in place."""
    inlined, prefix = scope.inlined, scope.prefix
    buffers = {s for s in node.input if _part(inlined.nodes.get(prefix + s)) == b"alloc"}
    if not buffers:
        return node
    ancestors = needed_by(inlined.nodes, inlined.nodes[prefix + user_name(node.name)].input)
    filled = {
        node_name(inlined.nodes[name].input[0]).removeprefix(prefix): name.removeprefix(prefix)
        for name in inlined.in_order(ancestors)
        if _part(inlined.nodes[name]) == b"get" and prefix_of(name) == prefix
    }
    return altered(node, (filled.get(s, s) if s in buffers else s for s in node.input))
