"""Divides the time of a step among its phases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from npu_bridge.base import profile_files

#: A phase, a start and an end, in nanoseconds.
Span = tuple[str, int, int]


def between_points(
    spans: Iterable[Span], forward_start: int | None, backward_end: int | None
) -> Iterator[Span]:
    """Count what runs before the first point as data wait, and after the second as update."""
    for phase, start, end in spans:
        if phase != profile_files.COLLECTIVES:
            if forward_start is not None and start < forward_start:
                yield profile_files.DATA_WAIT, start, min(end, forward_start)
                start = min(end, forward_start)
            if backward_end is not None and end > backward_end:
                yield profile_files.UPDATE, max(start, backward_end), end
                end = max(start, backward_end)
        yield phase, start, end


def divide(spans: Iterable[Span]) -> dict[str, float]:
    """Give the time of each phase. Ops that run at once share the time equally."""
    edges = sorted(
        edge for phase, start, end in spans for edge in ((start, 1, phase), (end, -1, phase))
    )
    times = dict.fromkeys(profile_files.PHASES, 0.0)
    running: Counter[str] = Counter()
    previous = 0
    for moment, change, phase in edges:
        if moment > previous and (total := running.total()):
            for busy, count in running.items():
                times[busy] += (moment - previous) * count / total
        running[phase] += change
        previous = moment
    return times
