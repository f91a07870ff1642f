"""Counts the steps of each loop of a script, and says when one has run far enough.

A loop is identified by the script's lines on the stack. A loop that Estimator or Keras runs can be
cut short. To end a loop that the script has written itself, the process must be stopped.
"""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import EVALUATION, PREDICTION, TRAINING
from npu_bridge.graph.source_lines import SourceLine

#: Inference whose results the script may need in full gets this many times the steps.
_INFERENCE_STEP_FACTOR = 20
#: These end a script that keeps calling train(), to reach a step that it now never will.
_MOST_SKIPS, _MOST_REPEATS = 1000, 20


class ScriptLoop(NamedTuple):
    stack: tuple[SourceLine, ...]
    #: Set only for a loop that Estimator or Keras runs.
    phase: str | None = None
    model: Hashable = None


class StepBudget:
    """Gives each loop `steps` steps. `end` stops the process, and does not return."""

    def __init__(
        self, steps: int, end: Callable[[ScriptLoop], None], on_shortened: Callable[[], None]
    ) -> None:
        self.steps, self._end, self._on_shortened = steps, end, on_shortened
        #: Whether the script trains, or has a graph that could.
        self.can_train = False
        self.shortened_phases: set[str] = set()
        self._taken: Counter[tuple[ScriptLoop, bool]] = Counter()
        self._skips = self._sessions_since_a_skip = 0
        self._thread = threading.local()

    def current(self) -> ScriptLoop:
        return getattr(self._thread, "loop", None) or ScriptLoop(tuple(locations.callers()))

    @contextlib.contextmanager
    def inside(self, loop: ScriptLoop) -> Iterator[None]:
        outer, self._thread.loop = getattr(self._thread, "loop", None), loop
        try:
            yield
        finally:
            self._thread.loop = outer

    def training_steps_left(self, loop: ScriptLoop) -> int:
        return self.steps - self._taken[loop, True]

    def is_done(self, loop: ScriptLoop) -> bool:
        if loop.phase == TRAINING:
            return self.training_steps_left(loop) <= 0
        return self.training_steps_left(loop) <= 0 or self._taken[loop, False] >= self._limit(loop)

    def before_step(self, loop: ScriptLoop, is_training: bool, asks_to_stop: bool) -> None:
        """End a script's own loop that is over its limit, or over twice that if `asks_to_stop`."""
        limit = self.steps if is_training else self._limit(loop)
        # One that calls should_stop() may finish its round, such as a GAN's second step.
        if loop.phase is None and self._taken[loop, is_training] >= limit * (1 + asks_to_stop):
            self._end(loop)

    def after_step(self, loop: ScriptLoop, is_training: bool) -> None:
        self._taken[loop, is_training] += 1
        if is_training and not self.training_steps_left(loop):
            self.record_shortened(TRAINING)

    def before_call(self, loop: ScriptLoop) -> None:
        """End a script that starts an Estimator or Keras loop for which no steps are left."""
        has_too_many_loops = sum(is_training for _, is_training in self._taken) > _MOST_REPEATS
        if self.is_done(loop) or (loop.phase == TRAINING and has_too_many_loops):
            self._end(loop)

    def record_shortened(self, phase: str) -> None:
        self.shortened_phases.add(phase)
        self._on_shortened()

    def count_skip(self, loop: ScriptLoop) -> None:
        self._skips += 1
        if self._skips > _MOST_SKIPS:
            self._end(loop)

    def count_session(self) -> None:
        self._sessions_since_a_skip += bool(self._skips)
        if self._sessions_since_a_skip > _MOST_REPEATS:
            self._end(self.current())

    def _limit(self, loop: ScriptLoop) -> int:
        needs_more = loop.phase == PREDICTION or (self.can_train and loop.phase != EVALUATION)
        return self.steps * (_INFERENCE_STEP_FACTOR if needs_more else 1)
