"""Bytes that a call has been given, once they are known to be safe to touch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.acl.core.streams import AclStream
from npu_bridge.acl.memory import pages
from npu_bridge.acl.memory.allocations import Allocation
from npu_bridge.acl.memory.exported_buffers import ExportedBuffer, ForeignLoan
from npu_bridge.acl.status import AclError, Status


class Region:
    """It keeps its allocation or its lent object alive. Other host memory has no `holder`."""

    __slots__ = ("_owner", "address", "count", "holder", "name", "write")

    def __init__(
        self,
        name: str,
        address: int,
        count: int,
        write: bool,
        holder: Allocation | ExportedBuffer | None,
    ) -> None:
        self.name, self.address, self.count, self.write = name, address, count, write
        self.holder = holder
        self._owner: Any = None
        if isinstance(holder, ExportedBuffer):
            self._check_loan(holder)
            self._owner = holder.owner() if isinstance(holder, ForeignLoan) else holder.owner
        if holder is not None and (end := address - holder.start + count) > holder.size:
            what = holder.what if isinstance(holder, ExportedBuffer) else "allocation"
            raise self.refusal(
                f"with {count} bytes would run {end - holder.size} bytes past the end of its "
                f"{what}, which has {holder.size}"
            )

    @property
    def allocation(self) -> Allocation | None:
        return self.holder if isinstance(self.holder, Allocation) else None

    @property
    def room(self) -> int:
        """The bytes from here to the end of the holder. 0 if that is not known."""
        return 0 if self.holder is None else self.holder.start + self.holder.size - self.address

    @property
    def is_on_device(self) -> bool:
        return isinstance(self.holder, Allocation) and self.holder.device is not None

    @property
    def is_safe_to_write(self) -> bool:
        if isinstance(self.holder, ForeignLoan):
            return self._owner is not None and self._owner.flags.writeable
        return not (isinstance(self.holder, ExportedBuffer) and self.holder.is_shared)

    def first(self, count: int) -> Region:
        return Region(self.name, self.address, count, self.write, self.holder)

    def refusal(self, fault: str, status: Status = Status.RT_PARAM_INVALID) -> AclError:
        return AclError(status, f"{self.name} ({self.address:#x}) {fault}.")

    def check_pages(self) -> None:
        """Memory that is neither ours nor held by us may be anything, and may go at any time."""
        is_unknown = self.holder is None or isinstance(self.holder, ForeignLoan)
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

    def _check_loan(self, loan: ExportedBuffer) -> None:
        if loan.is_dropped:
            raise self.refusal(
                f"points into a dropped {loan.what}. Keep the {loan.what} in a variable for as "
                "long as its pointer is in use"
            )
        if self.write and self.count and loan.is_shared:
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
            allocation.note_use(stream.queue, launch)
    return launch
