"""The hooks through which a check watches each step of a script's sessions."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.check.probes.digits import DigitsProbe
from npu_bridge.check.probes.ranges import RangeProbe
from npu_bridge.check.report import from_errors, locations
from npu_bridge.check.report.findings import Finding
from npu_bridge.check.rules import RULES
from npu_bridge.check.rules.rule import Look, Subject
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.check.script.step_budget import ScriptLoop, StepBudget
from npu_bridge.engine import DeviceSession, device_session
from npu_bridge.engine.loop import Loops
from npu_bridge.engine.observers import also_fetching
from npu_bridge.engine.passes.precision import Rounder
from npu_bridge.engine.pipeline import ObserverPass
from npu_bridge.engine.planning.signature import Compile, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph.nodes import node_name
from npu_bridge.options import Options

#: A card's own, by ``graph_run_mode``: for inference, and for training.
_DEFAULT_MODES = ("force_fp16", "allow_fp32_to_fp16")
_NO_OUTPUT: dict[str, Any] = dict.fromkeys(
    ("enable_dump", "enable_dump_debug", "profiling_mode"), False
)

OnStep = Callable[[StepGraph, ScriptLoop], None]


class CountingHook:
    """Counts a session's steps, also inside a device loop, and calls `on_step` after each."""

    assumed_mode: str | None = None
    rounder: Rounder | None = None

    def __init__(self, budget: StepBudget, on_step: OnStep) -> None:
        self._budget, self._on_step = budget, on_step
        self.probes: Mapping[str, ObserverPass] = {}
        self.loops_run: set[ScriptLoop] = set()
        #: Whether the script calls ``should_stop``.
        self.asks_to_stop = False

    def open(self, graph: tf.Graph, options: Options, **settings: Any) -> DeviceSession:
        """Open the session that this hook watches."""
        return DeviceSession(graph, options, hook=self, enforce_memory=False, **settings)

    def running(self, loops: Loops) -> contextlib.AbstractContextManager[None]:
        loop = self._budget.current()
        loops.most_steps = max(self._budget.training_steps_left(loop), 1)
        return self._budget.inside(loop)

    def close(self) -> None:
        """Keep everything, since the findings outlast the session."""

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        """Count only training steps, since this session is on the host."""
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


class CheckingHook(CountingHook):
    """Runs check's rules on each step of a session on the device."""

    def open(self, graph: tf.Graph, options: Options, **settings: Any) -> DeviceSession:
        """Open the session with a card's default mode. One with no config is a loaded model's."""
        options = dataclasses.replace(options, **_NO_OUTPUT)
        if not (options.precision_mode or options.precision_mode_v2):
            self.assumed_mode = _DEFAULT_MODES[options.graph_run_mode]
            options = dataclasses.replace(options, precision_mode=self.assumed_mode)
        ranges, digits = RangeProbe(), DigitsProbe()
        self.rounder = ranges
        self.probes = {"digits": digits.shadow, "declared ranges": ranges.watch_declared}
        session = super().open(graph, options, **settings)
        self.subject = Subject(session, locations.naming(None), self.assumed_mode, ranges, digits)
        is_model = settings.get("config") is None
        self._rules = [r(self.subject) for r in RULES if r.is_for_converted_models or not is_model]
        self._crashes: dict[object, Finding] = {}
        #: The findings about the script's port, which hold once it has run a step.
        self.about_port: list[Finding] = []
        return session

    @property
    def moves(self) -> Mapping[str, str]:
        """What the script's own ``modify_mixlist`` does."""
        precision = self.subject.session.device_graph.precision
        return precision.policy.moves if precision else {}

    def findings(self) -> list[Finding]:
        found = list(self.about_port) if self.loops_run else []
        for rule in self._rules:
            with self._on_behalf_of(rule):
                found += rule.findings()
        return [*found, *self._crashes.values()]

    def look_at_export(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Check the form of an exported graph, which runs no step."""
        device_graph = self.subject.session.device_graph
        with device_graph.lock:
            device_graph.catch_up()
            known = tuple(name for name in outputs if node_name(name) in device_graph.inlined.nodes)
            graph = StepGraph(RunSubgraph(device_graph, Signature(tuple(inputs), known)))
            for rule in self._rules:
                with self._on_behalf_of(rule):
                    rule.watch_export(graph)

    @contextlib.contextmanager
    def _on_behalf_of(self, rule: object) -> Iterator[None]:
        """Record a rule's own exception as a crash, so that it does not pass for the script's."""
        try:
            yield
        except Exception as error:
            self._crashes.setdefault(rule, from_errors.of_crash(error))

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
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


def hook_of(session: Any) -> object:
    """The hook of a script's ``Session`` or ``MonitoredSession``, if it has one."""
    device = device_session(session)
    return None if device is None else device.hook
