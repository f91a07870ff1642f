"""Lets Ctrl-C end a wait on another thread, while the main thread is inside a step."""

from __future__ import annotations

import contextlib
import functools
import os
import select
import signal
import threading
from collections.abc import Iterator, Sequence


@functools.cache
def _pipe() -> tuple[int, int]:
    return os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)


@contextlib.contextmanager
def passed_to_waits() -> Iterator[None]:
    """Inside this context, make Ctrl-C raise in `wait` on any thread.

    Python itself handles a signal only on the main thread, and only once the step has returned.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    previous = signal.set_wakeup_fd(_pipe()[1], warn_on_full_buffer=False)
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        _signals()


def wait(descriptors: Sequence[int], seconds: float) -> bool:
    """Wait up to `seconds` for one of `descriptors` to become readable, and say whether one did."""
    poller = select.poll()
    for descriptor in (*descriptors, _pipe()[0]):
        poller.register(descriptor, select.POLLIN)
    ready = {descriptor for descriptor, _ in poller.poll(seconds * 1000)}
    if _pipe()[0] in ready and signal.SIGINT in _signals():
        raise KeyboardInterrupt
    return not ready.isdisjoint(descriptors)


def _signals() -> bytes:
    try:
        return os.read(_pipe()[0], 4096)
    except BlockingIOError:
        return b""
