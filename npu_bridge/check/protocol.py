"""How the processes of a checked script report to the command, and how the reports add up."""

from __future__ import annotations

import os
from pathlib import Path

from npu_bridge.check.findings import ERROR, Finding, Report

#: The environment variables that hold the check's private folder, and the number of steps.
FOLDER_VARIABLE = "NPU_BRIDGE_CHECK_FOLDER"
STEPS_VARIABLE = "NPU_BRIDGE_CHECK_STEPS"

_FINISHED = "finished"
_FAILURES = ("script-failed", "bad-option")


def send(folder: str, report: Report, *, is_final: bool) -> None:
    """`is_final` says that enough steps have run, so the whole job may be ended."""
    if not os.path.isdir(folder):  # A process that has outlived the command.
        return
    draft = Path(folder, f"{os.getpid()}.draft")
    draft.write_text(report.to_json())
    draft.replace(draft.with_suffix(".report"))
    if is_final:
        Path(folder, _FINISHED).touch()


def is_finished(folder: str) -> bool:
    return Path(folder, _FINISHED).exists()


def receive(folder: str) -> Report:
    report = Report()
    for path in sorted(Path(folder).glob("*.report")):
        report.merge(Report.from_json(path.read_text()))
    return report


def conclude(report: Report, status: int) -> Report:
    """Make sure that a script which failed, or ran no step, does not pass as clean."""
    kinds = {finding.kind for finding in report.findings}
    if not kinds.isdisjoint(_FAILURES):
        return report
    if status:
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        report.add(Finding("script-failed", ERROR, f"The script {how}.", "See its output."))
    elif "not-trained" in kinds or report.training_steps or report.inference_steps:
        pass
    elif report.sessions:
        message = "The script ran no step of a model on the device, so nothing has been checked."
        remedy = "Give it the arguments for a job that is not finished yet, and its data."
        report.add(Finding("no-steps", ERROR, message, remedy))
    else:
        message = "The script opened no session on the device, so nothing has been checked."
        remedy = "Import npu_bridge.npu_init, or add an NpuOptimizer to the session's config."
        report.add(Finding("no-device", ERROR, message, remedy))
    return report
