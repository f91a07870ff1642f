"""AscendCL's memory calls: a large copy against memmove, and allocation as buffers pile up."""

from __future__ import annotations

import ctypes
import gc
import random
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import acl
from benchmarks.harness import in_turn, report, timer

COPY_BYTES = 64 * 1024**2
FEW, MANY = 1_000, 100_000
TURNOVER = 20_000


def value_of(result: tuple[int, int]) -> int:
    check(result[1])
    return result[0]


def check(ret: int) -> None:
    if ret:
        raise RuntimeError(acl.get_recent_err_msg())


def copies() -> None:
    source, target, lent, plain = (np.ones(COPY_BYTES, np.uint8) for _ in range(4))
    device, other = (value_of(acl.rt.malloc(COPY_BYTES, 0)) for _ in range(2))
    host = value_of(acl.rt.malloc_host(COPY_BYTES))
    for ptr in (device, other, host):
        check(acl.rt.memset(ptr, COPY_BYTES, 1, COPY_BYTES))
    ways = {
        "malloc_host to device": (device, host, 1),
        "device to malloc_host": (host, device, 2),
        "device to device": (other, device, 3),
        "numpy_to_ptr to device": (device, acl.util.numpy_to_ptr(lent), 1),
        "device to array.ctypes.data": (plain.ctypes.data, device, 2),
    }

    def copy(dst: int, src: int, kind: int) -> None:
        check(acl.rt.memcpy(dst, COPY_BYTES, src, COPY_BYTES, kind))

    memmove = partial(ctypes.memmove, target.ctypes.data, source.ctypes.data, COPY_BYTES)
    for name, arguments in ways.items():
        times = in_turn({"acl": timer(partial(copy, *arguments)), "memmove": timer(memmove)})
        report(f"64 MiB, {name} / memmove", times["acl"], times["memmove"], at_most=1.2)
    for ptr in (device, other):
        check(acl.rt.free(ptr))
    check(acl.rt.free_host(host))


def turnover(
    allocate: Callable[[], tuple[int, int]], free: Callable[[int], int], live: int
) -> float:
    """The seconds to free a buffer picked at random and allocate another, among `live` of them."""
    buffers = [value_of(allocate()) for _ in range(live)]
    picks = random.Random(0).choices(range(live), k=TURNOVER)
    gc.collect()  # Else the collection that the set-up has made due falls in some rounds.
    started = time.perf_counter()
    for pick in picks:
        check(free(buffers[pick]))
        buffers[pick] = value_of(allocate())
    seconds = time.perf_counter() - started
    for ptr in buffers:
        check(free(ptr))
    return seconds / TURNOVER


def allocations() -> None:
    allocators = {
        "malloc": (partial(acl.rt.malloc, 256, 0), acl.rt.free),
        "malloc_host": (partial(acl.rt.malloc_host, 256), acl.rt.free_host),
    }
    for name, calls in allocators.items():
        times = in_turn({str(live): partial(turnover, *calls, live) for live in (FEW, MANY)})
        report(f"{name} and free, {MANY:,} live / {FEW:,}", times[str(MANY)], times[str(FEW)])


if __name__ == "__main__":
    check(acl.init())
    check(acl.rt.set_device(0))
    copies()
    allocations()
    check(acl.finalize())
