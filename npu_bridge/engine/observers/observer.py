"""The one interface through which steps are watched."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from npu_bridge.engine.loop import Loops
from npu_bridge.engine.passes.precision import Rounder
from npu_bridge.engine.pipeline import ObserverPass
from npu_bridge.engine.planning.signature import Compile, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph


class Observer(Protocol):
    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        """Give the step for `subgraph`. `compile` makes a step of any signature, at any time."""

    def close(self) -> None: ...


class StepHook(Observer, Protocol):
    """An observer that also changes how its session computes and loops, as that of ``check``."""

    #: The mode that it has put in the options, if the script named none.
    assumed_mode: str | None
    rounder: Rounder | None
    probes: Mapping[str, ObserverPass]

    def running(self, loops: Loops) -> AbstractContextManager[None]:
        """Give the context of one run, which is entered on the caller's thread."""


def also_fetching(
    signature: Signature,
    compile: Compile,
    tensors: Sequence[str],
    receive: Callable[[Sequence[Any], list[Any]], None],
) -> Step:
    """A step that then hands `receive` what it was fed, and the values of `tensors`."""
    step, count = compile(signature.plus(fetches=tensors)), len(signature.fetches)

    def watched_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
        values = step(feeds, request)
        receive(feeds, values[count:])
        return values[:count]

    return watched_step
