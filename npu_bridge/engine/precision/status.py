"""Connects the float-status ops of a script to the flag that rounding raises."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

from npu_bridge.engine.nodes import altered, make_node, tensor_name
from npu_bridge.engine.precision.rounders import Rounder
from npu_bridge.ops.float_status import STATUS_TAG


class StatusOps:
    def __init__(self, rounder: Rounder) -> None:
        self._rounder = rounder
        # On a card the old form fills its buffer in place. Here later readers get the new value.
        self._filled: dict[str, str] = {}

    def connect(self, nodes: list[tf.NodeDef]) -> list[tf.NodeDef]:
        return [new for node in nodes for new in self._connected(node)]

    def _connected(self, node: tf.NodeDef) -> list[tf.NodeDef]:
        role = node.attr[STATUS_TAG].s if STATUS_TAG in node.attr else None
        if role in (None, b"alloc"):
            return [self._reading_filled_buffers(node)]
        if role == b"clear_v2":
            clear = self._rounder.clear_flag(node.name)
            clear.input.extend(node.input)
            return [clear]

        dtype = tf.as_dtype(node.attr["T"].type)
        turn = make_node(f"{node.name}/_npu_turn", "Identity", node.input, T=dtype)
        if role == b"clear":
            clear = self._rounder.clear_flag(f"{node.name}/_npu_clear")
            clear.input.append(f"^{turn.name}")
            zeros = make_node(node.name, "ZerosLike", [turn.name, f"^{clear.name}"], T=dtype)
            return [turn, clear, zeros]
        if role == b"get":
            self._filled[tensor_name(node.input[0])] = node.name
        return [turn, self._rounder.read_flag(node.name, turn.name, dtype)]

    def _reading_filled_buffers(self, node: tf.NodeDef) -> tf.NodeDef:
        if not self._filled or not any(tensor_name(s) in self._filled for s in node.input):
            return node
        return altered(node, (self._filled.get(tensor_name(s), s) for s in node.input))
