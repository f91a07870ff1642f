"""The bytes objects and arrays whose addresses `acl.util` has given out.

A bytes object has no weak references, and the address of a dead object may soon be another's. So an
`ExportedBuffer` refers to its object, which counts as dropped once nothing else does. Dropped
objects are released as more are exported, the oldest first.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.acl.memory.ranges import RangeIndex
from npu_bridge.runtime.locking import bookkeeping

KEPT_OBJECTS = 1024
KEPT_BYTES = 32 * 1024**2

_EVERY_BYTE = bytes(range(256))


class ExportedBuffer:
    """A bytes object, or an array that owns its memory."""

    def __init__(self, owner: Any, start: int, size: int) -> None:
        self.owner = owner
        self.start, self.size = start, size
        is_bytes = isinstance(owner, bytes)
        self.what = "bytes object" if is_bytes else "array"
        self.span = size + 1 if is_bytes else max(size, 1)  # A bytes object ends with a NUL.

    @property
    def is_dropped(self) -> bool:
        return self.references() <= _OWN_REFERENCES

    @property
    def is_invalid(self) -> bool:
        """Whether the addresses are no longer the object's, as after a forced ``resize``."""
        return isinstance(self.owner, np.ndarray) and self.owner.nbytes != self.size

    @property
    def is_shared(self) -> bool:
        """Whether it is an object that CPython uses for every equal value."""
        owner = self.owner
        is_one_byte = isinstance(owner, bytes) and self.size == 1
        return is_one_byte and owner is _EVERY_BYTE[owner[0] : owner[0] + 1]

    def references(self) -> int:
        return sys.getrefcount(self.owner)


_OWN_REFERENCES = ExportedBuffer(object(), 0, 0).references()


class ForeignBuffer(ExportedBuffer):
    """An array on another object's memory, such as a mapped file, which must be free to close."""

    def __init__(self, owner: Any, start: int, size: int) -> None:
        super().__init__(weakref.ref(owner), start, size)

    @property
    def is_dropped(self) -> bool:
        return False

    @property
    def is_invalid(self) -> bool:
        return self.owner() is None


class ExportedBuffers:
    def __init__(self) -> None:
        self._index: RangeIndex[ExportedBuffer] = RangeIndex()
        #: Oldest first.
        self._all: dict[ExportedBuffer, None] = {}
        self._objects_to_sweep, self._bytes_to_sweep = KEPT_OBJECTS, KEPT_BYTES

    def add_bytes(self, data: bytes) -> int:
        pointer = ctypes.c_char_p(data)
        start = ctypes.c_void_p.from_buffer(pointer).value or 0
        self._add(ExportedBuffer(data, start, len(data)))
        return start

    def add_array(self, array: NDArray[Any]) -> None:
        """Record the array that owns the memory of `array`, since a view is often a temporary."""
        while isinstance(array.base, np.ndarray):
            array = array.base
        if isinstance(array.base, bytes):
            self.add_bytes(array.base)
        elif array.flags.owndata:
            self._add(ExportedBuffer(array, array.ctypes.data, array.nbytes))
        elif array.flags.forc and array.size:
            self._add(ForeignBuffer(array, array.ctypes.data, array.nbytes))

    def find(self, address: int) -> ExportedBuffer | None:
        while (buffer := self._index.find(address)) is not None and buffer.is_invalid:
            self._forget(buffer)
        return buffer

    def _add(self, buffer: ExportedBuffer) -> None:
        with bookkeeping:
            known = self.find(buffer.start)
            if known is not None and not isinstance(known, ForeignBuffer):
                return
            if known is not None:
                self._forget(known)
            self._index.add(buffer)
            self._all[buffer] = None
            self._objects_to_sweep -= 1
            self._bytes_to_sweep -= buffer.size
            if self._objects_to_sweep < 0 or self._bytes_to_sweep < 0:
                self._sweep()

    def _sweep(self) -> None:
        # The interval grows with the number of buffers, so the cost for each stays constant.
        self._objects_to_sweep = KEPT_OBJECTS + len(self._all) // 2
        self._bytes_to_sweep = KEPT_BYTES
        objects_left, bytes_left = KEPT_OBJECTS, KEPT_BYTES
        for buffer in reversed(list(self._all)):
            if buffer.is_invalid:
                self._forget(buffer)
            elif buffer.is_dropped and objects_left and buffer.size <= bytes_left:
                objects_left, bytes_left = objects_left - 1, bytes_left - buffer.size
            elif buffer.is_dropped:
                self._forget(buffer)

    def _forget(self, buffer: ExportedBuffer) -> None:
        with bookkeeping:
            if buffer in self._all:
                del self._all[buffer]
                self._index.remove(buffer)
