"""The variables that graphs share by name.

A part keeps its own copy of a value. The store knows which copy is the newest, and charges a
variable to the devices of the graph that used it last, so it is not counted twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.base.messages import show
from npu_bridge.ge.variables import VariableSlice
from npu_bridge.models.model import fits

Value = NDArray[Any] | None
#: A device and a number of bytes, for each copy or slice.
Placement = list[tuple[runtime.Device, int]]


class Store:
    def __init__(self) -> None:
        #: Rises with each change of a variable.
        self.versions: Counter[str] = Counter()
        self._values: dict[str, Value] = {}
        self._readers: dict[str, Callable[[], Value]] = {}
        self._charges: dict[str, tuple[Placement, list[runtime.Reservation]]] = {}

    def get(self, name: str) -> Value:
        """Return a variable's newest value, or None if it has not been initialized."""
        if name in self._readers:
            self._values[name] = self._readers[name]()
            del self._readers[name]
        return self._values.get(name)

    def share_of(self, held: VariableSlice) -> Value:
        value, wanted = self.get(held.name), held.whole_shape
        if value is None:
            return None
        if value.dtype != held.dtype or not fits(value.shape, wanted):
            raise ValueError(
                f"Graphs share the variable {show(held.name)} by name, but it holds "
                f"{value.dtype} {list(value.shape)}, and this graph needs {held.dtype} "
                f"{list(wanted or ())}."
            )
        return value[(*held.region, ...)]

    def update(self, values: Mapping[str, NDArray[Any]]) -> None:
        self._values.update(values)
        self.versions.update(values.keys())
        for name in values:
            self._readers.pop(name, None)

    def record_write(self, name: str, read: Callable[[], Value]) -> None:
        """Record that a part may have changed a variable. `read` fetches it on demand."""
        self._values.pop(name, None)
        self._readers[name] = read
        self.versions[name] += 1

    def charge(self, wanted: Mapping[str, Placement], label: str) -> None:
        """Charge each variable where it is `wanted`, and nowhere else."""
        charges = self._charges
        moved = {n: p for n, p in wanted.items() if n not in charges or charges[n][0] != p}
        self.uncharge(moved)
        needs: Counter[runtime.Device] = Counter()
        for placement in moved.values():
            for device, nbytes in placement:
                needs[device] += nbytes
        for device, nbytes in needs.items():  # So that a refusal gives the total.
            device.memory.reserve(nbytes, label).release()
        for name, placement in moved.items():
            reserved = [
                device.memory.reserve(size, f"variable {name}") for device, size in placement
            ]
            charges[name] = (placement, reserved)

    def clear(self) -> None:
        self.uncharge()
        self._values.clear()
        self._readers.clear()

    def uncharge(self, names: Iterable[str] | None = None) -> None:
        """Move variables, by default all, to the host."""
        for name in list(self._charges if names is None else names):
            for reservation in self._charges.pop(name, ([], []))[1]:
                reservation.release()
