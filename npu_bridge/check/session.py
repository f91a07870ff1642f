"""A device session that watches each step of a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.check import places
from npu_bridge.check.rules import structure
from npu_bridge.check.findings import ERROR, WARNING, Finding, Place
from npu_bridge.check.rules.input_shapes import ShapeHistory
from npu_bridge.check.rules.ranges import RangeRecorder
from npu_bridge.check.rules.scaling import Scaling
from npu_bridge.check.step_graph import StepGraph
from npu_bridge.engine import DeviceSession
from npu_bridge.engine.loop import is_loop_op
from npu_bridge.engine.observers import also_fetching
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.engine.planning.signature import Compile, Step
from npu_bridge.engine.planning.work import Work
from npu_bridge.options import Options

_NO_OUTPUT: dict[str, Any] = dict.fromkeys(
    ("enable_dump", "enable_dump_debug", "profiling_mode"), False
)


@dataclasses.dataclass
class _Watcher:
    watch: Callable[[Work, Compile], Step]

    def close(self) -> None:
        """The findings outlast the session."""


class CheckedSession(DeviceSession):
    """Calls `on_step` after each step of the model, also inside a loop."""

    def __init__(
        self,
        graph: tf.Graph,
        options: Options,
        config: tf.ConfigProto,
        target: str,
        on_step: Callable[[StepGraph], None],
    ) -> None:
        #: With no mode, the session looks at what a card would lower by default.
        self.is_probe = not (options.precision_mode or options.precision_mode_v2)
        self.ranges = RangeRecorder()
        #: Every how many steps a hook saves a checkpoint, and where the script says so.
        self.checkpoint_intervals: dict[int, Place | None] = {}
        self._on_step = on_step
        self._shapes = ShapeHistory(options)
        self._found: list[Finding] = []
        self._has_looped = False
        self._opened_at = places.naming(None)
        probing: dict[str, Any] = {"precision_mode": "allow_fp32_to_fp16"} if self.is_probe else {}
        options = dataclasses.replace(options, **_NO_OUTPUT, **probing)
        super().__init__(
            graph,
            options,
            config,
            target,
            rounder=self.ranges,
            observers=[_Watcher(self._watch)],
            enforce_memory=False,
        )
        policy = policy_for(options)
        #: What the script's own ``modify_mixlist`` does.
        self.moves = {} if policy is None else policy.moves

    def has_fixed_type_of(self, op: tf.Operation) -> bool:
        return not self.is_probe and super().has_fixed_type_of(op)

    def findings(self) -> Iterator[Finding]:
        yield from self.ranges.findings(self.is_probe)
        yield from self._found
        yield from self._shapes.findings()
        for shortfall in self.memory.needs().shortfalls():
            remedy = "Use a smaller batch or model, or raise the limit that it passes."
            yield Finding("memory", ERROR, shortfall, remedy, self._opened_at)
        size = self.options.iterations_per_loop
        for interval, place in self.checkpoint_intervals.items():
            if self._has_looped and interval % size:
                message = (
                    f"iterations_per_loop={size} does not divide the {interval} steps between "
                    "checkpoints, which can only be saved between loops."
                )
                remedy = "Make save_checkpoints_steps a multiple of iterations_per_loop."
                yield Finding("checkpoint-interval", WARNING, message, remedy, place)

    def _watch(self, work: Work, compile: Compile) -> Step:
        graph = StepGraph(work)
        if not graph.runs_model:
            return compile(work.signature)
        self._read_structure(graph)
        scaling, inputs = Scaling(graph), self._shapes.follow(graph)
        scale = scaling.dynamic_scale
        scale_fetches = [scale.name] if scale is not None and graph.can_fetch(scale) else []

        def look(feeds: Sequence[Any], values: list[Any]) -> None:
            inputs(feeds, values[: len(inputs.fetches)])
            factor = None if scale is None else float(values[-1] if scale_fetches else "inf")
            if self.ranges.end_step(graph, factor):
                self._found += scaling.blind_tests(self.is_probe)
            self._on_step(graph)

        return also_fetching(work.signature, compile, [*inputs.fetches, *scale_fetches], look)

    def _read_structure(self, graph: StepGraph) -> None:
        if not self.options.mix_compile_mode:
            self._found += structure.host_ops(graph)
        if self.options.iterations_per_loop > 1 and any(map(is_loop_op, graph.nodes.values())):
            self._has_looped = True
            self._found += structure.loop_inputs(graph)
