"""A device session that watches each step of a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.check import places, structure
from npu_bridge.check.findings import ERROR, WARNING, Finding, Place
from npu_bridge.check.input_shapes import ShapeHistory
from npu_bridge.check.ranges import RangeRecorder
from npu_bridge.check.scaling import Scaling
from npu_bridge.check.step_graph import StepGraph
from npu_bridge.engine import DeviceSession
from npu_bridge.engine.loop import is_loop_op
from npu_bridge.engine.precision import policy_for
from npu_bridge.engine.signature import Signature, Step
from npu_bridge.options import Options

_NO_OUTPUT: dict[str, Any] = dict.fromkeys(
    ("enable_dump", "enable_dump_debug", "profiling_mode"), False
)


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
        options = dataclasses.replace(options, **_NO_OUTPUT)
        if self.is_probe:
            options = dataclasses.replace(options, precision_mode="allow_fp32_to_fp16")
        super().__init__(graph, options, config, target, self.ranges, enforce_memory=False)
        policy = policy_for(options)
        #: What the script's own ``modify_mixlist`` does.
        self.moves = {} if policy is None else policy.moves
        self._compile_plain = self._steps.compile
        self._steps.compile = self._compile_watched  # type: ignore[method-assign]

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

    def _compile_watched(self, signature: Signature, *args: Any, **kwargs: Any) -> Step:
        graph = StepGraph(self._mirror, signature)
        if not graph.runs_model:
            return self._compile_plain(signature, *args, **kwargs)
        self._read_structure(graph)
        scaling, inputs = Scaling(graph), self._shapes.follow(graph)
        scale = scaling.dynamic_scale
        scale_fetches = [scale.name] if scale is not None and graph.can_fetch(scale) else []
        fetches = (*signature.fetches, *inputs.fetches, *scale_fetches)
        step = self._compile_plain(signature._replace(fetches=fetches), *args, **kwargs)
        asked = len(signature.fetches)

        def watched_step(feeds: Sequence[Any], metadata: Any) -> list[Any]:
            values = step(feeds, metadata)
            inputs(feeds, values[asked : asked + len(inputs.fetches)])
            factor = None if scale is None else float(values[-1] if scale_fetches else "inf")
            if self.ranges.end_step(graph, factor):
                self._found += scaling.blind_tests(self.is_probe)
            self._on_step(graph)
            return values[:asked]

        return watched_step

    def _read_structure(self, graph: StepGraph) -> None:
        if not self.options.mix_compile_mode:
            self._found += structure.host_ops(graph)
        if self.options.iterations_per_loop > 1 and any(map(is_loop_op, graph.nodes.values())):
            self._has_looped = True
            self._found += structure.loop_inputs(graph)
