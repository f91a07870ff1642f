"""Reports variables that a step still updates when loss scaling skips it."""

from __future__ import annotations

from collections.abc import Iterator

from npu_bridge.check.report.findings import NOTE, WARNING, Finding
from npu_bridge.check.rules.rule import CheckedSession, Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.engine.observers import skips

_REMEDY = (
    "Keep the forward pass in range. Or make the updates only in a good step: build them in a "
    "tf.cond on {}."
)


class SkippedState(Rule):
    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        self._steps: dict[frozenset[str], tuple[StepGraph, dict[str, str]]] = {}

    def watch(self, step: StepGraph) -> None:
        updates = skips.unguarded_updates(step.subgraph)
        if updates:
            self._steps.setdefault(frozenset(updates), (step, updates))

    def findings(self) -> Iterator[Finding]:
        for step, updates in self._steps.values():
            after_overflow = step.downstream(self.checked.overflowing)
            spoilt = {op: variable for op, variable in updates.items() if op in after_overflow}
            name = next(iter(spoilt or updates))
            effect = (
                "Values overflow on the way there, so that state would be spoilt."
                if spoilt
                else "No value overflowed on the way there, but one that does would spoil it."
            )
            message = (
                f"A step that loss scaling skips still updates "
                f"{skips.listed((spoilt or updates).values())}, as it does all state outside the "
                f"optimizer, such as batch norm's moving statistics. {effect}"
            )
            grade = WARNING if spoilt else NOTE
            verdict = self.checked.worded("overflow_status_reduce_all", "last_step_finite")
            yield step.finding(name, "skipped-step-state", grade, message, _REMEDY.format(verdict))
