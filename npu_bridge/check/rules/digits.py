"""Reports ops of the forward pass that lose their digits, or underflow, in 16 bits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.rule import CheckedSession, Rule, Watch
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.compare.accuracy.blame import BFLOAT16_LIMIT, FLOAT16_LIMIT, Blame, Cause, Culprit
from npu_bridge.compare.accuracy.trace import Trace, op_of
from npu_bridge.graph import facts
from npu_bridge.graph.traced_op import BACKWARD, FORWARD, TracedOp


class Digits(Rule):
    is_for_converted_models = True

    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        #: One finding for each line and type of op, since a line may build many layers alike.
        self._by_line: dict[object, Finding] = {}

    def watch(self, step: StepGraph) -> Watch:
        precision, ops = step.device_graph.precision, _forward_pass(step)
        is_bfloat16 = precision is not None and precision.policy.dtype == tf.bfloat16
        limit = BFLOAT16_LIMIT if is_bfloat16 else FLOAT16_LIMIT

        def receive(feeds: Sequence[Any], values: Sequence[Any]) -> None:
            seen = self.checked.digits.end_step()
            self.checked.non_finite.update(seen.non_finite)
            self.checked.lately_non_finite = set(seen.non_finite)
            if any(found.error > limit for found in seen.differences.values()):
                trace = Trace(ops, {name: {(): found} for name, found in seen.differences.items()})
                for culprit in Blame(trace, limit).culprits():
                    is_known = culprit.op.name in self.checked.changing_ids
                    if culprit.cause is not Cause.OVERFLOW and not is_known:
                        self._report(step, culprit)

        return Watch([], receive)

    def findings(self) -> Iterable[Finding]:
        return self._by_line.values()

    def _report(self, step: StepGraph, culprit: Culprit) -> None:
        checked, op = self.checked, culprit.op
        checked.to_keep.update(each.type for each in culprit.keep)
        is_fatal = culprit.difference.non_finite and checked.is_mode_certain
        finding = step.finding(
            op.name,
            "underflow" if culprit.cause is Cause.UNDERFLOW else "lost-digits",
            ERROR if is_fatal else WARNING,
            f"{step.label(op.name)} goes wrong in 16 bits. {culprit.evidence()}"
            + checked.assumption,
            culprit.remedy(checked.target),
        )
        self._by_line.setdefault((finding.source_line, op.type), finding)


def _forward_pass(step: StepGraph) -> list[TracedOp]:
    """Return the forward ops. Those that only the backward pass reads count as fetched."""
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
