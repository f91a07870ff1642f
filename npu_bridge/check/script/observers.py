"""The sessions of a checked script. They watch each step of a model."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.check.report import from_errors, locations
from npu_bridge.check.report.findings import Finding
from npu_bridge.check.rules import RULES
from npu_bridge.check.rules.rule import Look, Subject
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.check.script.step_budget import ScriptLoop, StepBudget
from npu_bridge.engine import DeviceSession
from npu_bridge.engine.observers import Observer, also_fetching
from npu_bridge.engine.passes.precision import policy_for
from npu_bridge.engine.planning.signature import PLAIN, Compile, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph.nodes import node_name
from npu_bridge.options import Options

#: A card's own, by ``graph_run_mode``: for inference, and for training.
_DEFAULT_MODES = ("force_fp16", "allow_fp32_to_fp16")
_NO_OUTPUT: dict[str, Any] = dict.fromkeys(
    ("enable_dump", "enable_dump_debug", "profiling_mode"), False
)

OnStep = Callable[[StepGraph, ScriptLoop], None]


@dataclasses.dataclass
class _Watcher:
    watch: Callable[[RunSubgraph, Compile], Step]

    def close(self) -> None:
        """The findings outlast the session."""


class PacedSession(DeviceSession):
    """Calls `on_step` after each step that counts, also inside a device loop."""

    def __init__(
        self,
        graph: tf.Graph,
        options: Options,
        config: tf.ConfigProto | None,
        target: str,
        budget: StepBudget,
        on_step: OnStep,
        observers: Sequence[Observer] = (),
        **more: Any,
    ) -> None:
        self.graph, self._budget, self._on_step = graph, budget, on_step
        self.loops_run: set[ScriptLoop] = set()
        #: Whether the script calls ``should_stop``.
        self.asks_to_stop = False
        observers = [_Watcher(self._watch), *observers]
        super().__init__(
            graph, options, config, target, observers=observers, enforce_memory=False, **more
        )

    def run(
        self,
        signature: Signature,
        feeds: Sequence[Any],
        request: RunRequest = PLAIN,
        stream: runtime.Stream | None = None,
    ) -> list[Any]:
        loop = self._budget.current()
        self.loops.most_steps = max(self._budget.training_steps_left(loop), 1)
        with self._budget.inside(loop):
            return super().run(signature, feeds, request, stream)

    def _watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        """On the host, only training counts."""
        graph, step = StepGraph(subgraph), compile(subgraph.signature)
        return self._counted(graph, step) if graph.is_training else step

    def _counted(self, graph: StepGraph, step: Step) -> Step:
        def counted_step(feeds: Sequence[Any], request: RunRequest) -> list[Any]:
            loop = self._budget.current()
            self._budget.before_step(loop, graph.is_training, self.asks_to_stop)
            values = step(feeds, request)
            self.loops_run.add(loop)
            self._on_step(graph, loop)
            return values

        return counted_step


class CheckedSession(PacedSession):
    """A device session that runs check's rules on each step.

    Without a config, it is for a model that has been loaded from a file.
    """

    def __init__(
        self,
        graph: tf.Graph,
        options: Options,
        config: tf.ConfigProto | None,
        *rest: Any,
        **more: Any,
    ) -> None:
        has_mode = options.precision_mode or options.precision_mode_v2
        assumed = None if has_mode else _DEFAULT_MODES[options.graph_run_mode]
        self.subject = subject = Subject(self, locations.naming(None), assumed)
        changes: dict[str, Any] = _NO_OUTPUT | ({} if has_mode else {"precision_mode": assumed})
        options = dataclasses.replace(options, **changes)
        probes = [subject.digits.shadow, subject.ranges.watch_declared]
        super().__init__(
            graph, options, config, *rest, rounder=subject.ranges, probes=probes, **more
        )
        rules = (rule for rule in RULES if config is not None or rule.is_for_converted_models)
        self._rules = [rule(subject) for rule in rules]
        self._crashes: dict[object, Finding] = {}
        #: What holds once it has run a step.
        self.about_port: list[Finding] = []
        policy = policy_for(options)
        #: What the script's own ``modify_mixlist`` does.
        self.moves = {} if policy is None else policy.moves

    def has_fixed_type_of(self, op: tf.Operation) -> bool:
        return self.subject.assumed_mode is None and super().has_fixed_type_of(op)

    def findings(self) -> list[Finding]:
        found = list(self.about_port) if self.loops_run else []
        for rule in self._rules:
            with self._on_behalf_of(rule):
                found += rule.findings()
        return [*found, *self._crashes.values()]

    def look_at_export(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """An exported graph runs no step, so only its form can be checked."""
        with self._mirror.lock:
            self._mirror.catch_up()
            known = tuple(name for name in outputs if node_name(name) in self._mirror.inlined.nodes)
            graph = StepGraph(RunSubgraph(self._mirror, Signature(tuple(inputs), known)))
            for rule in self._rules:
                with self._on_behalf_of(rule):
                    rule.watch_export(graph)

    @contextlib.contextmanager
    def _on_behalf_of(self, rule: object) -> Iterator[None]:
        """A rule's own fault must not pass for the script's."""
        try:
            yield
        except Exception as error:
            self._crashes.setdefault(rule, from_errors.of_crash(error))

    def _watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        graph = StepGraph(subgraph)
        if not graph.runs_model:
            return self._noting_starts(graph, compile)
        looks: dict[object, Look] = {}
        for rule in self._rules:
            with self._on_behalf_of(rule):
                if look := rule.watch(graph):
                    looks[rule] = look

        def receive(feeds: Sequence[Any], values: list[Any]) -> None:
            remaining = iter(values)
            for rule, look in looks.items():
                own = [next(remaining) for _ in look.fetches]
                with self._on_behalf_of(rule):
                    look.receive(feeds, own)

        fetches = [name for look in looks.values() for name in look.fetches]
        return self._counted(graph, also_fetching(subgraph.signature, compile, fetches, receive))

    def _noting_starts(self, graph: StepGraph, compile: Compile) -> Step:
        starts = [node for node in graph.nodes.values() if node.op == "MakeIterator"]

        def receive(feeds: Sequence[Any], values: list[Any]) -> None:
            fed = dict(zip(graph.signature.feeds, feeds, strict=False))
            for dataset, iterator in (node.input[:2] for node in starts):
                self.subject.datasets[node_name(iterator)] = dataset, fed

        return also_fetching(graph.signature, compile, (), receive)
