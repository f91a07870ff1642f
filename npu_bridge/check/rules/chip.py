"""Reports a job that trains on a chip which can only infer."""

from __future__ import annotations

from collections.abc import Iterator

from npu_bridge.check.report.findings import ERROR, Finding
from npu_bridge.check.rules.rule import Rule


class ChipTrains(Rule):
    def findings(self) -> Iterator[Finding]:
        chip, steps = self.checked.session.chip, self.checked.steps
        if chip and chip.training_mode is None and any(step.is_training for step in steps):
            message = f"The job trains, but the {chip.name} is a chip for inference only."
            remedy = "Train on an Ascend 910 or an Atlas A2 or A3, and convert the model with atc."
            yield Finding("chip", ERROR, message, remedy, self.checked.opened_at)
