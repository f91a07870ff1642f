"""The hooks through which a check watches each step of a script's sessions."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge import runtime
from npu_bridge.check.probes.digits import DigitsProbe
from npu_bridge.check.probes.ranges import RangeProbe
from npu_bridge.check.report import from_errors, locations
from npu_bridge.check.report.findings import Finding
from npu_bridge.check.report.replicas import Replica
from npu_bridge.check.rules import RULES
from npu_bridge.check.rules.rule import CheckedSession, Rule, Watch
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.check.script import replica
from npu_bridge.check.script.step_budget import ScriptLoop, StepBudget
from npu_bridge.engine import DeviceSession, device_session
from npu_bridge.engine.loop import Loops
from npu_bridge.engine.observers import also_fetching
from npu_bridge.engine.passes.precision import Rounder, mode_of
from npu_bridge.engine.pipeline import ObserverPass
from npu_bridge.engine.planning.signature import Compile, RunRequest, Signature, Step
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph.nodes import node_name
from npu_bridge.options import Options
from npu_bridge.runtime.chips import ASCEND_910

_NO_DUMPS_OR_PROFILES: dict[str, Any] = dict.fromkeys(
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
        """Do nothing: the findings are read after the session has closed."""

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        """Return the step, counted if it trains. Inference on the host is not limited."""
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

    #: Where the steps are recorded, in a job of several ranks.
    replica: Replica | None = None

    def open(self, graph: tf.Graph, options: Options, **settings: Any) -> DeviceSession:
        """Open the session, with a card's default precision mode if the options name none."""
        options = dataclasses.replace(options, **_NO_DUMPS_OR_PROFILES)
        if not (options.precision_mode or options.precision_mode_v2):
            chip = settings.get("chip") or runtime.chosen_chip() or ASCEND_910
            self.assumed_mode = mode_of(options, chip)
            options = dataclasses.replace(options, precision_mode=self.assumed_mode)
        ranges, digits = RangeProbe(), DigitsProbe()
        self.rounder = ranges
        self.probes = {
            "digits": digits.add_rounded_copy,
            "indices": digits.add_index_check,
            "declared ranges": ranges.measure_declared,
        }
        session = super().open(graph, options, **settings)
        line = locations.current_line()
        self.checked = CheckedSession(session, line, self.assumed_mode, ranges, digits)
        self.is_in_framework = self._budget.current().phase is not None

        def applies(rule: type[Rule]) -> bool:
            if self.checked.is_function:
                return rule.is_for_functions
            # Only a model that is loaded from a file has no config.
            return rule.is_for_converted_models or settings.get("config") is not None

        self._rules = [rule(self.checked) for rule in RULES if applies(rule)]
        self._crashes: dict[object, Finding] = {}
        #: Reported only once the session has run a step.
        self.porting_findings: list[Finding] = []
        return session

    @property
    def moves(self) -> Mapping[str, str]:
        """The list to which the script's own ``modify_mixlist`` moves each type of op."""
        precision = self.checked.session.device_graph.precision
        return precision.policy.moves if precision else {}

    def findings(self) -> list[Finding]:
        found = list(self.porting_findings) if self.loops_run else []
        for rule in self._rules:
            with self._catching_crash(rule):
                found += rule.findings()
        return [*found, *self._crashes.values()]

    def check_export(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Run the rules on an exported graph, without running it."""
        device_graph = self.checked.session.device_graph
        with device_graph.lock:
            device_graph.catch_up()
            known = tuple(name for name in outputs if node_name(name) in device_graph.inlined.nodes)
            graph = StepGraph(RunSubgraph(device_graph, Signature(tuple(inputs), known)))
            for rule in self._rules:
                with self._catching_crash(rule):
                    rule.watch_export(graph)

    @contextlib.contextmanager
    def _catching_crash(self, rule: object) -> Iterator[None]:
        """Record a rule's exception as a crash of the check, and hide it from the script."""
        try:
            yield
        except Exception as error:
            self._crashes.setdefault(rule, from_errors.of_crash(error))

    def watch(self, subgraph: RunSubgraph, compile: Compile) -> Step:
        graph = StepGraph(subgraph)
        rules = self._rules
        if not graph.runs_model:
            if not self.checked.is_function:
                return self._recording_datasets(graph, compile)
            # It is no step, but a card still computes it in 16 bits.
            rules = [rule for rule in rules if rule.is_for_converted_models]
        self.checked.steps.append(graph)
        watches: dict[object, Watch] = {}
        for rule in rules:
            with self._catching_crash(rule):
                if watch := rule.watch(graph):
                    watches[rule] = watch

        def receive(feeds: Sequence[Any], values: list[Any]) -> None:
            remaining = iter(values)
            for rule, watch in watches.items():
                own = [next(remaining) for _ in watch.fetches]
                with self._catching_crash(rule):
                    watch.receive(feeds, own)

        if self.replica is not None and graph.runs_model:
            with self._catching_crash(replica):
                compile = replica.recording(self.replica, graph, compile)
        fetches = [name for watch in watches.values() for name in watch.fetches]
        step = also_fetching(subgraph.signature, compile, fetches, receive)
        return self._counted(graph, step) if graph.runs_model else step

    def _recording_datasets(self, graph: StepGraph, compile: Compile) -> Step:
        """Return a step that records the dataset and feeds of each iterator that it initializes."""
        starts = [node for node in graph.nodes.values() if node.op == "MakeIterator"]

        def receive(feeds: Sequence[Any], values: list[Any]) -> None:
            fed = dict(zip(graph.signature.feeds, feeds, strict=False))
            for dataset, iterator in (node.input[:2] for node in starts):
                self.checked.datasets[node_name(iterator)] = dataset, fed

        return also_fetching(graph.signature, compile, (), receive)


def hook_of(session: Any) -> object:
    """Return the hook of a script's ``Session`` or ``MonitoredSession``, if it has one."""
    device = device_session(session)
    return None if device is None else device.hook
