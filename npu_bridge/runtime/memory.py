"""The account of a device's memory. It counts bytes and holds none."""

from __future__ import annotations

import operator

from npu_bridge.runtime.errors import OutOfMemoryError
from npu_bridge.runtime.locking import bookkeeping
from npu_bridge.runtime.sizes import format_bytes


class Reservation:
    """Bytes charged to a device until `release`, or until the end of a ``with`` block."""

    __slots__ = ("_memory", "label", "nbytes")

    def __init__(self, memory: DeviceMemory, nbytes: int, label: str) -> None:
        self._memory = memory
        self.nbytes = nbytes
        self.label = label

    def release(self) -> None:
        """Give the bytes back. Safe to repeat, and to call from a finalizer."""
        self._memory._release(self)

    def __enter__(self) -> Reservation:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<Reservation of {format_bytes(self.nbytes)} for {self.label}>"


class DeviceMemory:
    """How much of one device's memory is in use, and for what."""

    def __init__(self, device_id: int, capacity: int) -> None:
        self._device_id = device_id
        self.capacity = capacity
        self.used = 0
        #: The most bytes that were ever in use at once.
        self.peak = 0
        self._live: dict[Reservation, int] = {}

    @property
    def free(self) -> int:
        return self.capacity - self.used

    def reservations(self) -> list[Reservation]:
        """Return the reservations not yet released, oldest first."""
        with bookkeeping:
            # A finalizer may release one while the list is built.
            return list(self._live.copy())

    def reserve(self, nbytes: int, label: str) -> Reservation:
        """Charge `nbytes` to the device, or raise `OutOfMemoryError`. `label` says for what."""
        nbytes = operator.index(nbytes)
        if nbytes < 0:
            raise ValueError(f"nbytes must not be negative. Received: {nbytes}")
        reservation = Reservation(self, nbytes, label)
        with bookkeeping:
            if nbytes > self.free:
                raise OutOfMemoryError(self._device_id, label, nbytes, self.used, self.capacity)
            self._live[reservation] = nbytes
            self.used += nbytes
            self.peak = max(self.peak, self.used)
        return reservation

    def _release(self, reservation: Reservation) -> None:
        with bookkeeping:
            # Popped first: a finalizer that runs during the call also changes `used`.
            nbytes = self._live.pop(reservation, 0)
            self.used -= nbytes
