"""One call of ``predict``, and the way back to its caller."""

from __future__ import annotations

import math
import threading
from concurrent.futures import Future
from time import monotonic
from typing import Any

from npu_bridge.inference.forms import Arrays, Packer

Outcome = Arrays | BaseException


class InferenceRequest:
    __slots__ = ("arrays", "arrived", "deadline", "is_settled", "merge_key", "rows", "timeout_ms")

    def __init__(self, arrays: Arrays, timeout_ms: float | None) -> None:
        self.arrays = arrays
        self.timeout_ms = timeout_ms
        self.arrived = monotonic()
        self.deadline = math.inf if timeout_ms is None else self.arrived + timeout_ms / 1000
        #: Whether its outcome is decided. The pool's lock guards it.
        self.is_settled = False
        #: Requests with equal keys can be merged. One whose inputs differ in rows has none.
        self.merge_key: list[tuple[int, ...]] | None = None
        self.rows = rows = len(arrays[0]) if arrays and arrays[0].ndim else 0
        if rows and all(array.shape[:1] == (rows,) for array in arrays):
            self.merge_key = [array.shape[1:] for array in arrays]

    def start(self) -> bool:
        """Mark it as started, as it leaves the queue. False if the caller has cancelled it."""
        return True

    def deliver(self, outcome: Outcome) -> None:
        raise NotImplementedError


class BlockingRequest(InferenceRequest):
    """A request whose caller waits on a bare lock, which costs a tenth of a future."""

    __slots__ = ("_done", "_outcome")

    def __init__(self, arrays: Arrays, timeout_ms: float | None) -> None:
        super().__init__(arrays, timeout_ms)
        self._done = threading.Lock()
        self._done.acquire()

    def deliver(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._done.release()

    def result(self) -> Arrays:
        self._done.acquire()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome


class AsyncRequest(InferenceRequest):
    __slots__ = ("__weakref__", "_pack", "future")

    def __init__(self, arrays: Arrays, timeout_ms: float | None, pack: Packer) -> None:
        super().__init__([array.copy() for array in arrays], timeout_ms)  # The caller moves on.
        self.future: Future[Any] = Future()
        self._pack = pack

    def start(self) -> bool:
        return self.future.set_running_or_notify_cancel()

    def deliver(self, outcome: Outcome) -> None:
        if isinstance(outcome, BaseException):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(self._pack(outcome))
