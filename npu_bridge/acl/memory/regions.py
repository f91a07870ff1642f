"""Bytes that a call has been given, once they are known to be safe to touch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge import runtime
from npu_bridge.acl.core.streams import AclStream
from npu_bridge.acl.memory import pages
from npu_bridge.acl.memory.allocations import Allocation
from npu_bridge.acl.memory.exported_buffers import ExportedBuffer, ForeignBuffer
from npu_bridge.acl.status import AclError, Status
from npu_bridge.runtime.machine import shares_memory


@dataclass(eq=False, slots=True)
class Region:
    """`count` bytes at the argument `name`. It keeps their allocation or exported buffer alive."""

    name: str
    address: int
    count: int
    write: bool
    #: None for other host memory.
    backing: Allocation | ExportedBuffer | None
    _owner: Any = None

    def __post_init__(self) -> None:
        backing, count = self.backing, self.count
        if isinstance(backing, ExportedBuffer):
            self._check_exported(backing)
            self._owner = backing.owner() if isinstance(backing, ForeignBuffer) else backing.owner
        if backing is not None and (end := self.address - backing.start + count) > backing.size:
            what = backing.what if isinstance(backing, ExportedBuffer) else "allocation"
            raise self.refusal(
                f"with {count} bytes would run {end - backing.size} bytes past the end of its "
                f"{what}, which has {backing.size}"
            )

    @property
    def allocation(self) -> Allocation | None:
        return self.backing if isinstance(self.backing, Allocation) else None

    @property
    def room(self) -> int:
        """The bytes from here to the end of the allocation or buffer, or 0 if that is unknown."""
        return 0 if self.backing is None else self.backing.start + self.backing.size - self.address

    @property
    def is_on_device(self) -> bool:
        return isinstance(self.backing, Allocation) and self.backing.device is not None

    @property
    def is_safe_to_write(self) -> bool:
        if isinstance(self.backing, ForeignBuffer):
            return self._owner is not None and self._owner.flags.writeable
        return not (isinstance(self.backing, ExportedBuffer) and self.backing.is_shared)

    def first(self, count: int) -> Region:
        return Region(self.name, self.address, count, self.write, self.backing)

    def is_on(self, device: runtime.Device) -> bool:
        """Whether `device` can use these bytes. On a board it can use the host's too."""
        owner = None if self.allocation is None else self.allocation.device
        return shares_memory() if owner is None else owner.memory is device.memory

    def require_on(self, device: runtime.Device) -> Region:
        if not self.is_on(device):
            raise self.refusal(f"is not memory of NPU {device.id}")
        self.check_pages()
        return self

    def refusal(self, fault: str, status: Status = Status.RT_PARAM_INVALID) -> AclError:
        return AclError(status, f"{self.name} ({self.address:#x}) {fault}.")

    def check_pages(self) -> None:
        """Refuse host memory that we do not keep alive, unless the system says it is usable."""
        is_unknown = self.backing is None or isinstance(self.backing, ForeignBuffer)
        if is_unknown and not pages.is_accessible(self.address, self.count, write=self.write):
            access = "written" if self.write else "read"
            raise self.refusal(f"is not memory of which {self.count} bytes can be {access}")

    def open(self) -> int:
        """Return the real address, for one access. A region to write must be written whole."""
        if (allocation := self.allocation) is None:
            self.check_pages()
            return self.address
        offset = self.address - allocation.start
        allocation.touch(offset, self.count, overwrites=self.write)
        return allocation.block.address + offset

    def as_array(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """Return a view, which keeps the memory alive if this region does."""
        interface = {"data": (self.open(), False), "shape": (self.count,), "typestr": "|u1"}
        window = SimpleNamespace(__array_interface__=interface, region=self)
        return np.asarray(window).view(dtype).reshape(shape)

    def to_bytes(self) -> bytes:
        # Not ctypes.string_at, whose size is a C int.
        return self.as_array(np.dtype(np.uint8), (self.count,)).tobytes()

    def _check_exported(self, buffer: ExportedBuffer) -> None:
        if buffer.is_dropped:
            raise self.refusal(
                f"points into a dropped {buffer.what}. Keep the {buffer.what} in a variable for as "
                "long as its pointer is in use"
            )
        if self.write and self.count and buffer.is_shared:
            raise self.refusal(
                "points into a one-byte bytes object, which Python shares with every equal one. "
                "Use an array, or bytes(1)"
            )


def launch_using(
    stream: AclStream, regions: Iterable[Region], work: Callable[[], None]
) -> Future[None]:
    """Queue `work`. The regions cannot be freed until it is done."""
    launch = stream.launch(work)
    for region in regions:
        if (allocation := region.allocation) is not None:
            allocation.record_use(stream.queue, launch)
    return launch
