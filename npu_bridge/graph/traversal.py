"""Searches over any directed graph. It does not import TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    """Return `starts`, their neighbours, and so on."""
    return set(post_order(starts, neighbours))


def post_order(roots: Iterable[T], sources: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Yield each node that `roots` lead to once, after its sources: a depth-first search."""
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(sources(node)))
                break
        else:
            pending.pop()
            if path:
                yield path.pop()
