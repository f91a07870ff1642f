"""How the processes of a checked script report to the command, and how the reports add up."""

from __future__ import annotations

import dataclasses
import itertools
import json
import secrets
from pathlib import Path

from npu_bridge.base import files
from npu_bridge.check.findings import ERROR, NOTE, Finding, Report

#: The environment variables that hold the folder for reports, and the number of steps.
FOLDER_VARIABLE = "NPU_BRIDGE_CHECK_FOLDER"
STEPS_VARIABLE = "NPU_BRIDGE_CHECK_STEPS"

_FAILURES = ("script-failed", "bad-option")


def cuts(folder: Path) -> int:
    """How often a script has been cut short. The ranks of one job count once."""
    return next(number for number in itertools.count() if not (folder / f"cut-{number}").exists())


def claim_cut(folder: Path, number: int) -> bool:
    """Whether this process is the first of those that started after `number` cuts."""
    try:
        (folder / f"cut-{number}").touch(exist_ok=False)
    except OSError:
        return False
    return True


def send(folder: Path, report: Report) -> None:
    if folder.is_dir():  # Else this process has outlived the command.
        files.write_text(
            folder / f"{cuts(folder):03}-{secrets.token_hex(8)}.json", report.to_json()
        )


def receive(folder: Path, prefix: str) -> Report:
    """`prefix` is what the script saw in front of the real paths."""
    report = Report()
    for path in sorted(folder.glob("[0-9]*.json")):
        report.merge(Report.from_json(path.read_text().replace(json.dumps(prefix)[1:-1], "")))
    if report.training_steps:
        report.findings = [found for found in report.findings if found.kind != "not-trained"]
    return report


def after_a_cut(finding: Finding) -> Finding:
    """An evaluation, say, may fail only because the training before it did not get to save."""
    if finding.kind != "script-failed":
        return finding
    remedy = "None, if it needs what the script before it would have done with more steps."
    return dataclasses.replace(finding, grade=NOTE, remedy=remedy)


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
