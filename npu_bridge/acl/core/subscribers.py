"""The threads that subscribe to streams, and run their callbacks."""

from __future__ import annotations

import queue
import threading
import traceback
from collections.abc import Callable
from concurrent import futures

from npu_bridge import log
from npu_bridge.acl.core.handles import Resource


class Callback:
    def __init__(self, call: Callable[[], object]) -> None:
        self.call = call
        self.finished: futures.Future[None] = futures.Future()


class StartedThread(threading.Thread):
    """A thread of `start_thread`. It lives until `stop_thread`, so that its id is not reused."""

    def __init__(self, call: Callable[[], object]) -> None:
        super().__init__(name="acl.util thread", daemon=True)
        self._call = call
        self.must_stop = False
        self.has_returned = False
        self.may_end = threading.Event()

    def run(self) -> None:
        try:
            self._call()
        except SystemExit:
            pass
        except Exception:
            log.warn(f"A thread of start_thread failed.\n{traceback.format_exc().rstrip()}")
        self.has_returned = True
        self.may_end.wait()


class NativeThread:
    """A thread of a C program. Python cannot tell when such a thread starts or ends."""

    has_ended = False

    def is_alive(self) -> bool:
        return not self.has_ended


AnyThread = threading.Thread | NativeThread
_native_threads: dict[int, NativeThread] = {}


def add_native_thread(thread_id: int) -> None:
    _native_threads.setdefault(thread_id, NativeThread())


def end_native_thread(thread_id: int) -> None:
    if (thread := _native_threads.pop(thread_id, None)) is not None:
        thread.has_ended = True


def expect_thread(thread_id: int) -> None:
    """Take an id that Python has not started for that of a native thread that has yet to call."""
    thread = find_thread(thread_id)
    # Python's stand-in for an earlier native thread with this id outlives that thread.
    if thread_id and (thread is None or isinstance(thread, threading._DummyThread)):  # noqa: SLF001
        add_native_thread(thread_id)


def find_thread(thread_id: int) -> AnyThread | None:
    known = (thread for thread in threading.enumerate() if thread.ident == thread_id)
    return _native_threads.get(thread_id) or next(known, None)


def current_thread() -> AnyThread:
    return _native_threads.get(threading.get_ident()) or threading.current_thread()


class Subscriber:
    """A thread that runs callbacks."""

    def __init__(self, thread_id: int, thread: AnyThread | None) -> None:
        self.thread_id = thread_id
        self.thread = thread
        self.streams: set[Resource] = set()
        #: None only wakes the thread.
        self.inbox: queue.SimpleQueue[Callback | None] = queue.SimpleQueue()
        self.in_callback = False

    @property
    def is_alive(self) -> bool:
        if isinstance(self.thread, StartedThread) and self.thread.has_returned:
            return False
        return self.thread is not None and self.thread.is_alive()
