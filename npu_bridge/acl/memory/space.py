"""Every address that a program can hold, and what lies behind it."""

from __future__ import annotations

import collections

from npu_bridge import runtime
from npu_bridge.acl.memory import pages
from npu_bridge.acl.memory.allocations import HOST, Allocation, Allocator
from npu_bridge.acl.memory.exported_buffers import ExportedBuffers
from npu_bridge.acl.memory.ranges import RangeIndex
from npu_bridge.acl.memory.regions import Region
from npu_bridge.acl.status import AclError, Status, integer
from npu_bridge.runtime.locking import bookkeeping
from npu_bridge.runtime.machine import shares_memory

# No host has addresses this high. They are handed out in order and never again, so one below the
# next that is in no allocation has been freed.
_FIRST_DEVICE_ADDRESS = 2**62
_DEVICE_ALIGNMENT = 512
# Freed host blocks are reused late and oldest first, so a stale pointer is not soon a valid one.
_QUARANTINED_BLOCKS = 256
_QUARANTINED_BYTES = 2**30


class AddressSpace:
    def __init__(self) -> None:
        self.exported = ExportedBuffers()
        self._index: RangeIndex[Allocation] = RangeIndex()
        self._live: set[Allocation] = set()
        self._next_device_address = _FIRST_DEVICE_ADDRESS
        #: By span. They never go back to the system, where a stale pointer could do real harm.
        self._freed_host: dict[int, collections.deque[Allocation]] = {}

    def allocate_on(self, device: runtime.Device, size: int, allocator: Allocator) -> int:
        reservation = device.memory.reserve(size, allocator.name)
        try:
            block, start, span = self._real_range(size) if shares_memory() else self._range(size)
        except MemoryError:
            reservation.release()
            raise
        allocation = Allocation(allocator, block, start, size, span, device, reservation)
        allocation.fill_with_junk()
        return self._add(allocation)

    def allocate_on_host(self, size: int) -> int:
        if size > pages.HOST_BYTES:
            raise MemoryError(
                f"{size} bytes are more than the host's {runtime.format_bytes(pages.HOST_BYTES)}."
            )
        block, start, span = self._real_range(size)
        return self._add(Allocation(HOST, block, start, size, span))

    def free(self, pointer: object, allocator: Allocator) -> None:
        address = integer("ptr", pointer, 1)
        with bookkeeping:
            allocation = self._index.find(address)
            if fault := self._fault_in_freeing(address, allocation, allocator):
                raise AclError(Status.RT_PARAM_INVALID, f"{address:#x} {fault}.")
            assert allocation is not None
            if stream := allocation.busy_stream():
                message = f"Work on {stream.name} still uses {address:#x}. Synchronize it first."
                raise AclError(Status.RT_MEMORY_FREE, message)
            self._release(allocation)

    def release_all(self) -> list[str]:
        """Free what is left, and say what that was."""
        with bookkeeping:
            sizes = collections.defaultdict(list)
            for allocation in self._live.copy():
                sizes[allocation.allocator.name].append(allocation.size)
                self._release(allocation)
            self.exported = ExportedBuffers()
        return [
            f"{len(found)} buffer{'s' * (len(found) > 1)} of {name}, {sum(found)} bytes"
            for name, found in sorted(sizes.items())
        ]

    def is_allocated(self, address: int) -> bool:
        return self._index.find(address) is not None

    def region(self, name: str, pointer: object, count: int, *, write: bool) -> Region:
        """Return `count` bytes at the argument `name`, if a program may read or write them."""
        address = integer(name, pointer, 1)
        allocation = self._index.find(address)
        if self._is_freed(address, allocation):
            raise AclError(Status.RT_PARAM_INVALID, f"{name} ({address:#x}) has been freed.")
        return Region(name, address, count, write, allocation or self.exported.find(address))

    def host_region(self, pointer: object, count: int) -> Region:
        """Return bytes that the host itself is to read."""
        region = self.region("ptr", pointer, count, write=False)
        if region.is_on_device and not shares_memory():
            raise region.refusal("is device memory. Copy it to the host first, with acl.rt.memcpy")
        return region

    def _range(self, size: int) -> tuple[pages.Block, int, int]:
        """Return a block, and the start and span of addresses for it that the host cannot use."""
        block = pages.Block(size)
        span = size + -size % _DEVICE_ALIGNMENT + _DEVICE_ALIGNMENT
        with bookkeeping:
            start = self._next_device_address
            self._next_device_address = start + span
        return block, start, span

    def _real_range(self, size: int) -> tuple[pages.Block, int, int]:
        """Return a block, and the start and span of its own addresses."""
        span = max(1 << size.bit_length(), pages.ALIGNMENT)
        with bookkeeping:
            waiting = self._freed_host.get(span)
            if waiting and len(waiting) > min(
                _QUARANTINED_BLOCKS, max(_QUARANTINED_BYTES // span, 1)
            ):
                freed = waiting.popleft()
                self._index.remove(freed)
                block = freed.block
            else:
                block = pages.Block(span)
        return block, block.address, span

    def _is_freed(self, address: int, allocation: Allocation | None) -> bool:
        if allocation is not None:
            return allocation.is_freed
        return _FIRST_DEVICE_ADDRESS <= address < self._next_device_address

    def _fault_in_freeing(
        self, address: int, allocation: Allocation | None, allocator: Allocator
    ) -> str | None:
        if self._is_freed(address, allocation):
            return "has already been freed"
        if allocation is None:
            return f"did not come from {allocator.name}"
        if address != allocation.start:
            return f"is {address - allocation.start} bytes past the start of its allocation"
        if (source := allocation.allocator) is not allocator:
            return f"came from {source.name}, so only {source.free_name} frees it"
        return None

    def _add(self, allocation: Allocation) -> int:
        with bookkeeping:
            self._index.add(allocation)
            self._live.add(allocation)
        return allocation.start

    def _release(self, allocation: Allocation) -> None:
        allocation.is_freed = True
        self._live.discard(allocation)
        if allocation.reservation is not None:
            allocation.reservation.release()
        if not allocation.is_addressable:
            self._index.remove(allocation)
        else:
            allocation.block.drop_contents()
            self._freed_host.setdefault(allocation.span, collections.deque()).append(allocation)
