"""The memory that a model needs, set against what it may have."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from npu_bridge.runtime import format_bytes

_LARGEST_KEPT = 5


class TensorSize(NamedTuple):
    name: str
    nbytes: int

    def __str__(self) -> str:
        return f"{self.name} ({format_bytes(self.nbytes)})"


def largest(sizes: Iterable[tuple[str, int]]) -> tuple[TensorSize, ...]:
    """The few largest of `sizes`, in falling order."""
    kept = heapq.nlargest(_LARGEST_KEPT, sizes, key=lambda size: size[1])
    return tuple(TensorSize(name, nbytes) for name, nbytes in kept if nbytes)


class MemoryNeeds(NamedTuple):
    """What a model needs and what it may have, in bytes."""

    variable_bytes: int
    #: The peak of the session's largest plan.
    activation_bytes: int
    largest_variables: tuple[TensorSize, ...]
    #: The largest of the tensors that are alive at that peak.
    largest_activations: tuple[TensorSize, ...]
    capacity: int
    variable_memory_max_size: int | None
    graph_memory_max_size: int | None

    @property
    def total_bytes(self) -> int:
        return self.variable_bytes + self.activation_bytes

    @property
    def largest_tensors(self) -> tuple[TensorSize, ...]:
        return largest(self.largest_variables + self.largest_activations)

    def shortfalls(self, used_by_others: int = 0) -> list[str]:
        """Describe each limit that is passed, with the largest tensors and the remedy."""
        found = []
        variables, activations = map(format_bytes, (self.variable_bytes, self.activation_bytes))
        limit = self.variable_memory_max_size
        if limit is not None and self.variable_bytes > limit:
            found.append(
                f"The model's variables need {variables}, and variable_memory_max_size is "
                f"{format_bytes(limit)}. {_listed(self.largest_variables)} Shrink the model, or "
                "raise the option, which is in bytes."
            )
        limit = self.graph_memory_max_size
        if limit is not None and self.activation_bytes > limit:
            found.append(
                f"A step's activations need an estimated {activations}, and graph_memory_max_size "
                f"is {format_bytes(limit)}. {_listed(self.largest_activations)} Use a smaller "
                "batch or mixed precision, or raise the option, which is in bytes."
            )
        if self.total_bytes > self.capacity - used_by_others:
            taken = f", of which {format_bytes(used_by_others)} is taken" if used_by_others else ""
            found.append(
                f"The model needs {variables} for variables and an estimated {activations} for "
                f"activations, and the device has {format_bytes(self.capacity)}{taken}. "
                f"{_listed(self.largest_tensors)} Shrink the model or the batch, or set "
                "NPU_BRIDGE_DEVICE_MEMORY to the size of your card."
            )
        return found


def _listed(sizes: Iterable[TensorSize]) -> str:
    return f"The largest: {', '.join(map(str, sizes))}."
