"""Compiles one step, with whatever the engine itself wants to see of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.signature import Signature
from npu_bridge.engine.skips import VERDICT_TAG, SkipCounter
from npu_bridge.options import Options

#: Takes the values fed and a buffer for ``RunMetadata``, and gives the values fetched.
Step = Callable[[Sequence[Any], Any], list[Any]]


class StepCompiler:
    def __init__(self, mirror: Mirror, options: Options, device_id: int) -> None:
        self._mirror = mirror
        self._skips: dict[str, SkipCounter] = defaultdict(SkipCounter)

    def compile(self, signature: Signature) -> Step:
        nodes = self._mirror.nodes
        verdicts = [n for n in self._mirror.needed_by(signature) if VERDICT_TAG in nodes[n].attr]
        return self._watched(signature, {f"{name}:0": self._skips[name] for name in verdicts})

    def close(self) -> None:
        """Write out what has been observed."""

    def _watched(self, signature: Signature, watchers: dict[str, Callable[[Any], None]]) -> Step:
        """A step that also hands the value of each tensor in `watchers` to its callback."""
        step = self._mirror.compile(
            signature._replace(fetches=(*signature.fetches, *watchers))
        ).call
        if not watchers:
            return step
        count = len(signature.fetches)

        def watched_step(feeds: Sequence[Any], metadata: Any) -> list[Any]:
            values = step(feeds, metadata)
            for watcher, value in zip(watchers.values(), values[count:], strict=True):
                watcher(value)
            return values[:count]

        return watched_step
