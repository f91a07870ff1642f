"""Charges a session's variables and activations to its device."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.engine.memory.needs import MemoryNeeds, largest
from npu_bridge.engine.memory.sizes import variable_sizes
from npu_bridge.options import Options


class MemoryLedger:
    """A plan is charged when it is made, before TensorFlow allocates anything for it."""

    def __init__(self, device: runtime.Device, options: Options, *, enforce: bool = True) -> None:
        self._memory = device.memory
        self._options = options
        self._enforce = enforce
        self._variables: dict[str, int] = {}
        self._reservations: list[runtime.Reservation] = []

    def needs(self) -> MemoryNeeds:
        """What the plans made so far need. It stays available after `release`."""
        return self._needs(self._variables)

    def admit(self, nodes: Iterable[tf.NodeDef]) -> None:
        variables = self._variables
        if self._options.variable_placement != "Host":
            variables = variables | variable_sizes(nodes)
        needs = self._needs(variables)
        charged = sum(reservation.nbytes for reservation in self._reservations)
        shortfalls = needs.shortfalls(self._memory.used - charged)
        if shortfalls and self._enforce:
            raise tf.errors.ResourceExhaustedError(None, None, " ".join(shortfalls))
        if not shortfalls and needs.total_bytes > charged:
            self._reservations.append(
                self._memory.reserve(needs.total_bytes - charged, "variables")
            )
        self._variables = variables

    def release(self) -> None:
        while self._reservations:
            self._reservations.pop().release()

    def _needs(self, variables: dict[str, int]) -> MemoryNeeds:
        return MemoryNeeds(
            variable_bytes=sum(variables.values()),
            activation_bytes=0,
            largest_variables=largest(variables.items()),
            largest_activations=(),
            capacity=self._memory.capacity,
            variable_memory_max_size=self._options.variable_memory_max_size,
            graph_memory_max_size=self._options.graph_memory_max_size,
        )
