"""The requests that wait, and which of them make the next batch."""

from __future__ import annotations

from collections import deque
from time import monotonic

from npu_bridge.inference.request import InferenceRequest


class Backlog:
    """A queue in which later requests may move up to join the first. It has no lock."""

    def __init__(self, max_rows: int, max_wait: float) -> None:
        """Let the oldest request wait up to `max_wait` seconds for a batch of `max_rows`."""
        self._max_rows = max_rows
        self.max_wait = max_wait if max_rows > 1 else 0.0
        self._requests: deque[InferenceRequest] = deque()
        self._rows = 0

    def __len__(self) -> int:
        return len(self._requests)

    def add(self, request: InferenceRequest) -> bool:
        """Queue a request, and return whether that may shorten the wait for the next batch."""
        self._requests.append(request)
        self._rows += request.rows
        return not self.max_wait or self._rows >= self._max_rows or request.timeout_ms is not None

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
        if not self.max_wait or self._rows >= self._max_rows or first.merge_key is None:
            return 0.0
        # Waiting must not be what makes a request miss its deadline.
        halfway = min([request.arrived + request.deadline for request in self._requests]) / 2
        latest = min(first.arrived + self.max_wait, halfway)
        return max(latest - monotonic(), 0.0)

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
