"""The host's own pages: getting them, and asking the system whether an address can be used."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import struct
import sys

import numpy as np

ALIGNMENT = 64
HOST_BYTES = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE

_IS_LINUX = sys.platform == "linux"
_LEAST_MAPPED = 32 * 1024
_LEAST_HUGE = 4 * 1024**2
# A device may be larger than the host, and pages that nothing touches cost nothing.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if _IS_LINUX else 0)
_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23
# Within the limits that every system has on a pipe's buffer and on the pieces of one call.
_PROBES_PER_CALL = 512
# Asking about each page takes half as long as copying it, so a large range is checked by mappings.
_LEAST_QUERIED = 1024**2
_PROCMAP_QUERY, _QUERY_READABLE, _QUERY_WRITABLE = 0xC0686611, 1, 2
#: Of Linux's ``struct procmap_query``: size, query_flags, query_addr, vma_end and inode.
_QUERY = struct.Struct("=QQQ8xQ24xQ32x")

_libc = ctypes.CDLL(None)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
for _call in (_libc.readv, _libc.writev):
    _call.argtypes = (ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
    _call.restype = ctypes.c_ssize_t


class Block:
    """Aligned memory, which is valid for as long as this object lives."""

    __slots__ = ("_store", "address")

    def __init__(self, size: int) -> None:
        self._store: bytearray | mmap.mmap
        try:
            self._store = bytearray(size + ALIGNMENT) if size < _LEAST_MAPPED else _map(size)
        except (OSError, OverflowError) as error:
            raise MemoryError(f"The host cannot map {size} bytes: {error}") from None
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._store))
        self.address = start + -start % ALIGNMENT

    def drop_contents(self) -> None:
        """Give the pages back to the system, and keep the addresses."""
        if isinstance(self._store, mmap.mmap):
            self._store.madvise(mmap.MADV_DONTNEED)


def _map(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    if size >= _LEAST_HUGE and _IS_LINUX:
        with contextlib.suppress(OSError):  # Not every kernel has huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def is_accessible(address: int, size: int, *, write: bool) -> bool:
    """Whether touching these bytes is safe. It changes none of them."""
    if size > HOST_BYTES or address + size >= 2**63:
        return False
    if size >= _LEAST_QUERIED and _is_anonymous_memory(address, size, write):
        return True
    return _madvise_succeeds(address, size, write) or _pipe_accepts(address, size, write)


def _is_anonymous_memory(address: int, size: int, write: bool) -> bool:
    """Whether usable mappings of no file cover the range. Before Linux 6.11 it always says no."""
    flags, end = _QUERY_WRITABLE if write else _QUERY_READABLE, address + size
    try:
        with open("/proc/self/maps", "rb", buffering=0) as maps:
            while address < end:
                query = _QUERY.pack(_QUERY.size, flags, address, 0, 0)
                *_, address, inode = _QUERY.unpack(fcntl.ioctl(maps, _PROCMAP_QUERY, query))
                if inode:  # A page past the end of its file is mapped, and still faults.
                    return False
    except OSError:
        return False
    return True


def _madvise_succeeds(address: int, size: int, write: bool) -> bool:
    """Ask the kernel whether the pages are usable. Before Linux 5.14 it always says no."""
    offset = address % mmap.PAGESIZE
    advice = _MADV_POPULATE_WRITE if write else _MADV_POPULATE_READ
    return _IS_LINUX and _libc.madvise(address - offset, size + offset, advice) == 0


def _pipe_accepts(address: int, size: int, write: bool) -> bool:
    """Send a byte of each page through a pipe, and back. A system call fails where we would die."""
    reader, writer = os.pipe()
    try:
        end, step = address + size, _PROBES_PER_CALL * mmap.PAGESIZE
        for first in range(address - address % mmap.PAGESIZE, end, step):
            starts = np.arange(first, min(first + step, end), mmap.PAGESIZE).clip(min=address)
            pieces = np.stack([starts, np.ones_like(starts)], axis=1)
            count = len(pieces)
            if _libc.writev(writer, pieces.ctypes.data, count) != count:
                return False
            if not write:
                os.read(reader, count)
            elif _libc.readv(reader, pieces.ctypes.data, count) != count:
                return False
        return True
    finally:
        os.close(reader)
        os.close(writer)
