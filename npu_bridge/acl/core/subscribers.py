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


class Subscriber:
    """A thread that runs callbacks."""

    def __init__(self, thread_id: int, thread: threading.Thread | None) -> None:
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
