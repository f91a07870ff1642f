"""How the processes of a checked script report to the command, and how the reports add up."""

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

#: Marks in that folder: a loop has been cut short; the job is about to be killed.
SHORTENED, OVER = "shortened", "over"
TO_PORT = (
    "Port it with npu-bridge convert. By hand, import npu_bridge.npu_init, or add an NpuOptimizer "
    "to the session's config."
)

_FAILURES = ("script-failed", "bad-option", "time-limit", CRASH)
#: A shell reports a signal as a status from here on.
_KILLED = 128


def mark(folder: Path, name: str) -> None:
    with contextlib.suppress(OSError):  # This process may have outlived the command.
        (folder / name).touch()


def is_marked(folder: Path, name: str) -> bool:
    return (folder / name).exists()


def cuts(folder: Path) -> int:
    """How often a script has been ended early. The ranks of one job count once."""
    return next(number for number in itertools.count() if not is_marked(folder, f"cut-{number}"))


def mark_cut(folder: Path, earlier: int) -> None:
    mark(folder, f"cut-{earlier}")


def send(folder: Path, report: Report, steps: rank_steps.RankSteps | None) -> None:
    if folder.is_dir():  # Else this process has outlived the command.
        rank = 0 if steps is None else steps.rank
        stem = f"{time.time_ns()}-{secrets.token_hex(8)}-{rank}"
        if steps is not None:
            files.write_json(folder / f"{stem}.steps", dataclasses.asdict(steps))
        files.write_text(folder / f"{stem}.json", report.to_json())


def receive(folder: Path, prefix: str) -> Report:
    """`prefix` is what the script saw in front of the real paths."""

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
    report.findings = list(_in_the_light_of_all(report))
    return report


def _in_the_light_of_all(report: Report) -> Iterator[Finding]:
    failures = [found for found in report.findings if found.kind == "script-failed"]
    followers = [found for found in failures if "CollectiveError" in found.message]
    for finding in report.findings:
        if finding.kind == "no-device" and (report.training_steps or report.inference_steps):
            yield dataclasses.replace(finding, grade=WARNING)
        elif finding.kind == "not-trained" and report.training_steps:
            continue
        elif finding not in followers or followers == failures:
            yield finding


def after_a_cut(finding: Finding, grade: str) -> Finding:
    """An evaluation, say, may fail only because the training before it was short."""
    if finding.kind != "script-failed":
        return finding
    remedy = (
        "None, if it needs what the job would have done with more steps. The rest is unchecked."
    )
    return dataclasses.replace(finding, grade=grade, remedy=remedy)


def conclude(report: Report, status: int, is_shortened: bool = False) -> Report:
    """Make sure that a script which failed, or ran no step, does not pass as clean."""
    kinds = {finding.kind for finding in report.findings}
    if not kinds.isdisjoint(_FAILURES):
        return report
    if status:
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        failure = Finding("script-failed", ERROR, f"The script {how}.", "See its output.")
        is_a_verdict = is_shortened and 0 < status < _KILLED
        report.add(after_a_cut(failure, WARNING) if is_a_verdict else failure)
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
