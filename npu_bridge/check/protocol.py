"""How the processes of a checked script report to the command, and how the reports add up."""

from __future__ import annotations

import dataclasses
import itertools
import json
import secrets
import time
from pathlib import Path

from npu_bridge.base import files, stored
from npu_bridge.check import ranks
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


def send(folder: Path, report: Report, steps: ranks.RankSteps | None) -> None:
    if folder.is_dir():  # Else this process has outlived the command.
        stem = f"{cuts(folder):03}-{time.time_ns()}-{secrets.token_hex(8)}"
        if steps is not None:
            files.write_json(folder / f"{stem}.steps", dataclasses.asdict(steps))
        files.write_text(folder / f"{stem}.json", report.to_json())


def receive(folder: Path, prefix: str) -> Report:
    """`prefix` is what the script saw in front of the real paths."""

    def texts(suffix: str) -> list[str]:
        paths = sorted(folder.glob(f"[0-9]*{suffix}"))
        return [path.read_text().replace(json.dumps(prefix)[1:-1], "") for path in paths]

    report = Report()
    for text in texts(".json"):
        report.merge(Report.from_json(text))
    steps = (stored.checked(ranks.RankSteps, json.loads(t), "steps") for t in texts(".steps"))
    for finding in ranks.differences(steps):
        report.add(finding)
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
