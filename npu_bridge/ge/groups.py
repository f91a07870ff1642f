"""Two ways to gather things into groups. Neither recurses, since graphs are deep."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Groups(Generic[T]):
    """Disjoint sets. Each thing starts in one of its own."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def find(self, member: T) -> T:
        """The member that stands for the whole of its group."""
        parents = self._parents
        while member in parents:
            parent = parents[member]
            parents[member] = parents.get(parent, parent)
            member = parents[member]
        return member

    def join(self, first: T, second: T) -> None:
        first, second = self.find(first), self.find(second)
        if first != second:
            self._parents[second] = first


def strongly_connected(edges: Mapping[T, Iterable[T]]) -> Iterator[list[T]]:
    """The components, each after all that it leads to: Gabow's path-based algorithm."""
    done: set[T] = set()
    path: list[T] = []
    on_path: dict[T, int] = {}
    boundaries: list[int] = []

    def enter(vertex: T) -> tuple[T, Iterator[T]]:
        on_path[vertex] = len(path)
        boundaries.append(len(path))
        path.append(vertex)
        return vertex, iter(edges[vertex])

    for root in edges:
        stack = [] if root in done else [enter(root)]
        while stack:
            vertex, pending = stack[-1]
            for successor in pending:
                if successor in done:
                    continue
                if successor not in on_path:
                    stack.append(enter(successor))
                    break
                while boundaries[-1] > on_path[successor]:
                    boundaries.pop()
            else:
                stack.pop()
                if boundaries[-1] == on_path[vertex]:
                    start = boundaries.pop()
                    component, path[start:] = path[start:], []
                    done.update(component)
                    yield component
