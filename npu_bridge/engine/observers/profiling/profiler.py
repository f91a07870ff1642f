"""Collects the profile of one session, and keeps its files up to date."""

from __future__ import annotations

import atexit
import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge import log, runtime
from npu_bridge.base import output, profile_files
from npu_bridge.base.messages import show
from npu_bridge.engine.observers.dump import TAP_MARK
from npu_bridge.engine.observers.profiling import phases
from npu_bridge.engine.observers.profiling.attribution import UserOp, UserOps
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph.nodes import node_name, user_name
from npu_bridge.graph.roles import Role
from npu_bridge.options.profiling import ProfilingSettings

#: Tracing ends at the first of these two.
MAX_TRACED_STEPS = 100
MAX_TRACED_KERNELS = 500_000
MAX_TIMELINE_SLICES = 50_000
#: A process that is killed loses no more than this.
_WRITE_INTERVAL_S = 30


class _Kernel(NamedTuple):
    """One run of a kernel, in nanoseconds from the start of its step."""

    start: int
    end: int
    name: str
    user_op: UserOp


class Profiler:
    """Records steps from any thread. It makes no file until there has been a step."""

    def __init__(self, request: ProfilingSettings, device_id: int) -> None:
        self._request = request
        self._parent = Path(request.output).absolute()
        self._folder: Path | None = None
        self._counts: dict[str, int] = {}
        self._traced: dict[str, int] = {}
        self._profile = profile_files.Profile(
            device_id, modes=self._counts, traced_modes=self._traced
        )
        self._modes: weakref.WeakKeyDictionary[RunSubgraph, str] = weakref.WeakKeyDictionary()
        self._ops: dict[tuple[UserOp, str], profile_files.OpTime] = {}
        self._graphs: weakref.WeakKeyDictionary[Any, UserOps] = weakref.WeakKeyDictionary()
        self._slices: list[profile_files.Slice] = []
        self._written_slices = 0
        self._kernel_count = 0
        self._origin = time.time_ns()
        self._next_write = 0.0
        self._lock = threading.RLock()
        self._process = os.getpid()
        #: Whether the next step is to be traced.
        self.is_tracing = request.task_trace or request.training_trace
        atexit.register(self.close)

    def record(
        self,
        subgraph: RunSubgraph,
        step: int,
        start: int,
        duration: int,
        trace: tf.RunMetadata | None,
    ) -> None:
        """Add a step that began at the ``time_ns()`` `start`, and took `duration` nanoseconds."""
        with self._lock:
            mode = self._modes[subgraph] = self._modes.get(subgraph) or _mode(subgraph)
            self._counts[mode] = self._counts.get(mode, 0) + 1
            self._profile.step_count += 1
            self._profile.total_us = _us(self._profile.total_us * 1000 + duration)
            if trace is not None and self.is_tracing:
                self._user_ops = self._graphs.setdefault(subgraph.device_graph, UserOps())
                self._user_ops.learn(subgraph.device_graph)
                precision = subgraph.device_graph.precision
                if chip := (precision and precision.policy.chip) or runtime.chosen_chip():
                    self._profile.soc = chip.name
                self._add_trace(step, mode, start, duration, trace)
            if time.monotonic() >= self._next_write:
                self._write()

    def close(self) -> None:
        atexit.unregister(self.close)
        if os.getpid() == self._process and self._profile.step_count:
            with self._lock:
                self._write()

    def _add_trace(
        self, step: int, mode: str, start: int, duration: int, trace: tf.RunMetadata
    ) -> None:
        kernels = sorted(self._kernels(trace, start, duration))
        if self._request.training_trace:
            self._add_step_time(step, mode, duration, kernels)
        if self._request.task_trace:
            self._add_op_times(mode, kernels)
            self._add_slices(step, max(start - self._origin, 0), duration, kernels)
        self._traced[mode] = self._traced.get(mode, 0) + 1
        self._profile.traced_steps += 1
        self._kernel_count += len(kernels)
        traced = self._profile.traced_steps
        if traced >= MAX_TRACED_STEPS or self._kernel_count >= MAX_TRACED_KERNELS:
            self.is_tracing = False
            self._next_write = 0.0
            log.info(f"Profiling has traced {traced} steps. Later ones are only counted and timed.")

    def _kernels(self, trace: tf.RunMetadata, origin: int, duration: int) -> Iterator[_Kernel]:
        for device in trace.step_stats.dev_stats:
            for stats in device.node_stats:
                name, label = stats.node_name, stats.timeline_label
                # TensorFlow's own nodes, for feeds and fetches, start with an underscore.
                if name.startswith("_") or TAP_MARK in name or " = " not in label:
                    continue
                user_op = self._user_ops.of(name, label.partition(" = ")[2].partition("(")[0])
                start = min(max(stats.all_start_nanos - origin, 0), duration)
                end = min(start + max(stats.all_end_rel_nanos, 0), duration)
                yield _Kernel(start, end, name, user_op)

    def _add_step_time(self, step: int, mode: str, duration: int, kernels: list[_Kernel]) -> None:
        first = self._at_point("fp_point", self._request.fp_point, kernels)
        trains = any(kernel.user_op.phase == profile_files.BACKWARD for kernel in kernels)
        last = self._at_point("bp_point", self._request.bp_point, kernels) if trains else []
        spans = phases.between_points(
            ((kernel.user_op.phase, kernel.start, kernel.end) for kernel in kernels),
            min((kernel.start for kernel in first), default=None),
            max((kernel.end for kernel in last), default=None),
        )
        parts = list(phases.divide(spans).values())
        idle = max(duration - sum(parts), 0)
        row: list[Any] = [step, *map(_us, (duration, *parts, idle)), mode]
        self._profile.steps.append(profile_files.StepTime(*row))

    def _at_point(self, key: str, point: str, kernels: list[_Kernel]) -> Collection[_Kernel]:
        if not point:
            return []
        name = node_name(point)
        found = [
            kernel for kernel in kernels if name in (kernel.user_op.name, user_name(kernel.name))
        ]
        if not found:
            is_known = name in self._user_ops
            fault = "has no kernel of its own in a step" if is_known else "is no op of the graph"
            log.warn_once(f"{key} {show(point)} {fault}, so the phases are found from the graph.")
        return found

    def _add_op_times(self, mode: str, kernels: list[_Kernel]) -> None:
        times: Counter[UserOp] = Counter()
        for start, end, _, user_op in kernels:
            times[user_op] += end - start
        # One call of a lowered op is several kernels, each with a name of its own.
        runs = Counter((kernel.user_op, kernel.name) for kernel in kernels)
        calls = {user_op: count for (user_op, _), count in reversed(runs.most_common())}
        for user_op, count in calls.items():
            row = self._ops.setdefault(
                (user_op, mode), profile_files.OpTime(*user_op, 0, 0.0, mode, 0, 0.0)
            )
            row.calls += count
            row.total_us = _us(row.total_us * 1000 + times[user_op])
            if mode not in self._traced:
                row.warm_up_calls, row.warm_up_us = row.calls, row.total_us

    def _add_slices(self, step: int, offset: int, duration: int, kernels: list[_Kernel]) -> None:
        """Add a step to the timeline if all of it fits, or if it is the first."""
        if self._slices and len(self._slices) + len(kernels) >= MAX_TIMELINE_SLICES:
            return
        whole = f"Step {step}", profile_files.STEP, profile_files.STEP
        self._slices.append(profile_files.Slice(*whole, step, 0, _us(offset), _us(duration)))
        busy_until: list[int] = []
        for start, end, _, user_op in kernels[: MAX_TIMELINE_SLICES - 1]:
            lane = next((i for i, t in enumerate(busy_until) if t <= start), len(busy_until))
            busy_until[lane : lane + 1] = [end]
            bar = profile_files.Slice(
                *user_op, step, lane + 1, _us(offset + start), _us(end - start)
            )
            self._slices.append(bar)

    def _write(self) -> None:
        self._next_write = time.monotonic() + _WRITE_INTERVAL_S
        self._profile.ops = sorted(self._ops.values(), key=lambda row: -row.total_us)
        device = self._profile.device
        try:
            if self._folder is None:
                self._folder = output.make_session_folder(self._parent, "profile", device)
                log.warn(
                    f"The profile goes to {self._folder}. See it with `npu-bridge profile`. "
                    + profile_files.CLOCK_NOTE
                )
            profile_files.write_summary(self._folder, self._profile)
            if len(self._slices) > self._written_slices:
                profile_files.write_trace(self._folder, device, self._slices)
                self._written_slices = len(self._slices)
        except OSError as error:
            log.warn_once(
                f"The profile cannot be written to {self._parent}: {error.strerror or error}. "
                "The script goes on."
            )


def _mode(subgraph: RunSubgraph) -> str:
    roles = subgraph.device_graph.roles
    with subgraph.device_graph.lock:
        trains = any(
            Role.GRADIENT in roles[name] or "Apply" in n.op for name, n in subgraph.ops.items()
        )
    return profile_files.TRAINING if trains else profile_files.EVALUATION


def _us(nanoseconds: float) -> float:
    return round(nanoseconds / 1000, 3)
