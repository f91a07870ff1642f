"""The calls on memory."""

from __future__ import annotations

import ctypes
from functools import partial

from npu_bridge import log
from npu_bridge.acl.core import state
from npu_bridge.acl.core.contexts import current_context, find_stream
from npu_bridge.acl.memory.allocations import DEVICE, DVPP, HOST, Allocator
from npu_bridge.acl.memory.regions import Region, launch_using
from npu_bridge.acl.status import (
    AclError,
    Status,
    integer,
    invalid,
    releases,
    returns_pair,
    returns_status,
    returns_values,
)
from npu_bridge.runtime.machine import shares_memory

#: By number, with whether the source and the destination are on the device.
_KINDS = (
    ("HOST_TO_HOST", (False, False)),
    ("HOST_TO_DEVICE", (False, True)),
    ("DEVICE_TO_HOST", (True, False)),
    ("DEVICE_TO_DEVICE", (True, True)),
)
#: The kinds after those leave the direction to the addresses.
_LAST_KIND = 7
_ASYNC_ALIGNMENT = 64


@returns_pair(int)
def malloc(size: int, policy: int) -> int:
    """Allocate device memory. Every policy draws on the same memory."""
    current_context()
    integer("policy", policy, 0, 5)
    return _allocate(size, DEVICE)


@returns_pair(int)
def dvpp_malloc(size: int) -> int:
    return _allocate(size, DVPP)


@returns_pair(int)
def malloc_host(size: int) -> int:
    current_context()
    return state.current.memory.allocate_on_host(integer("size", size, 1))


@releases
def free(ptr: int) -> None:
    state.initialized().memory.free(ptr, DEVICE)


@releases
def dvpp_free(ptr: int) -> None:
    state.initialized().memory.free(ptr, DVPP)


@releases
def free_host(ptr: int) -> None:
    state.initialized().memory.free(ptr, HOST)


@returns_values(0, 0)
def get_mem_info(attr: int) -> tuple[int, int]:
    """Return ``free, total, ret`` for the current device. Every attribute is the same memory."""
    memory = current_context().device.memory
    integer("attr", attr, 0, 9)
    return memory.free, memory.capacity


@returns_status
def memcpy(dst: int, dst_max: int, src: int, count: int, kind: int) -> None:
    """Copy at once, without waiting for any stream. The addresses tell the direction."""
    current_context()
    _copy(*_copy_regions(dst, dst_max, src, count, kind))


@returns_status
def memcpy_async(dst: int, dst_max: int, src: int, count: int, kind: int, stream: int) -> None:
    found = find_stream(stream)
    regions = _copy_regions(dst, dst_max, src, count, kind)
    _check_direction(*regions, kind)
    for region in regions:
        if all(side.is_on_device for side in regions) and region.address % _ASYNC_ALIGNMENT:
            fault = f"must be a multiple of {_ASYNC_ALIGNMENT} in a queued device-to-device copy"
            raise region.refusal(fault, Status.RT_ADDR_UNALIGNED)
        region.check_pages()
    launch_using(found, regions, partial(_copy, *regions))


@returns_status
def memset(ptr: int, max_count: int, value: int, count: int) -> None:
    """Set `count` bytes, on the host or the device, to the low byte of `value`."""
    current_context()
    _fill(*_fill_arguments(ptr, max_count, value, count))


@returns_status
def memset_async(ptr: int, max_count: int, value: int, count: int, stream: int) -> None:
    found = find_stream(stream)
    region, byte = _fill_arguments(ptr, max_count, value, count)
    region.check_pages()
    launch_using(found, [region], partial(_fill, region, byte))


def _allocate(size: int, allocator: Allocator) -> int:
    device = current_context().device
    return state.current.memory.allocate_on(device, integer("size", size, 1), allocator)


def _count_within(count: object, limit_name: str, limit: object) -> int:
    number, most = integer("count", count), integer(limit_name, limit)
    if number > most:
        raise invalid("count", f"at most {limit_name}, which is {most}", number)
    return number


def _copy_regions(dst: int, dst_max: int, src: int, count: int, kind: int) -> tuple[Region, Region]:
    memory = state.current.memory
    count = _count_within(count, "dst_max", dst_max)
    integer("kind", kind, 0, _LAST_KIND)
    target = memory.region("dst", dst, count, write=True)
    start = memory.region("src", src, 0, write=False)
    if not start.is_on_device and 0 < start.room < count:
        log.warn_once(
            f"A copy of {count} bytes reads past the end of its host buffer, which has "
            f"{start.room}. Only those are copied."
        )
        count = start.room
    return target.first(count), start.first(count)


def _check_direction(target: Region, source: Region, kind: int) -> None:
    sides = (source.is_on_device, target.is_on_device)
    if kind >= len(_KINDS) or sides == _KINDS[kind][1] or not any(sides) or shares_memory():
        return
    name = _KINDS[kind][0]
    source.check_pages()
    target.check_pages()
    places = ["the device" if on_device else "the host" for on_device in sides]
    raise AclError(
        Status.RT_PARAM_INVALID,
        f"The direction is wrong: kind is ACL_MEMCPY_{name} ({kind}), but src is on {places[0]} "
        f"and dst is on {places[1]}.",
    )


def _fill_arguments(ptr: int, max_count: int, value: int, count: int) -> tuple[Region, int]:
    count = _count_within(count, "max_count", max_count)
    byte = integer("value", value, -(2**31), 2**32 - 1) & 0xFF
    return state.current.memory.region("ptr", ptr, count, write=True), byte


# ctypes releases the GIL during both of these.
def _copy(target: Region, source: Region) -> None:
    origin = source.open()  # First, since the target takes itself to be overwritten once open.
    ctypes.memmove(target.open(), origin, target.count)


def _fill(region: Region, byte: int) -> None:
    ctypes.memset(region.open(), byte, region.count)
