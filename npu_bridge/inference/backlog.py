"""The requests that wait, and which of them make the next batch."""

from __future__ import annotations

from collections import deque
from time import monotonic

from npu_bridge.inference.request import InferenceRequest

#: About how long an answered caller needs to wake and send again. The GIL makes them take turns.
_SECONDS_TO_RETURN = 50e-6


class Backlog:
    """A queue in which later requests may move up to join the first. It has no lock."""

    def __init__(self, max_rows: int, max_wait: float) -> None:
        """Let the oldest request wait up to `max_wait` seconds for a batch of `max_rows`."""
        self._max_rows = max_rows
        self.max_wait = max_wait if max_rows > 1 else 0.0
        self._requests: deque[InferenceRequest] = deque()
        self._rows = 0
        #: How many answered callers may soon send again, and until when they are awaited.
        self._expected = 0
        self._expected_until = 0.0

    def __len__(self) -> int:
        return len(self._requests)

    @property
    def expects_callers(self) -> bool:
        return self._expected > 0 and monotonic() < self._expected_until

    def expect(self, callers: int) -> None:
        """Give the callers of a merged batch a moment to join the next.

        Else the first to return would take a worker for one row, which costs as much as several.
        """
        self._expected = callers + self._expected * self.expects_callers
        self._expected_until = monotonic() + self._expected * _SECONDS_TO_RETURN

    def add(self, request: InferenceRequest) -> bool:
        """Queue a request, and return whether that may shorten the wait for the next batch."""
        self._requests.append(request)
        self._rows += request.rows
        self._expected -= self._expected > 0
        return not self._may_fill() or request.timeout_ms is not None

    def discard(self, request: InferenceRequest) -> bool:
        """Remove a request, and return whether it was waiting."""
        try:
            self._requests.remove(request)
        except ValueError:
            return False
        self._rows -= request.rows
        return True

    def seconds_to_wait(self) -> float:
        """Return how much longer the first request may wait for its batch to fill."""
        first = self._requests[0]
        if not self._may_fill() or first.merge_key is None:
            return 0.0
        # Waiting must not be what makes a request miss its deadline.
        halfway = min([request.arrived + request.deadline for request in self._requests]) / 2
        latest = first.arrived + self.max_wait if self.max_wait else self._expected_until
        return max(min(latest, halfway) - monotonic(), 0.0)

    def take(self) -> list[InferenceRequest]:
        requests = self._requests
        first = requests.popleft()
        batch, rows, passed_over = [first], first.rows, []
        while requests and first.merge_key is not None and rows < self._max_rows:
            request = requests.popleft()
            if request.merge_key == first.merge_key and rows + request.rows <= self._max_rows:
                batch.append(request)
                rows += request.rows
            else:
                passed_over.append(request)
        requests.extendleft(reversed(passed_over))
        self._rows -= rows
        return batch

    def _may_fill(self) -> bool:
        return self._rows < self._max_rows and (self.max_wait > 0 or self.expects_callers)
