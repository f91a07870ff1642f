"""Reports inputs whose shapes change between steps, or fall outside the declared ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from npu_bridge.check.report import locations
from npu_bridge.check.report.findings import ERROR, NOTE, WARNING, Finding
from npu_bridge.check.rules import last_batch
from npu_bridge.check.rules.declared_shapes import Inputs, options_of_run, outside_declared
from npu_bridge.check.rules.rule import CheckedSession, Rule, Watch
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import node_name
from npu_bridge.options import Options

ONE_SHAPE_IN_FUNCTIONS = "Batch with drop_remainder=True, and pad to one length."
_ONE_SHAPE_IN_SESSIONS = (
    "Batch with drop_remainder=True and pad to one length, or set dynamic_input and "
    "dynamic_inputs_shape_range."
)
_WITH_CONTROL_FLOW = (
    " With dynamic_input, also call tf.enable_control_flow_v2() before building the graph: a card "
    "cannot run its v1 control flow on shapes that change."
)


def caveat_of_dynamic_input(steps: Iterable[StepGraph]) -> str:
    """Return a sentence on what else ``dynamic_input`` needs in these `steps`, or nothing."""
    return _WITH_CONTROL_FLOW * any(step.shape_switches for step in steps)


def watch_inputs(step: StepGraph, record: Callable[[Inputs, Inputs], None]) -> Watch:
    """Have `record` called after each run, with the shapes fed and those read from a pipeline."""
    graph, feeds = step.device_graph.graph, step.signature.feeds
    readers = (node.name for node in step.readers if not step.is_in_function(node.name))
    outputs = (t for name in readers for t in graph.get_operation_by_name(name).outputs)
    fetches = [t.name for t in outputs if step.can_fetch(t) and t.name not in feeds]
    used = sorted(
        (index for index, name in enumerate(feeds) if step.uses(name)),
        key=lambda index: step.device_graph.inlined.positions[node_name(feeds[index])],
    )

    def receive(given: Sequence[Any], values: Sequence[Any]) -> None:
        fed = [(feeds[index], np.shape(given[index])) for index in used]
        record(fed, list(zip(fetches, map(np.shape, values), strict=True)))

    return Watch(fetches, receive)


class InputShapes(Rule):
    """Compares shapes within training, and within each set of fetches: each is compiled apart."""

    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        self._first: dict[tuple[Hashable, str], tuple[int, ...]] = {}
        self._changes: dict[str, Finding] = {}
        self._may_change: dict[str, Finding] = {}
        self._counted: set[tuple[Hashable, str]] = set()

    def watch(self, step: StepGraph) -> Watch:
        roots = map(node_name, (*step.signature.fetches, *step.signature.targets))
        fetched = [step.nodes[name] for name in roots if name in step.nodes]
        options = options_of_run(self.options, fetched)
        return watch_inputs(step, functools.partial(self._record, step, options))

    def findings(self) -> Iterator[Finding]:
        yield from {**self._may_change, **self._changes}.values()
        yield from self.found

    @property
    def _remedy(self) -> str:
        in_sessions = _ONE_SHAPE_IN_SESSIONS + caveat_of_dynamic_input(self.checked.steps)
        return self.checked.worded(in_sessions, ONE_SHAPE_IN_FUNCTIONS)

    def _record(self, step: StepGraph, options: Options, fed: Inputs, read: Inputs) -> None:
        if options.dynamic_input or options.dynamic_dims:
            self._compare_with_declared(options, fed, read)
            return
        run = "training" if step.is_training else step.signature.fetches
        for name, shape in (*fed, *read):
            first, op = self._first.setdefault((run, name), tuple(shape)), node_name(name)
            if first != tuple(shape) and op not in self._changes:
                message = (
                    f"The shape of {name} changes from {list(first)} to {list(shape)} between "
                    "steps, but a card compiles a step for one set of shapes."
                )
                self._changes[op] = step.finding(
                    op, "changing-shape", WARNING, message, self._remedy
                )
        for name, _ in read:
            op, declared = node_name(name), step.tensor(name).shape
            if not declared.is_fully_defined() and (run, op) not in self._counted:
                self._counted.add((run, op))
                if finding := self._short_last_batch(step, op):
                    self._may_change[op] = finding
            # A function's iterator is an argument, whose dataset is examined where it is started.
            is_open = not (declared.is_fully_defined() or self.checked.is_function)
            if is_open and op not in self._may_change:
                message = (
                    f"The shape of {name} is {declared}, so it may change later, as with a short "
                    "last batch."
                )
                self._may_change[op] = step.finding(
                    op, "unknown-shape", NOTE, message, self._remedy
                )

    def _short_last_batch(self, step: StepGraph, op: str) -> Finding | None:
        reader, kind = step.nodes[op], "unknown-shape"
        if facts.family(reader.op) == "QueueDequeueUpTo":
            fault = "ends on a short batch, unless the batch size divides its rows"
        elif not (short := last_batch.of_reader(step, reader, self.checked.datasets)):
            return None
        else:
            kind, fault = short.kind, str(short)
        message = f"The input of {op} {fault}. A card compiles a step for one set of shapes."
        return step.finding(op, kind, WARNING, message, self._remedy)

    def _compare_with_declared(self, options: Options, fed: Inputs, read: Inputs) -> None:
        if not self.found and (faults := " ".join(outside_declared(options, fed, read))):
            option = "dynamic_dims" if options.dynamic_dims else "dynamic_inputs_shape_range"
            remedy = f"Make {option} cover every shape, or pad the input to fit it."
            line = locations.line_naming(option)
            self.found.append(Finding("undeclared-shape", ERROR, faults, remedy, line))
