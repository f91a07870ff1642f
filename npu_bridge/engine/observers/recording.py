"""Numbers the steps of a session, and runs each with the tracing and the taps that are due."""

from __future__ import annotations

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.engine.observers.dump import Dumper
from npu_bridge.engine.observers.profiling import Profiler
from npu_bridge.engine.passes import positions
from npu_bridge.engine.planning.signature import Compile, RunRequest, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.options import Options, profiling


class Recorder:
    def __init__(self, options: Options, device_id: int) -> None:
        self._profiler: Profiler | None = None
        if options.profiling_mode:
            self._profiler = Profiler(profiling.to_settings(options.profiling_options), device_id)
        kinds = ((options.enable_dump, False), (options.enable_dump_debug, True))
        self._dumpers = [
            Dumper(options, device_id, only_overflows=only_overflows)
            for is_on, only_overflows in kinds
            if is_on
        ]
        #: The passes that tap the insides of functions, where no overlay can reach.
        self.taps = {f"{dumper.kind} taps": dumper.tap_inside for dumper in self._dumpers}
        self._next_step = 0
        self._numbering = threading.Lock()

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        if not subgraph.is_step:
            return compile(subgraph.signature)
        tapped = [
            taps
            for dumper in self._dumpers
            if (taps := dumper.tap(subgraph, compile, self._next_step))
        ]

        @functools.cache
        def form(targets: tuple[str, ...] | None) -> Step:
            if targets is None:
                return compile(subgraph.signature)
            return compile(subgraph.signature.plus(feeds=[f"{positions.START}:0"], targets=targets))

        def recorded_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            with self._numbered() as number, ExitStack() as stack:
                due = [taps for taps in tapped if taps.is_due(number)]
                for taps in due:
                    stack.enter_context(taps.dumping(number, feeds))
                step = form(tuple(name for taps in due for name in taps.targets) if due else None)
                feeds = (*feeds, np.array([number], np.int64)) if due else feeds
                with _profiling(self._profiler, subgraph, number, request) as traced:
                    return step(feeds, traced)

        return recorded_step

    def close(self) -> None:
        if self._profiler is not None:
            self._profiler.close()

    @contextmanager
    def _numbered(self) -> Iterator[int]:
        with self._numbering:
            number = self._next_step
            self._next_step += 1
        try:
            yield number
        except tf.errors.OutOfRangeError:  # Meeting the end of the input is no step.
            with self._numbering:
                if self._next_step == number + 1:
                    self._next_step = number
            raise


class SwitchedProfile:
    """Profiles a session whenever `request` gives something, which it may at any time."""

    def __init__(
        self, request: Callable[[], profiling.ProfilingSettings | None], device_id: int
    ) -> None:
        self._request, self._device_id = request, device_id
        self._profiler: Profiler | None = None
        self._numbers = itertools.count()

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        step = compile(subgraph.signature)

        def profiled_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            if (wanted := self._request()) is None:
                return step(feeds, request)
            self._profiler = self._profiler or Profiler(wanted, self._device_id)
            with _profiling(self._profiler, subgraph, next(self._numbers), request) as traced:
                return step(feeds, traced)

        return profiled_step if subgraph.is_step else step

    def close(self) -> None:
        """Write what there is. A later step starts another profile."""
        profiler, self._profiler, self._numbers = self._profiler, None, itertools.count()
        if profiler is not None:
            profiler.close()


@contextmanager
def _profiling(
    profiler: Profiler | None, subgraph: RunSubgraph, number: int, request: RunRequest
) -> Iterator[RunRequest]:
    """Time the step that runs inside, with the request given, and record it if it succeeds."""
    trace = tf.RunMetadata() if profiler and profiler.is_tracing else None
    start, clock = time.time_ns(), time.perf_counter_ns()
    yield request if trace is None else request._replace(trace=trace)
    duration = time.perf_counter_ns() - clock
    if profiler:
        profiler.record(subgraph, number, start, duration, trace)
