"""Charges a session's variables and activations to its device."""

from __future__ import annotations

import contextlib
import threading
from collections import deque

import tensorflow.compat.v1 as tf

from npu_bridge import log, runtime
from npu_bridge.engine.memory.inference import Shapes, infer_element_counts
from npu_bridge.engine.memory.lifetimes import Peak, estimate_peak
from npu_bridge.engine.memory.needs import MemoryNeeds, largest
from npu_bridge.engine.memory.sizes import variable_sizes
from npu_bridge.engine.planning.device_graph import DeviceGraph
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.options import Options

_MAX_OBSERVED = 256


class NoRoomError(tf.errors.ResourceExhaustedError):
    #: The bytes that the run would have added to the session's charge.
    requested = 0


class MemoryAccount:
    """A session's share of device memory. A plan is charged before TensorFlow allocates for it.

    The plans of a session run in turn and share one space for activations, as large as the largest
    peak. Only what the graph's own shapes prove is charged or refused.
    """

    def __init__(
        self,
        device: runtime.Device,
        options: Options,
        *,
        enforce: bool = True,
    ) -> None:
        """Start empty. Without `enforce`, no run is refused."""
        self._memory = device.memory
        self._options = options
        self._lock = threading.RLock()
        self._enforce = enforce
        self._variables: dict[str, int] = {}
        #: The names of variables that no longer exist. Any thread may add one at any time.
        self.freed_variables: deque[str] = deque()
        self._static_peak = self._observed_peak = Peak()
        #: Inference costs as much as importing a graph, so these wait until somebody asks.
        self._observed: deque[tuple[RunSubgraph, Shapes]] = deque(maxlen=_MAX_OBSERVED)
        self._reservations: list[runtime.Reservation] = []

    def needs(self) -> MemoryNeeds:
        """Estimate what the plans so far need at the shapes observed, also after `release`."""
        with contextlib.suppress(IndexError):  # Another thread may take the last one.
            while self._observed:
                subgraph, shapes = self._observed.popleft()
                with subgraph.device_graph.lock:
                    peak = estimate_peak(subgraph, infer_element_counts(subgraph, shapes))
                self._observed_peak = max(self._observed_peak, peak)
        return self._needs(self._variables, max(self._static_peak, self._observed_peak))

    def admit(self, subgraph: RunSubgraph) -> None:
        """Charge for a run, or raise ``ResourceExhaustedError``."""
        is_on_host = self._options.variable_placement == "Host"
        added = {} if is_on_host else variable_sizes(subgraph.ops.values())
        estimate = estimate_peak(subgraph, infer_element_counts(subgraph, {}))
        with self._lock:
            self._drop_freed_variables()
            variables, peak = self._variables | added, max(self._static_peak, estimate)
            needs = self._needs(variables, peak)
            shortfalls = self._charge(needs)
            if shortfalls and self._enforce:
                error = NoRoomError(None, None, " ".join(shortfalls))
                error.requested = needs.total_bytes - self._charged
                raise error
            self._variables, self._static_peak = variables, peak

    def forget_shapes(self, device_graph: DeviceGraph) -> None:
        """Drop what was observed of a graph, so that it can be freed."""
        for entry in tuple(self._observed):
            if entry[0].device_graph is device_graph:
                with contextlib.suppress(ValueError):
                    self._observed.remove(entry)

    def observe(self, subgraph: RunSubgraph, shapes: Shapes) -> None:
        """Note the shapes that some tensors had in an admitted run, such as those fed."""
        graph = subgraph.device_graph.graph
        if all(graph.get_tensor_by_name(name).shape.is_fully_defined() for name in shapes):
            return
        self._observed.append((subgraph, shapes))
        if self._enforce and self._options.graph_memory_max_size is not None:
            for shortfall in self.needs().shortfalls():
                log.warn_once(f"With the shapes fed, a card may refuse this model. {shortfall}")

    def release(self) -> None:
        while self._reservations:
            self._reservations.pop().release()

    def _drop_freed_variables(self) -> None:
        if self.freed_variables:
            freed = {self.freed_variables.popleft() for _ in range(len(self.freed_variables))}
            self._variables = {k: v for k, v in self._variables.items() if k not in freed}
            self.release()  # The caller charges again for what is left.

    @property
    def _charged(self) -> int:
        return sum(reservation.nbytes for reservation in self._reservations)

    def _charge(self, needs: MemoryNeeds) -> list[str]:
        """Reserve what `needs` adds, or give the reasons why it cannot be had."""
        charged = self._charged
        shortfalls = needs.shortfalls(self._memory.used - charged)
        if shortfalls or needs.total_bytes <= charged:
            return shortfalls
        try:
            label = "variables and activations"
            self._reservations.append(self._memory.reserve(needs.total_bytes - charged, label))
        except runtime.OutOfMemoryError as error:  # Another session was quicker.
            return needs.shortfalls(error.used - charged)
        return []

    def _needs(self, variables: dict[str, int], peak: Peak) -> MemoryNeeds:
        return MemoryNeeds(
            variable_bytes=sum(variables.values()),
            activation_bytes=peak.nbytes,
            largest_variables=largest(variables.items()),
            largest_activations=peak.tensors,
            capacity=self._memory.capacity,
            variable_memory_max_size=self._options.variable_memory_max_size,
            graph_memory_max_size=self._options.graph_memory_max_size,
        )
