"""Reports a model that exceeds the device's memory, or a limit in the options."""

from __future__ import annotations

from collections.abc import Iterator

from npu_bridge.check.report.findings import ERROR, Finding
from npu_bridge.check.rules.rule import Rule


class Memory(Rule):
    is_for_converted_models = True

    def findings(self) -> Iterator[Finding]:
        for shortfall in self.checked.session.memory.needs().shortfalls():
            remedy = "Use a smaller batch or model, or raise the limit if an option sets it."
            yield Finding("memory", ERROR, shortfall, remedy, self.checked.opened_at)
