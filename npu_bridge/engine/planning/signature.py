"""The terms in which a run is asked for: its signature, its options and its step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol


class Signature(NamedTuple):
    """Names of the tensors fed, the tensors fetched and the ops run. The key of a plan."""

    feeds: tuple[str, ...] = ()
    fetches: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    #: Pairs of tensors, of which the first is used in place of the second. Only in a callable.
    connections: tuple[tuple[str, str], ...] = ()
    #: The rest of a serialized ``CallableOptions``, or None for the contract of ``Session.run``.
    callable_options: bytes | None = None
    #: Whether it runs many times with nothing fed and the same options, as a loop's step may.
    is_repeated: bool = False

    @property
    def roots(self) -> list[str]:
        """What the run must compute, written as a node's inputs are."""
        sources = (source for source, _ in self.connections)
        return [*self.fetches, *sources, *(f"^{target}" for target in self.targets)]

    @property
    def supplied(self) -> frozenset[str]:
        """The tensors that the run need not compute."""
        return frozenset([*self.feeds, *(sink for _, sink in self.connections)])

    def plus(
        self, *, feeds: Sequence[str] = (), fetches: Sequence[str] = (), targets: Sequence[str] = ()
    ) -> Signature:
        return self._replace(
            feeds=(*self.feeds, *feeds),
            fetches=(*self.fetches, *fetches),
            targets=(*self.targets, *targets),
        )


class RunRequest(NamedTuple):
    """What may differ between the runs of one plan, besides the values fed."""

    #: A serialized ``RunOptions``.
    options: bytes = b""
    #: A C buffer for the ``RunMetadata``, or None.
    metadata: Any = None
    #: A ``RunMetadata`` in which an observer wants the times of the step's ops, or None.
    trace: Any = None
    #: All arguments of a traced function, which include the values fed.
    arguments: Sequence[Any] = ()


PLAIN = RunRequest()

#: Takes the values fed, and gives the values fetched.
Step = Callable[[Sequence[Any], RunRequest], list[Any]]
Compile = Callable[[Signature], Step]


class Backend(Protocol):
    """Runs the nodes of one `DeviceGraph`."""

    def compile(self, signature: Signature) -> Step:
        """Make a step that runs just what `signature` names. The caller holds the graph's lock."""

    def close(self) -> None: ...
