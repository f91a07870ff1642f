"""Passes reports and flags between the job's processes and the command, through a folder."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from npu_bridge.base import files, stored
from npu_bridge.check.report import rank_steps
from npu_bridge.check.report.findings import CRASH, ERROR, WARNING, Finding, Report

#: The environment variables that hold the folder for reports, and the number of steps.
FOLDER_VARIABLE = "NPU_BRIDGE_CHECK_FOLDER"
STEPS_VARIABLE = "NPU_BRIDGE_CHECK_STEPS"

#: Flags (empty files in that folder): a loop has been cut short; the job is about to be killed.
SHORTENED, ENDING = "shortened", "ending"
TO_PORT = (
    "Port it with npu-bridge convert. By hand, import npu_bridge.npu_init, and open each session "
    "with config=npu_config_proto()."
)

_FAILURES = ("script-failed", "bad-option", "time-limit", CRASH)
#: A shell reports a signal as this status plus the signal's number.
_KILLED = 128


def set_flag(folder: Path, name: str) -> None:
    with contextlib.suppress(OSError):  # This process may have outlived the command.
        (folder / name).touch()


def has_flag(folder: Path, name: str) -> bool:
    return (folder / name).exists()


def count_stops(folder: Path) -> int:
    """Return how often the check has stopped a script. The ranks of one job count once."""
    return next(number for number in itertools.count() if not has_flag(folder, f"stop-{number}"))


def record_stop(folder: Path, earlier: int) -> None:
    set_flag(folder, f"stop-{earlier}")


def send(folder: Path, report: Report, steps: rank_steps.RankSteps | None) -> None:
    if folder.is_dir():  # Else this process has outlived the command.
        rank = 0 if steps is None else steps.rank
        stem = f"{time.time_ns()}-{secrets.token_hex(8)}-{rank}"
        if steps is not None:
            files.write_json(folder / f"{stem}.steps", dataclasses.asdict(steps))
        files.write_text(folder / f"{stem}.json", report.to_json())


def receive(folder: Path, prefix: str) -> Report:
    """Merge the reports in `folder`, and remove the working copy's `prefix` from their paths."""

    def texts(suffix: str) -> Iterator[tuple[str, str]]:
        for path in sorted(folder.glob(f"[0-9]*{suffix}")):
            rank = path.stem.rpartition("-")[2]
            yield rank, path.read_text().replace(json.dumps(prefix)[1:-1], "")

    report, by_rank = Report(), defaultdict[str, Report](Report)
    for rank, text in texts(".json"):
        part = Report.from_json(text)
        report.merge(part)
        by_rank[rank].merge(part)
    # The ranks take their steps together.
    report.training_steps = max((r.training_steps for r in by_rank.values()), default=0)
    report.inference_steps = max((r.inference_steps for r in by_rank.values()), default=0)
    steps = (
        stored.checked(rank_steps.RankSteps, json.loads(t), "steps") for _, t in texts(".steps")
    )
    for finding in rank_steps.differences(steps):
        report.add(finding)
    report.findings = list(_reconciled(report))
    return report


def _reconciled(report: Report) -> Iterator[Finding]:
    """Yield the findings, less those that other processes' results explain or contradict."""
    failures = [found for found in report.findings if found.kind == "script-failed"]
    secondary = [found for found in failures if "CollectiveError" in found.message]
    for finding in report.findings:
        if finding.kind == "no-device" and (report.training_steps or report.inference_steps):
            if finding.source_line:  # Else it is about a script that does not train at all.
                yield dataclasses.replace(finding, grade=WARNING)
        elif finding.kind == "not-trained" and report.training_steps:
            continue
        elif finding not in secondary or secondary == failures:
            yield finding


def downgraded(finding: Finding, grade: str) -> Finding:
    """Lower a script's failure to `grade`, since it may come from the shortened training."""
    if finding.kind != "script-failed":
        return finding
    remedy = (
        "None, if it needs more steps than the check has run. What follows is unchecked: raise "
        "--steps to reach it."
    )
    return dataclasses.replace(finding, grade=grade, remedy=remedy)


def conclude(report: Report, status: int, is_shortened: bool = False) -> Report:
    """Add a finding if the script failed or ran no step, and no finding says so yet."""
    kinds = {finding.kind for finding in report.findings}
    if not kinds.isdisjoint(_FAILURES):
        return report
    if status:
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        failure = Finding("script-failed", ERROR, f"The script {how}.", "See its output.")
        may_need_more_steps = is_shortened and 0 < status < _KILLED
        report.add(downgraded(failure, WARNING) if may_need_more_steps else failure)
    elif kinds & {"not-trained", "no-device"} or report.training_steps or report.inference_steps:
        pass
    elif report.sessions:
        message = "The script ran no step of a model on the device, so nothing has been checked."
        remedy = "Give it the arguments for a job that is not finished yet, and its data."
        report.add(Finding("no-steps", ERROR, message, remedy))
    else:
        message = "The script opened no session on the device, so nothing has been checked."
        report.add(Finding("no-device", ERROR, message, TO_PORT))
    return report
