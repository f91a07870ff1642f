"""A device session that watches each step of a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.check import places
from npu_bridge.check.findings import Finding
from npu_bridge.check.rules import RULES
from npu_bridge.check.rules.rule import Subject
from npu_bridge.check.step_graph import StepGraph
from npu_bridge.engine import DeviceSession
from npu_bridge.engine.observers import Observer, also_fetching
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.engine.planning.signature import Compile, Step
from npu_bridge.engine.planning.work import Work
from npu_bridge.options import Options

#: A card's own, by ``graph_run_mode``: for inference, and for training.
_DEFAULT_MODES = ("force_fp16", "allow_fp32_to_fp16")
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
        config: tf.ConfigProto | None,
        target: str,
        on_step: Callable[[StepGraph], None],
        observers: Sequence[Observer] = (),
        **settings: Any,
    ) -> None:
        """Without a `config`, it is for a model that has been loaded from a file."""
        has_mode = options.precision_mode or options.precision_mode_v2
        assumed = None if has_mode else _DEFAULT_MODES[options.graph_run_mode]
        self.subject = subject = Subject(self, places.naming(None), assumed)
        self._on_step = on_step
        changes: dict[str, Any] = _NO_OUTPUT | ({} if has_mode else {"precision_mode": assumed})
        options = dataclasses.replace(options, **changes)
        super().__init__(
            graph,
            options,
            config,
            target,
            rounder=subject.ranges,
            probes=[subject.digits.shadow, subject.ranges.watch_declared],
            observers=[_Watcher(self._watch), *observers],
            enforce_memory=False,
            **settings,
        )
        rules = (rule for rule in RULES if config is not None or rule.is_for_converted_models)
        self._rules = [rule(subject) for rule in rules]
        policy = policy_for(options)
        #: What the script's own ``modify_mixlist`` does.
        self.moves = {} if policy is None else policy.moves

    def has_fixed_type_of(self, op: tf.Operation) -> bool:
        return self.subject.assumed_mode is None and super().has_fixed_type_of(op)

    def findings(self) -> list[Finding]:
        return [finding for rule in self._rules for finding in rule.findings()]

    def _watch(self, work: Work, compile: Compile) -> Step:
        graph = StepGraph(work)
        if not graph.runs_model:
            return compile(work.signature)
        looks = [look for rule in self._rules if (look := rule.watch(graph))]

        def receive(feeds: Sequence[Any], values: list[Any]) -> None:
            remaining = iter(values)
            for look in looks:
                look.receive(feeds, [next(remaining) for _ in look.fetches])
            self._on_step(graph)

        fetches = [name for look in looks for name in look.fetches]
        return also_fetching(work.signature, compile, fetches, receive)
