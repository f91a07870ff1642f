"""Gives requests to workers, and sees that each gets exactly one outcome."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from npu_bridge.inference.backlog import Backlog
from npu_bridge.inference.errors import DeadlineExceededError, PredictError, QueueFullError
from npu_bridge.inference.forms import Arrays
from npu_bridge.inference.request import AsyncRequest, BlockingRequest, InferenceRequest, Outcome
from npu_bridge.inference.statistics import Counters, Statistics
from npu_bridge.inference.worker import Worker


class Pool:
    """Workers with a thread each. A blocking caller runs a free worker on its own thread."""

    def __init__(
        self,
        workers: Sequence[Worker],
        backlog: Backlog,
        capacity: int,
        threads_when_alone: int | None,
    ) -> None:
        """Start the threads. A caller who has the pool to itself may use `threads_when_alone`."""
        self._workers = workers
        self._backlog = backlog
        self._capacity = capacity
        self._threads_when_alone = threads_when_alone
        self._is_bound = any(worker.cores for worker in workers)
        self._free = deque(workers)
        self._counters = Counters()
        self._is_closed = False
        self._last_caller: int | None = None
        #: The unsettled requests that have a deadline, and when the timer thread next checks them.
        self._timed: set[InferenceRequest] = set()
        self._next_deadline = math.inf

        self._lock = threading.Lock()
        self._work_or_end = threading.Condition(self._lock)
        self._deadline_or_end = threading.Condition(self._lock)
        self._threads = [
            threading.Thread(target=self._work, args=(w,), name=f"runner worker {i}", daemon=True)
            for i, w in enumerate(workers)
        ]
        self._threads.append(
            threading.Thread(target=self._expire_requests, name="runner timer", daemon=True)
        )
        for thread in self._threads:
            thread.start()
        self._own_threads = own = {thread.ident for thread in self._threads}
        #: They run the callbacks that no other thread may wait for. Threads start on demand.
        self._callback_threads = ThreadPoolExecutor(
            capacity + len(workers), "runner callback", lambda: own.add(threading.get_ident())
        )

    @property
    def is_own_thread(self) -> bool:
        """Whether this is a future's callback, which must not wait for the pool's threads."""
        return threading.get_ident() in self._own_threads

    def run(self, request: BlockingRequest) -> Arrays:
        caller = threading.get_ident()
        if caller in self._own_threads:
            self._answer_in_callback(request)
            return request.result()
        worker = None
        outcomes: Sequence[Outcome] = ()
        try:
            with self._lock:
                is_alone = self._last_caller in (caller, None) and self._is_idle()
                self._last_caller = caller
                if (is_alone or not self._backlog.max_wait) and self._may_run_inline(request):
                    worker = self._free.popleft()
                else:
                    if is_alone:
                        request.merge_key = None  # So it waits for no batch.
                    self._enqueue(request)
            if worker is not None:
                outcomes = worker.answer([request], self._threads_when_alone if is_alone else None)
        finally:  # Ctrl-C must not cost a worker.
            if worker is not None:
                self._finish(worker, [request], outcomes, request.arrived)
        return request.result()

    def submit(self, request: AsyncRequest) -> None:
        with self._lock:
            self._enqueue(request)
        weak = weakref.ref(request)  # A future that is kept must not keep the inputs.
        request.future.add_done_callback(lambda _: self._withdraw(weak()))

    def statistics(self) -> Statistics:
        with self._lock:
            return self._counters.summary(self._workers, len(self._backlog))

    def close(self) -> None:
        """Refuse new requests, and wait for those that were accepted and for the threads."""
        with self._lock:
            self._is_closed = True
            self._wake_all()
        for thread in self._threads:
            thread.join()
        self._callback_threads.shutdown()

    def _answer_in_callback(self, request: BlockingRequest) -> None:
        """Answer without the queue, whose only free thread may be this callback's."""

        def answer() -> None:
            self._finish(None, [request], self._workers[0].answer([request]), request.arrived)

        if request.timeout_ms is None:
            answer()
            return
        with self._lock:
            self._add_deadline(request)
        self._callback_threads.submit(answer)

    def _deliver(self, due: Sequence[tuple[InferenceRequest, Outcome]], *, may_wait: bool) -> None:
        """Deliver outcomes. A future's slow callback must not make another miss its deadline."""
        has_deadline = any(request.timeout_ms is not None for request, _ in due[1:])
        for request, outcome in due:
            if isinstance(request, AsyncRequest) and (has_deadline or not may_wait):
                with contextlib.suppress(RuntimeError):  # Python is ending, and starts no thread.
                    self._callback_threads.submit(request.deliver, outcome)
                    continue
            request.deliver(outcome)

    # The methods from here to `_work` are called under the lock.

    def _is_idle(self) -> bool:
        return len(self._free) == len(self._workers) and not self._backlog

    def _is_over(self) -> bool:
        return self._is_closed and self._is_idle()

    def _wake_all(self) -> None:
        self._work_or_end.notify_all()
        self._deadline_or_end.notify()

    def _may_run_inline(self, request: InferenceRequest) -> bool:
        """Whether the caller's thread may run it. That thread has no core binding or deadline."""
        if self._is_closed or self._is_bound or request.timeout_ms is not None:
            return False
        return bool(self._free) and not self._backlog and not self._backlog.expects_callers

    def _enqueue(self, request: InferenceRequest) -> None:
        if self._is_closed:
            raise PredictError("The runner has been freed.")
        waiting = len(self._backlog)
        if waiting >= self._capacity:
            self._counters.rejected += 1
            raise QueueFullError(
                f"{self._capacity} requests are waiting, which is max_queue_size. Try again later."
            )
        is_urgent = self._backlog.add(request)
        if request.timeout_ms is not None:
            self._add_deadline(request)
        if self._free and (is_urgent or not waiting):
            self._work_or_end.notify()

    def _add_deadline(self, request: InferenceRequest) -> None:
        self._timed.add(request)
        if request.deadline < self._next_deadline:
            self._deadline_or_end.notify()

    def _settle(self, request: InferenceRequest) -> bool:
        """Mark a request as decided. True only for the first caller, who delivers the outcome."""
        was_open, request.is_settled = not request.is_settled, True
        self._timed.discard(request)
        return was_open

    def _start(self, request: InferenceRequest) -> bool:
        if request.start():
            return True
        self._counters.cancelled += self._settle(request)
        return False

    def _await_batch(self) -> bool:
        """Wait until a batch can start. Returns False once there will be no more."""
        while not self._is_over():
            seconds = None
            if self._backlog and self._free:
                seconds = 0.0 if self._is_closed else self._backlog.seconds_to_wait()
                if not seconds:
                    return True
            self._work_or_end.wait(seconds and min(seconds, threading.TIMEOUT_MAX))
        return False

    def _work(self, own: Worker) -> None:
        if own.cores:
            os.sched_setaffinity(0, own.cores)
        while self._serve_next(own):
            pass

    def _serve_next(self, own: Worker) -> bool:
        with self._lock:
            if not self._await_batch():
                self._wake_all()
                return False
            worker = own if self._is_bound else self._free[0]
            self._free.remove(worker)
            batch = list(filter(self._start, self._backlog.take()))
            if self._backlog and self._free:
                self._work_or_end.notify()
        started = monotonic()
        self._finish(worker, batch, worker.answer(batch), started)
        return True

    def _finish(
        self,
        worker: Worker | None,
        batch: Sequence[InferenceRequest],
        outcomes: Sequence[Outcome],
        started: float,
    ) -> None:
        now, counters, due = monotonic(), self._counters, []
        with self._lock:
            for request, outcome in zip(batch, outcomes, strict=False):
                if self._settle(request):
                    due.append((request, outcome))
                    has_failed = isinstance(outcome, BaseException)
                    counters.failed += has_failed
                    counters.completed += not has_failed
                    counters.latencies.append(now - request.arrived)
                    counters.waits.append(started - request.arrived)
            if len(due) > 1:
                self._backlog.expect(sum(isinstance(r, BlockingRequest) for r, _ in due))
            if worker is not None:
                self._free.append(worker)
            if self._is_closed:
                self._wake_all()
            elif self._backlog and not self.is_own_thread:  # Else this thread comes back for it.
                self._work_or_end.notify()
        if due:
            self._deliver(due, may_wait=True)

    def _withdraw(self, request: AsyncRequest | None) -> None:
        """Remove a cancelled request from the queue."""
        if request is not None and request.future.cancelled():
            with self._lock:
                if self._backlog.discard(request):
                    self._start(request)

    def _expire_requests(self) -> None:
        while self._expire_next():
            pass

    def _expire_next(self) -> bool:
        with self._lock:
            now = monotonic()
            late = [request for request in self._timed if request.deadline <= now]
            if not late:
                if self._is_over():
                    self._wake_all()
                    return False
                self._next_deadline = min((r.deadline for r in self._timed), default=math.inf)
                self._deadline_or_end.wait(min(self._next_deadline - now, threading.TIMEOUT_MAX))
            late = [r for r in late if not self._backlog.discard(r) or self._start(r)]
            self._counters.expired += sum(map(self._settle, late))
        message = "The request was not answered within timeout_ms={:g}."
        errors = [(r, DeadlineExceededError(message.format(r.timeout_ms))) for r in late]
        self._deliver(errors, may_wait=False)
        return True
