"""What `malloc`, `dvpp_malloc` and `malloc_host` hand out."""

from __future__ import annotations

import ctypes
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

from npu_bridge import runtime
from npu_bridge.acl.memory.pages import Block
from npu_bridge.runtime.locking import bookkeeping

#: NaN as a float of any width, and -1 as an integer.
FRESH_BYTE = 0xFF
_CHUNK = 2 * 1024**2
_MOST_FILLED_AT_ONCE = 64 * 1024**2


class Allocator(NamedTuple):
    name: str
    free_name: str


DEVICE = Allocator("acl.rt.malloc", "acl.rt.free")
DVPP = Allocator("acl.media.dvpp_malloc", "acl.media.dvpp_free")
HOST = Allocator("acl.rt.malloc_host", "acl.rt.free_host")


class UsedByStreams:
    """Something that queued work may need. It tracks only the latest use in each stream."""

    _latest_uses: tuple[tuple[runtime.Stream, Future[None]], ...] = ()

    def record_use(self, stream: runtime.Stream, launch: Future[None]) -> None:
        with bookkeeping:
            pending = {other: use for other, use in self._latest_uses if not use.done()}
            self._latest_uses = tuple({**pending, stream: launch}.items())

    def busy_stream(self) -> runtime.Stream | None:
        return next((stream for stream, use in self._latest_uses if not use.done()), None)


@dataclass(eq=False)
class Allocation(UsedByStreams):
    """`size` bytes at `start`. The rest of its `span` is a margin, in which overruns are caught."""

    allocator: Allocator
    block: Block
    start: int
    size: int
    span: int
    device: runtime.Device | None = None
    reservation: runtime.Reservation | None = None
    is_freed: bool = False
    _fresh_chunks: bytearray | None = None

    @property
    def is_addressable(self) -> bool:
        """Whether the program's pointer is the real address, which it can use without a call."""
        return self.start == self.block.address

    def fill_with_junk(self) -> None:
        """Fill with `FRESH_BYTE`. A large one is filled as it is used, to save host memory."""
        if self.is_addressable:  # Filling it later would overwrite what the program has stored.
            ctypes.memset(self.block.address, FRESH_BYTE, min(self.size, _MOST_FILLED_AT_ONCE))
        elif self.size <= 4096:
            ctypes.memset(self.block.address, FRESH_BYTE, self.size)
        else:
            self._fresh_chunks = bytearray(b"\1") * -(-self.size // _CHUNK)

    def touch(self, offset: int, count: int, *, overwrites: bool) -> None:
        """Fill any fresh chunks among these bytes, before they are read or written."""
        if (fresh := self._fresh_chunks) is None or not count:
            return
        chunk, stop = offset // _CHUNK, (offset + count - 1) // _CHUNK + 1
        while (chunk := fresh.find(1, chunk, stop)) >= 0:
            low, high = chunk * _CHUNK, min((chunk + 1) * _CHUNK, self.size)
            with bookkeeping:
                if fresh[chunk] and not (overwrites and offset <= low and high <= offset + count):
                    ctypes.memset(self.block.address + low, FRESH_BYTE, high - low)
                fresh[chunk] = 0
