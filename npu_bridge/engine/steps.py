"""Compiles one step, with whatever the engine itself wants to see of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from npu_bridge.engine.backends import Chooser
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.signature import Signature, Step
from npu_bridge.engine.skips import VERDICT_TAG, SkipCounter
from npu_bridge.engine.widening import widened_ops
from npu_bridge.options import Options

if TYPE_CHECKING:
    from npu_bridge.engine.observer import Observer

Watchers = dict[str, Callable[[Any], None]]


class StepCompiler:
    def __init__(self, mirror: Mirror, options: Options, device_id: int, chooser: Chooser) -> None:
        self.chooser = chooser
        self._mirror = mirror
        self._skips: dict[str, SkipCounter] = defaultdict(SkipCounter)
        self._observer: Observer | None = None
        if options.is_observed:
            from npu_bridge.engine import observer  # Most sessions never need it.

            self._observer = observer.Observer(mirror, options, device_id)

    def compile(self, signature: Signature) -> Step:
        needed = self._mirror.needed_by(signature)
        verdicts = [name for name in needed if VERDICT_TAG in self._mirror.nodes[name].attr]
        watchers: Watchers = {f"{name}:0": self._skips[name] for name in verdicts}
        if self._observer is None:
            return self._watched(signature, watchers)
        needed |= widened_ops(needed)
        return self._observer.compile(signature, needed, lambda s: self._watched(s, watchers))

    def close(self) -> None:
        """Write out what has been observed."""
        if self._observer is not None:
            self._observer.close()

    def _watched(self, signature: Signature, watchers: Watchers) -> Step:
        """A step that also hands the value of each tensor in `watchers` to its callback."""
        whole = signature._replace(fetches=(*signature.fetches, *watchers))
        step = self._mirror.compile(whole).call if self._observer else self.chooser.compile(whole)
        if self._mirror.collectives.count:
            step = self._mirror.collectives.guarded(step)
        if not watchers:
            return step
        count = len(signature.fetches)

        def watched_step(feeds: Sequence[Any], metadata: Any) -> list[Any]:
            values = step(feeds, metadata)
            for watcher, value in zip(watchers.values(), values[count:], strict=True):
                watcher(value)
            return values[:count]

        return watched_step
