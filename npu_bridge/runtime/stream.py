"""Streams, which run work in order, and events, which mark a point in a stream.

A stream is a queue of tasks, and each starts once all earlier ones are finished or abandoned. The
next caller removes finished tasks from the queue. So all that a caller must do on its way out is
set a flag and release a lock, which Ctrl-C cannot prevent.

On Python 3.14, Ctrl-C can land just after ``with`` has taken a lock, and leave it taken. So nothing
here relies on a task's lock being free, and each method releases the stream's mutex by hand.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from npu_bridge import log
from npu_bridge.base.messages import show
from npu_bridge.runtime.errors import (
    EventTimeError,
    InvalidHandleError,
    StreamWorkError,
    WaitTimeoutError,
)

P = ParamSpec("P")
T = TypeVar("T")

_RECHECK_SECONDS = 0.1


class StreamDevice(Protocol):
    """What a stream knows of its `Device`."""

    id: int

    def _choose(self, stream: Stream | None) -> Stream | None: ...


class _Launch(futures.Future[T]):
    """The future of launched work. A failure that nobody reads is logged in the end."""

    _report: weakref.finalize[[str], _Launch[T]] | None = None

    def fail(self, error: BaseException, stream_name: str) -> None:
        message = f"Work on {stream_name} failed and nothing read the error: {show(error)}"
        self._report = weakref.finalize(self, log.warn, message)
        self.set_exception(error)

    def abandon(self) -> None:
        """End this future in a forked child, where no thread will."""
        super().__init__()  # Its lock may be held, and its callbacks are the parent's.
        self.set_exception(StreamWorkError("This work was launched before the process forked."))

    @property
    def failed_unread(self) -> bool:
        return self._report is not None and self._report.alive

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        if self._report is not None:
            self._report.detach()
        return error

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()


class _StreamTask:
    __slots__ = ("future", "is_over", "pending", "unclaimed_work")

    def __init__(self) -> None:
        self.is_over = False
        #: Released when the task is over, to wake those that wait.
        self.pending = threading.Lock()
        self.pending.acquire()
        self.future: _Launch[Any] | None = None
        self.unclaimed_work: Callable[[], Any] | None = None


def _releases_mutex_on_error(
    method: Callable[Concatenate[Stream, P], T],
) -> Callable[Concatenate[Stream, P], T]:
    @wraps(method)
    def guarded(stream: Stream, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(stream, *args, **kwargs)
        except BaseException:
            with suppress(RuntimeError):  # This thread does not have it.
                stream._mutex.release()
            raise

    return guarded


class Stream:
    """Runs its work in order, and beside the work of other streams. A `Context` makes it."""

    def __init__(self, device: StreamDevice, name: str) -> None:
        self.device = device
        self.name = f"{name} of NPU {device.id}"
        self._mutex = threading.RLock()
        self._tasks: deque[_StreamTask] = deque()
        self._running_thread: int | None = None
        self._has_worker = False
        self._first_failure: _Launch[Any] | None = None
        self._destroyed = False
        _all_streams.add(self)

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    @_releases_mutex_on_error
    def idle(self) -> bool:
        """Whether no work is running or queued at this moment."""
        with self._mutex:
            return all(task.is_over for task in self._tasks)

    @_releases_mutex_on_error
    def run(self, fn: Callable[..., T], *args: Any) -> T:
        """Wait for the work queued so far, then return ``fn(*args)``, called on this thread.

        Called from work that this stream is running, it is part of that work and does not wait.
        """
        thread = threading.get_ident()
        if self._running_thread == thread:
            return fn(*args)
        task = _StreamTask()
        try:
            with self._mutex:
                if self._destroyed:
                    raise self._destroyed_error()
                tasks = self._tasks
                if tasks and tasks[0].is_over:
                    tasks.popleft()
                tasks.append(task)
                is_first = tasks[0] is task
            if not is_first:
                self._wait_for(task)
            try:
                self._running_thread = thread
                return fn(*args)
            finally:
                self._running_thread = None
        finally:
            task.is_over = True
            task.pending.release()

    @_releases_mutex_on_error
    def launch(self, fn: Callable[..., T], *args: Any) -> futures.Future[T]:
        """Queue ``fn(*args)`` to run on another thread, and return at once.

        If it fails, later work still runs. The error is raised by the future; failing that, by
        the next `synchronize`; and failing that, it is logged.
        """
        future: _Launch[T] = _Launch()
        task = _StreamTask()
        task.future, task.unclaimed_work = future, partial(fn, *args)
        with self._mutex:
            if self._destroyed:
                raise self._destroyed_error()
            # The worker comes first, so that an interrupted launch queues nothing.
            if not self._has_worker:
                threading.Thread(target=self._work, name=self.name, daemon=True).start()
                self._has_worker = True
            self._tasks.append(task)
        return future

    def wait_event(self, event: Event) -> None:
        """Hold later work back until the latest record of `event`, if any, is reached."""
        if (mark := event._mark) is not None:
            self.launch(mark.result)

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait, at most `timeout` seconds, for the work queued so far.

        Raises `StreamWorkError` if launched work has failed and its future was not read.
        """
        if self._destroyed:
            raise self._destroyed_error()
        self._drain(timeout)
        self._raise_unread_failure()

    @_releases_mutex_on_error
    def _raise_unread_failure(self) -> None:
        with self._mutex:
            failure, self._first_failure = self._first_failure, None
        if failure is not None and failure.failed_unread:
            error = failure.exception()
            raise StreamWorkError(f"Work on {self.name} failed: {show(error)}") from error

    @_releases_mutex_on_error
    def _destroy(self) -> None:
        with self._mutex:
            self._destroyed = True
        if self._running_thread != threading.get_ident():
            self._drain()

    def _destroyed_error(self) -> InvalidHandleError:
        return InvalidHandleError(f"Cannot use {self.name}: it has been destroyed.")

    @_releases_mutex_on_error
    def _drain(self, timeout: float | None = None) -> None:
        if self._running_thread == threading.get_ident():
            raise InvalidHandleError(f"Work on {self.name} cannot wait for that same stream.")
        if timeout is not None:
            if not self.idle and not futures.wait([self.launch(lambda: None)], timeout).done:
                raise WaitTimeoutError(f"Work on {self.name} did not finish within {timeout} s.")
            return
        task = _StreamTask()
        try:
            with self._mutex:
                self._tasks.append(task)
            self._wait_for(task)
        finally:
            task.is_over = True
            task.pending.release()

    def _wait_for(self, task: _StreamTask) -> None:
        """Return when `task`, which is queued, is the first."""
        while (first := self._tasks[0]) is not task:
            while not first.is_over:
                if first.pending.acquire(timeout=_RECHECK_SECONDS):
                    first.pending.release()
            with self._mutex:
                if self._tasks[0] is first:
                    self._tasks.popleft()

    def _work(self) -> None:
        while self._run_next_launch():
            pass

    def _run_next_launch(self) -> bool:
        with self._mutex:
            for task in self._tasks:
                if task.unclaimed_work is not None and task.future is not None:
                    work, future, task.unclaimed_work = task.unclaimed_work, task.future, None
                    break
            else:
                self._has_worker = False
                return False
        self._wait_for(task)
        self._running_thread = threading.get_ident()
        try:
            if future.set_running_or_notify_cancel():
                self._complete(future, work)
        finally:
            self._running_thread = None
            task.future, task.is_over = None, True
            task.pending.release()
        return True

    def _complete(self, future: _Launch[T], work: Callable[[], T]) -> None:
        try:
            result = work()
        except BaseException as error:
            with self._mutex:
                if self._first_failure is None or not self._first_failure.failed_unread:
                    self._first_failure = future
            future.fail(error, self.name)
        else:
            future.set_result(result)

    def _forget_other_threads(self) -> None:
        """In a forked child, drop every task but the one that made the fork."""
        self._mutex = threading.RLock()
        self._has_worker = False
        self._first_failure = None
        dropped, self._tasks = self._tasks, deque()
        if self._running_thread == threading.get_ident():
            self._tasks.append(dropped.popleft())
        else:
            self._running_thread = None
        for task in dropped:
            if task.future is not None:
                task.future.abandon()


class Event:
    """A point in a stream, and the time at which the stream reached it."""

    def __init__(self) -> None:
        self._mark: futures.Future[float] | None = None

    def record(self, stream: Stream) -> Event:
        """Put this event behind the work queued on `stream` so far, and return it."""
        if stream.idle and not stream._destroyed:
            mark: futures.Future[float] = futures.Future()
            mark.set_result(time.perf_counter())
        else:
            mark = stream.launch(time.perf_counter)
        self._mark = mark
        return self

    def reset(self) -> None:
        """Forget the latest record. Streams that already wait for it still do."""
        self._mark = None

    def query(self) -> bool:
        """Whether the stream has reached the event. True if it was never recorded."""
        mark = self._mark
        return mark is None or mark.done()

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait, at most `timeout` seconds, until the stream reaches the event."""
        mark = self._mark
        if mark is not None and not futures.wait([mark], timeout).done:
            raise WaitTimeoutError(f"The event was not reached within {timeout} s.")

    def elapsed_ms(self, end: Event) -> float:
        """Return the host's milliseconds from this event to `end`; negative if `end` was first."""
        start_time = self._time("start")
        return (end._time("end") - start_time) * 1000

    def _time(self, role: str) -> float:
        mark = self._mark
        if mark is None:
            raise EventTimeError(f"The {role} event has not been recorded.")
        if not mark.done():
            raise EventTimeError(f"The {role} event has not been reached. Synchronize it first.")
        return mark.result()


_all_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


def _after_fork() -> None:
    for stream in _all_streams:
        stream._forget_other_threads()


os.register_at_fork(after_in_child=_after_fork)
