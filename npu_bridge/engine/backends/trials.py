"""Finds the fastest backend for one signature, by timing its real steps as they come.

No step is taken for the sake of the choice, so it uses up no batch and no random number.
"""

from __future__ import annotations

import contextlib
import statistics
import threading
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge import log, runtime
from npu_bridge.engine.backends.kernels import with_own_kernels
from npu_bridge.engine.backends.names import CALLER, KERNELS, THREADS, XLA, on_caller
from npu_bridge.engine.backends.partition import NotCompilableError, Partition
from npu_bridge.engine.backends.xla import CompiledStep
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.signature import Signature, Step

T = TypeVar("T")


class _Taken(NamedTuple):
    seconds: float
    values: list[Any]


#: Yields the step to take next, and is sent how that went.
_Trial = Generator[Step, _Taken, T]

#: Below this many seconds a step, handing ops to other threads can cost more than it gains.
_SMALL_STEP = 0.02
#: The share of a step that another backend is expected to save.
_EXPECTED_GAIN = 0.3
#: A rival must take less than this share of the time, so that noise decides nothing.
_CLEAR_WIN = 0.97
# Compiling costs about this, measured against planning so that it scales with graph and machine.
_LEAST_COST, _COMPILE_PLANNINGS = 0.3, 6
_TRIAL_STEPS, _TRIAL_SECONDS = 3, 0.02
_CONTEST_ROUNDS = 5
_OBSERVED_STEPS = 3
_MAX_RECOMPILES = 3


@dataclass
class Outlook:
    #: How many more steps the job will take, if it has said.
    steps_left: int | None = None


class TunedStep:
    """A step that changes its backend between calls. Thread-safe."""

    def __init__(
        self,
        mirror: Mirror,
        signature: Signature,
        planning: AbstractContextManager[Any],
        outlook: Outlook,
        forced: str | None,
    ) -> None:
        self._mirror = mirror
        self._signature = signature
        self._planning = planning
        self._outlook = outlook
        self._steps_taken = 0
        self._gives_inf = False

        started = perf_counter()
        self.backend = CALLER if forced == CALLER else THREADS
        self._best = self._compile(signature, self.backend)
        self._planning_seconds = perf_counter() - started
        self._trials: _Trial[None] | None = self._obey(forced) if forced else self._choose()
        self._asked: Any = None
        self._last: Any = None
        self._turn = threading.Lock()

    def __call__(self, feeds: Sequence[Any], metadata: Any) -> list[Any]:
        if self._trials is None or not self._turn.acquire(blocking=False):
            return self._best(feeds, metadata)
        try:
            step = self._next_step()
            started = perf_counter()
            values = step(feeds, metadata)
            self._last = _Taken(perf_counter() - started, values)
            self._steps_taken += 1
            return values[: len(self._signature.fetches)]
        finally:
            self._turn.release()

    def _next_step(self) -> Step:
        """After a step that raised, such as at the end of the input, the same is asked again."""
        trials = self._trials
        if trials is None:
            return self._best
        if self._last is not None or self._asked is None:
            last, self._last = self._last, None
            self._trials = None  # And so it stays if planning is interrupted.
            try:
                self._asked = trials.send(last)
                self._trials = trials
            except StopIteration:
                self._asked = self._best
        return self._asked

    def _compile(self, signature: Signature, backend: str) -> Step:
        with self._planning:
            return self._mirror.compile(
                on_caller(signature) if backend == CALLER else signature
            ).call

    def _settle(self, backend: str, step: Step, reason: str) -> None:
        self.backend, self._best = backend, step
        name = (*self._signature.targets, *self._signature.fetches)[0]
        log.info(f"The step of {name} runs on the backend {backend!r}: {reason}.")

    def _obey(self, backend: str) -> _Trial[None]:
        step = self._best
        try:
            if backend == KERNELS:
                step = self._with_kernels(self._partition(), THREADS)
            elif backend == XLA:
                step = yield from self._compiled(self._partition(), CALLER)
        except NotCompilableError as obstacle:
            log.warn_once(f"NPU_BRIDGE_BACKEND={backend} is not followed for a step: {obstacle}.")
        else:
            self._settle(backend, step, "NPU_BRIDGE_BACKEND or deterministic says so")

    def _choose(self) -> _Trial[None]:
        seconds = yield from _timed(self._best)
        self._settle(THREADS, self._best, f"{_show(seconds)} a step, and nothing else tried yet")
        around = CALLER if seconds < _SMALL_STEP else THREADS
        if around == CALLER:
            yield from self._wait_to_earn(self._planning_seconds, seconds)
            seconds = yield from self._contest(CALLER, self._compile(self._signature, CALLER))
        try:
            # From here on the last bits differ from stock TensorFlow's, so a brief job stays out.
            yield from self._wait_to_earn(_LEAST_COST + 2 * self._planning_seconds, seconds)
            parts = self._partition()
            with contextlib.suppress(NotCompilableError):
                seconds = yield from self._contest(KERNELS, self._with_kernels(parts, around))
            if parts.has_convolution:
                raise NotCompilableError("XLA's convolutions are slower than TensorFlow's")
            cost = _LEAST_COST + _COMPILE_PLANNINGS * self._planning_seconds
            yield from self._wait_to_earn(cost, seconds)
            yield from self._contest(XLA, (yield from self._compiled(parts, around)))
        except NotCompilableError as obstacle:
            self._settle(self.backend, self._best, f"no more is tried, since {obstacle}")

    def _wait_to_earn(self, cost: float, seconds: float) -> _Trial[None]:
        """Go on until the rest of the job is likely to repay `cost`.

        A job that has not said how long it is, is taken to be half over.
        """
        while (self._outlook.steps_left or self._steps_taken) * seconds * _EXPECTED_GAIN < cost:
            seconds = yield from _timed(self._best)

    def _contest(self, backend: str, rival: Step) -> _Trial[float]:
        """Time both in turn, so that a passing disturbance favours neither."""
        ours: list[float] = []
        theirs: list[float] = []
        while len(ours) < _CONTEST_ROUNDS:
            theirs.append((yield from _timed(rival)))
            ours.append((yield from _timed(self._best)))
            if min(theirs) > 2 * max(ours):
                break
        times = {self.backend: statistics.median(ours), backend: statistics.median(theirs)}
        reason = ", against ".join(f"{_show(t)} a step on {name!r}" for name, t in times.items())
        if statistics.median(b / a for a, b in zip(ours, theirs, strict=True)) < _CLEAR_WIN:
            self._settle(backend, rival, reason)
        else:
            self._settle(self.backend, self._best, reason)
        return times[self.backend]

    def _partition(self) -> Partition:
        with self._planning:
            return Partition(self._mirror, self._signature)

    def _with_kernels(self, parts: Partition, around: str) -> Step:
        with self._planning:
            return self._compile(with_own_kernels(self._mirror, self._signature, parts), around)

    def _compiled(self, parts: Partition, around: str) -> _Trial[Step]:
        """Compile on the values of a real step, so that a failure costs no batch."""
        with self._planning:
            self._gives_inf = runtime.overflow_gives_inf()
            step = CompiledStep(self._mirror, self._signature, parts)
        fetches = self._signature.fetches
        observer = self._compile(
            self._signature._replace(fetches=fetches + step.arguments), self.backend
        )
        shapes = set()
        for _ in range(_OBSERVED_STEPS):
            arguments = (yield observer).values[len(fetches) :]
            shapes.add(tuple(map(np.shape, arguments)))
        if len(shapes) == _OBSERVED_STEPS:
            raise NotCompilableError("its shapes change from step to step")
        try:
            started = perf_counter()
            with self._planning:
                step.warm_up(arguments)
            compile_seconds = perf_counter() - started
            return self._guarded(self._compile(step.signature, around), compile_seconds)
        except tf.errors.OpError as error:
            raise NotCompilableError(error.message.partition("\n")[0][:300]) from None

    def _guarded(self, compiled: Step, compile_seconds: float) -> Step:
        """XLA compiles again for each new shape. Give up if that keeps happening."""
        plain, backend = self._best, self.backend
        quickest, recompiles, earned = compile_seconds, 0, 0.0

        def step(feeds: Sequence[Any], metadata: Any) -> list[Any]:
            nonlocal quickest, recompiles, earned
            if runtime.overflow_gives_inf() != self._gives_inf:
                self._settle(backend, plain, "the overflow mode has changed")
                return plain(feeds, metadata)
            started = perf_counter()
            values = compiled(feeds, metadata)
            seconds = perf_counter() - started
            if seconds < quickest:
                quickest = seconds
            elif seconds > 2 * quickest + compile_seconds / 3:
                recompiles, earned = recompiles + 1, earned - seconds
                if recompiles >= _MAX_RECOMPILES and earned < 0:
                    self._settle(backend, plain, "XLA kept compiling for new shapes")
            earned += quickest * _EXPECTED_GAIN
            return values

        return step


def _timed(step: Step) -> _Trial[float]:
    """The median time of a few steps."""
    times: list[float] = []
    spent = 0.0
    while len(times) < _TRIAL_STEPS or spent < _TRIAL_SECONDS:
        times.append((yield step).seconds)
        spent += times[-1]
    return statistics.median(times)


def _show(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms"
