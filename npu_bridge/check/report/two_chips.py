"""Joins the reports of one job on two chips, and says what changes from the first to the second."""

from __future__ import annotations

import dataclasses

from npu_bridge.base.messages import count
from npu_bridge.check.report.findings import Finding, Report
from npu_bridge.runtime import Chip, chips


def joined(old: Chip, before: Report, new: Chip, after: Report) -> Report:
    """Return the second report, with the findings of both. Those of just one chip name it."""
    gone = _only(before.findings, after.findings, old)
    come = _only(after.findings, before.findings, new)
    both = [found for found in after.findings if _key(found) not in map(_key, come)]
    findings = f"Findings: {len(gone)} go, {len(come)} come, and {count(len(both), 'other')} stay"
    return dataclasses.replace(
        after,
        findings=[*come, *gone, *both],
        ignored=[*after.ignored, *_only(before.ignored, after.ignored, old)],
        chips=before.chips | after.chips,
        changes=[*chips.differences(old, new), findings],
        mixlist=after.mixlist or before.mixlist,
    )


def _only(findings: list[Finding], others: list[Finding], chip: Chip) -> list[Finding]:
    known = set(map(_key, others))
    return [dataclasses.replace(f, only_on=chip.name) for f in findings if _key(f) not in known]


def _key(finding: Finding) -> object:
    """Identify a finding, whose figures may differ between the runs."""
    has_place = finding.op or finding.source_line
    return finding.kind, finding.grade, finding.op, finding.source_line, has_place or finding.remedy
