"""The errors that collectives raise."""

from __future__ import annotations

from collections.abc import Iterable

NEEDS_EXTRA = (
    "More than one rank needs Gloo, from the extra 'distributed'. "
    "Run: pip install 'npu_bridge[distributed]'"
)


class CollectiveError(RuntimeError):
    """The ranks disagree, or one is missing.

    It is not an ``UnavailableError`` or ``AbortedError``, which ``MonitoredSession`` would retry.
    """


class PeerLeft(CollectiveError):
    """Another rank has ended its training normally, and the collective has no result."""


def name_ranks(ranks: Iterable[int]) -> str:
    numbers = [str(rank) for rank in sorted(ranks)]
    return f"rank{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}"
