"""Numbers the steps of a session, and runs each with the tracing and the taps that are due."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.engine import adapter
from npu_bridge.engine.dump import Dumper
from npu_bridge.engine.mirror import Mirror
from npu_bridge.engine.profiling import Profiler, with_tracing
from npu_bridge.engine.signature import Signature, Step
from npu_bridge.engine.work import is_step
from npu_bridge.options import Options, profiling


class Observer:
    def __init__(self, mirror: Mirror, options: Options, device_id: int) -> None:
        self._mirror = mirror
        self._profiler: Profiler | None = None
        if options.profiling_mode:
            request = profiling.to_request(options.profiling_options)
            self._profiler = Profiler(mirror, request, device_id)
        kinds = ((options.enable_dump, False), (options.enable_dump_debug, True))
        self._dumpers = [
            Dumper(mirror, options, device_id, only_overflows=only_overflows)
            for is_on, only_overflows in kinds
            if is_on
        ]
        self._next_step = 0
        self._numbering = threading.Lock()

    def compile(
        self, signature: Signature, needed: Collection[str], compile: Callable[[Signature], Step]
    ) -> Step:
        """`compile` is called for each form of the step, when that is first run."""
        if not is_step(self._mirror, signature.feeds, needed):
            return compile(signature)
        tapped = [
            (dumper, taps)
            for dumper in self._dumpers
            if (taps := dumper.tap(signature.feeds, needed, self._next_step))
        ]
        script_asks = tf.RunOptions.FromString(signature.run_options)
        script_reads_metadata = script_asks.trace_level or script_asks.output_partition_graphs
        profiler = self._profiler

        @functools.cache
        def form(taps: tuple[str, ...], is_traced: bool) -> Step:
            extended = signature._replace(targets=signature.targets + taps)
            return compile(with_tracing(extended) if is_traced else extended)

        def observed_step(feeds: Sequence[Any], metadata: Any) -> list[Any]:
            is_traced = profiler is not None and profiler.is_tracing
            trace = tf.RunMetadata() if is_traced else None
            with self._numbered() as number, ExitStack() as stack:
                targets: tuple[str, ...] = ()
                for dumper, taps in tapped:
                    if writer := dumper.writer_for(number):
                        stack.enter_context(taps.writing_to(writer))
                        targets += taps.targets
                if trace is not None:
                    shared = metadata if script_reads_metadata else None
                    metadata = stack.enter_context(_tracing_into(trace, shared))
                step = form(targets, is_traced)
                start, clock = time.time_ns(), time.perf_counter_ns()
                values = step(feeds, metadata)
                duration = time.perf_counter_ns() - clock
            if profiler is not None:
                profiler.record(number, start, duration, trace)
            return values

        return observed_step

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


@contextmanager
def _tracing_into(trace: tf.RunMetadata, scripts_buffer: Any) -> Iterator[Any]:
    if scripts_buffer is None:
        with adapter.filling(trace) as buffer:
            yield buffer
    else:
        yield scripts_buffer
        adapter.read_metadata(scripts_buffer, trace)
