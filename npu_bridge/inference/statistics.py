"""What a runner has done so far."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from npu_bridge.inference.worker import Worker
from npu_bridge.runtime import HOST_ID

_WINDOW = 10_000


@dataclass(frozen=True)
class WorkerStatistics:
    #: None on the CPU.
    device_id: int | None
    threads: int
    cores: tuple[int, ...]
    requests: int


@dataclass(frozen=True)
class Statistics:
    """A runner's counts since its load, and the times of its latest 10,000 requests, or 0."""

    completed: int
    failed: int
    #: Refused because the queue was full.
    rejected: int
    expired: int
    cancelled: int
    waiting: int
    #: Runs of the model, for one request or for several.
    batches: int
    requests_per_batch: float
    latency_p50_ms: float
    latency_p99_ms: float
    #: The part of the latency that was spent in the queue.
    wait_p50_ms: float
    wait_p99_ms: float
    workers: tuple[WorkerStatistics, ...]


@dataclass
class Counters:
    """The running counts behind `Statistics`. The pool's lock guards them."""

    completed: int = 0
    failed: int = 0
    rejected: int = 0
    expired: int = 0
    cancelled: int = 0
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=_WINDOW))
    waits: deque[float] = field(default_factory=lambda: deque(maxlen=_WINDOW))

    def summary(self, workers: Sequence[Worker], waiting: int) -> Statistics:
        batches = sum(worker.runs for worker in workers)
        latency, wait = (
            np.percentile(np.array(seconds or [0]) * 1000, [50, 99]).tolist()
            for seconds in (self.latencies, self.waits)
        )
        return Statistics(
            completed=self.completed,
            failed=self.failed,
            rejected=self.rejected,
            expired=self.expired,
            cancelled=self.cancelled,
            waiting=waiting,
            batches=batches,
            requests_per_batch=sum(worker.requests for worker in workers) / max(batches, 1),
            latency_p50_ms=latency[0],
            latency_p99_ms=latency[1],
            wait_p50_ms=wait[0],
            wait_p99_ms=wait[1],
            workers=tuple(map(_of_worker, workers)),
        )


def _of_worker(worker: Worker) -> WorkerStatistics:
    device_id = worker.stream.device.id
    return WorkerStatistics(
        None if device_id == HOST_ID else device_id, worker.threads, worker.cores, worker.requests
    )
