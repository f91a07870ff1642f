"""Chooses the steps and the ops that one session dumps."""

from __future__ import annotations

import functools
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from npu_bridge import log
from npu_bridge.base.messages import show
from npu_bridge.engine.observers.dump.operands import INPUT, Operand, is_computing, operands_of
from npu_bridge.engine.observers.dump.overflow import OverflowTest, overflow_test
from npu_bridge.engine.observers.dump.structure import DumpStructure
from npu_bridge.engine.observers.dump.taps import Tap, Taps, Values
from npu_bridge.engine.observers.dump.variables import VariableReader
from npu_bridge.engine.observers.dump.writer import Destination, StepWriter
from npu_bridge.engine.passes import positions
from npu_bridge.engine.passes.precision import Precision
from npu_bridge.engine.passes.scope import Scope
from npu_bridge.engine.planning.signature import Compile
from npu_bridge.engine.planning.subgraph import RunSubgraph
from npu_bridge.graph.imported import owner
from npu_bridge.graph.inlined import InlinedGraph, caller_of, shown
from npu_bridge.graph.nodes import altered
from npu_bridge.options import Options

#: A loss scale that is backing off overflows the same ops step after step.
MAX_OVERFLOWS_PER_OP = 10


class TappedPlan(NamedTuple):
    #: The taps that a step must run as its extra targets.
    targets: list[str]
    is_due: Callable[[int], bool]
    #: The context in which to run the step of a number, given what it is fed.
    dumping: Callable[[int, Sequence[Any]], AbstractContextManager[Any]]


class Dumper:
    """One kind of dump: that of ``enable_dump``, or if `only_overflows`, ``enable_dump_debug``."""

    def __init__(self, options: Options, device_id: int, *, only_overflows: bool) -> None:
        self._options = options
        self._only_overflows = only_overflows
        self._steps = _step_ranges(None if only_overflows else options.dump_step)
        words = re.findall(r"[^\s,]+", options.dump_layer or "")
        self._layers = {re.sub(r"^\^|:\d+$", "", word) for word in words}
        self._overflows: dict[str, set[int]] = defaultdict(set)
        self.kind = kind = "overflow" if only_overflows else "dump"
        self._taps = Taps(kind)
        self._destination = Destination(
            Path(options.dump_path or "").absolute(),
            kind,
            device_id,
            saves_tensors=options.dump_data == "tensor",
        )

    def tap(self, subgraph: RunSubgraph, compile: Compile, next_step: int) -> TappedPlan | None:
        """Add the taps for a plan. None if it will never have anything to dump."""
        if self._destination.has_failed or all(steps.stop <= next_step for steps in self._steps):
            return None
        device_graph, inlined = subgraph.device_graph, subgraph.device_graph.inlined
        self._warn_of_layers(inlined)
        overlay: list[tf.NodeDef] = []
        positions.start(overlay)
        targets, variables = [], set()
        # A tap makes its op run, so one that TensorFlow would drop must not get any.
        running, precision = set(subgraph.nodes), device_graph.precision
        if precision:
            running.update(*map(precision.products_behind, subgraph.nodes))
        running &= inlined.contributors(subgraph.roots, subgraph.signature.supplied)
        for name in inlined.in_order(running):
            if self._is_chosen(name, inlined):
                operands = operands_of(inlined, name, subgraph.signature.supplied, running)
                is_fused = name not in subgraph.nodes
                if tap := self._tap_of(name, operands, inlined, precision, is_fused=is_fused):
                    overlay += self._taps.beside(tap, inlined)
                    targets.append(overlay[-1].name)
                    variables |= {operand.variable for operand in tap.operands if operand.variable}
        if not targets and inlined.calls.keys().isdisjoint(subgraph.ops):
            return None
        device_graph.add(overlay)
        read_variables = VariableReader(device_graph, compile, sorted(variables))
        structure = DumpStructure(subgraph, self._options)
        is_whole = not (self._only_overflows or self._layers)

        def dumping(step: int, feeds: Sequence[Any]) -> AbstractContextManager[None]:
            fed = {} if self._only_overflows else structure.checksums(feeds)
            writer = StepWriter(self._destination, step, structure, fed, is_whole=is_whole)
            return self._taps.writing_to(writer, read_variables())

        return TappedPlan(targets, self._is_due, dumping)

    def tap_inside(
        self, node: tf.NodeDef, scope: Scope, precision: Precision | None
    ) -> list[tf.NodeDef]:
        if not scope.is_function:
            return [node]
        own_name, inlined = scope.prefix + node.name, scope.inlined

        def tap_of(name: str, *, is_fused: bool) -> Tap | None:
            if name not in inlined.nodes or not self._is_chosen(name, inlined):
                return None
            operands = operands_of(inlined, name, (), inlined.nodes)
            return self._tap_of(name, operands, inlined, precision, is_fused=is_fused)

        added: list[tf.NodeDef] = []
        # A product's own tap runs only if more than a bias reads it, so the bias waits for another.
        for product in precision.products_behind(own_name) if precision else ():
            if tap := tap_of(product, is_fused=True):
                added += self._taps.beside(tap, inlined)
                node = altered(node, [*node.input, f"^{added[-1].name}"])
        tap = tap_of(own_name, is_fused=False)
        return [*added, *([node] if tap is None else self._taps.around(tap, node, inlined))]

    def _is_due(self, step: int) -> bool:
        return any(step in steps for steps in self._steps) and not self._destination.has_failed

    def _is_chosen(self, name: str, inlined: InlinedGraph) -> bool:
        """Whether to dump a node. A call that ``dump_layer`` names stands for all inside it."""
        if not is_computing(inlined.nodes[name]):
            return False
        while self._layers and name and shown(name) not in self._layers:
            name = caller_of(name)
        return bool(name)

    def _tap_of(
        self,
        name: str,
        found: Iterable[Operand],
        inlined: InlinedGraph,
        precision: Precision | None,
        *,
        is_fused: bool,
    ) -> Tap | None:
        operands, options = list(found), self._options
        if precision:  # The step may skip a product's rounding, and so must its dump.
            operands = [
                k._replace(tensor=precision.silent_form(k.tensor)) if k.side == INPUT else k
                for k in operands
            ]
        if not self._only_overflows:
            chosen = [operand for operand in operands if options.dump_mode in (operand.side, "all")]
            return Tap(name, chosen, is_fused=is_fused) if chosen else None
        mode = options.dump_debug_mode
        test = overflow_test(inlined.nodes[name], operands, precision, mode, is_fused=is_fused)
        if test is None:
            return None
        operands = list(dict.fromkeys([*operands, *test.rounded]))
        return Tap(name, operands, functools.partial(self._is_new_overflow, name, test), is_fused)

    def _warn_of_layers(self, inlined: InlinedGraph) -> None:
        names = {shown(name): owner(name) for name in inlined.nodes} if self._layers else {}
        for layer in sorted(self._layers):
            if layer not in names:
                log.warn_once(f"dump_layer names {show(layer)}, which is no op of the graph.")
                continue
            node = inlined.original(names[layer])
            if not is_computing(node) or node.op == "Placeholder":
                log.warn_once(
                    f"dump_layer names {show(layer)}, a {node.op}, which computes "
                    "nothing. Name an op that takes it, and dump that op's inputs."
                )

    def _is_new_overflow(self, name: str, test: OverflowTest, step: int, values: Values) -> bool:
        steps = self._overflows[name]
        if (step not in steps and len(steps) >= MAX_OVERFLOWS_PER_OP) or not test.is_met(values):
            return False
        steps.add(step)
        return True


def _step_ranges(text: str | None) -> list[range]:
    if text is None:
        return [range(sys.maxsize)]
    bounds = (item.split("-") for item in text.split("|"))
    return [range(int(ends[0]), int(ends[-1]) + 1) for ends in bounds]
