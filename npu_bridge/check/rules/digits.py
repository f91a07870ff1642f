"""Ops of the forward pass that lose their digits, or their values, without any overflow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.rule import Look, Rule, Subject
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.compare.accuracy.blame import BFLOAT16_LIMIT, FLOAT16_LIMIT, Blame, Cause, Culprit
from npu_bridge.compare.accuracy.trace import BACKWARD, FORWARD, Trace, TracedOp, op_of
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown


class Digits(Rule):
    is_for_converted_models = True

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        #: One for each line of the script, which may build many layers alike.
        self._by_place: dict[object, Finding] = {}

    def watch(self, step: StepGraph) -> Look:
        precision, ops = step.device_graph.precision, _forward_pass(step)
        is_coarse = precision is not None and precision.policy.dtype == tf.bfloat16
        limit = BFLOAT16_LIMIT if is_coarse else FLOAT16_LIMIT

        def receive(feeds: Sequence[Any], values: Sequence[Any]) -> None:
            seen = self.subject.digits.end_step()
            self.subject.non_finite.update(seen.non_finite)
            if any(found.error > limit for found in seen.differences.values()):
                trace = Trace(ops, {name: {(): found} for name, found in seen.differences.items()})
                for culprit in Blame(trace, limit).culprits():
                    if culprit.cause is not Cause.OVERFLOW:
                        self._report(step, culprit)

        return Look([], receive)

    def findings(self) -> Iterable[Finding]:
        return self._by_place.values()

    def _report(self, step: StepGraph, culprit: Culprit) -> None:
        subject, op = self.subject, culprit.op
        subject.to_keep.update(each.type for each in culprit.keep)
        is_fatal = culprit.difference.non_finite and subject.assumed_mode is None
        finding = Finding(
            "underflow" if culprit.cause is Cause.UNDERFLOW else "lost-digits",
            ERROR if is_fatal else WARNING,
            f"{shown(op.name)} ({op.type}) goes wrong in 16 bits. {culprit.evidence()}"
            + subject.assumption,
            culprit.remedy(),
            step.place(op.name),
            shown(op.name),
        )
        self._by_place.setdefault((finding.place, op.type), finding)


def _forward_pass(step: StepGraph) -> list[TracedOp]:
    """What only the backward pass takes is its result."""
    ops = [
        op for op in map(step.subgraph.traced, step.nodes) if op.type not in facts.READS_NO_VALUES
    ]
    forward, backward = (
        {op_of(tensor) for op in ops if op.phase == phase for tensor in op.inputs}
        for phase in (FORWARD, BACKWARD)
    )
    ends = backward - forward
    return [
        op._replace(is_fetched=True) if op.name in ends else op for op in ops if op.phase == FORWARD
    ]
