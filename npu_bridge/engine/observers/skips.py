"""Warns when loss scaling skips step after step, which otherwise looks like training."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.compat.tf1.internals import set_tag
from npu_bridge.engine.observers.observer import also_fetching
from npu_bridge.engine.planning.signature import Compile, Step
from npu_bridge.engine.planning.work import Work

VERDICT_TAG = "_npu_step_verdict"
#: The usual start at 2^32, halved every second skip, is down to 2^7 by then.
_FIRST_WARNING = 50


def watch_for_skips(verdict: tf.Tensor) -> None:
    """Mark the bool that is False when a step is skipped."""
    if not tf.executing_eagerly() and verdict.graph.is_fetchable(verdict):
        set_tag(verdict.op, VERDICT_TAG, "yes")


class SkipWatcher:
    def __init__(self) -> None:
        self._counters: dict[str, _SkipCounter] = defaultdict(_SkipCounter)

    def watch(self, work: Work, compile: Compile) -> Step:
        verdicts = [f"{name}:0" for name in work.nodes if VERDICT_TAG in work.nodes[name].attr]
        verdicts = [name for name in verdicts if name not in work.signature.supplied]
        if not verdicts:
            return compile(work.signature)

        def count(feeds: Sequence[Any], values: list[Any]) -> None:
            for name, is_good in zip(verdicts, values, strict=True):
                self._counters[name](is_good)

        return also_fetching(work.signature, compile, verdicts, count)

    def close(self) -> None:
        """It holds nothing."""


class _SkipCounter:
    def __init__(self) -> None:
        self._in_a_row = 0
        self._next_warning = _FIRST_WARNING

    def __call__(self, is_good: bool) -> None:
        self._in_a_row = 0 if is_good else self._in_a_row + 1
        if self._in_a_row >= self._next_warning:
            self._next_warning *= 10
            log.warn(
                f"Loss scaling has skipped {self._in_a_row} steps in a row, so nothing is being "
                "learned. Either the scale is still far too high, or the model overflows or gives "
                "NaN at any scale."
            )
