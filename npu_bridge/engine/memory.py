"""Charges a session's variables to its device."""

from __future__ import annotations

import math
from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.engine.nodes import VARIABLE_OPS
from npu_bridge.engine.scopes import PLACEMENT_TAG
from npu_bridge.runtime import format_bytes

_LARGEST_SHOWN = 5


def _variable_bytes(node: tf.NodeDef) -> int:
    dtype = tf.as_dtype(node.attr["dtype"].type)
    shape = node.attr["shape"].shape
    if dtype in (tf.string, tf.variant) or shape.unknown_rank:
        return 0
    return dtype.size * math.prod(max(dim.size, 0) for dim in shape.dim)


def _is_on_host(node: tf.NodeDef) -> bool:
    return PLACEMENT_TAG in node.attr and node.attr[PLACEMENT_TAG].s == b"host"


class VariableLedger:
    """A variable is charged when a plan first touches it, before TensorFlow allocates it."""

    def __init__(self, device: runtime.Device) -> None:
        self._device = device
        self._charged: dict[str, int] = {}
        self._reservations: list[runtime.Reservation] = []

    def charge(self, nodes: Iterable[tf.NodeDef]) -> None:
        new: dict[str, int] = {}
        for node in nodes:
            if node.op in VARIABLE_OPS and not _is_on_host(node):
                shared = node.attr["shared_name"].s.decode() if "shared_name" in node.attr else ""
                if (shared or node.name) not in self._charged:
                    new[shared or node.name] = _variable_bytes(node)
        if not any(new.values()):
            return
        try:
            self._reservations.append(self._device.memory.reserve(sum(new.values()), "variables"))
        except runtime.OutOfMemoryError:
            raise tf.errors.ResourceExhaustedError(None, None, self._refusal(new)) from None
        self._charged.update(new)

    def release(self) -> None:
        while self._reservations:
            self._reservations.pop().release()

    def _refusal(self, new: dict[str, int]) -> str:
        memory = self._device.memory
        sizes = sorted((self._charged | new).items(), key=lambda item: -item[1])
        largest = ", ".join(f"{name} ({format_bytes(n)})" for name, n in sizes[:_LARGEST_SHOWN])
        return (
            f"The model's variables need {format_bytes(sum(new.values()))} on device "
            f"{self._device.id}, which has {format_bytes(memory.capacity - memory.used)} free of "
            f"{format_bytes(memory.capacity)}. The largest: {largest}. Shrink the model, or set "
            "NPU_BRIDGE_DEVICE_MEMORY to the size of your card."
        )
