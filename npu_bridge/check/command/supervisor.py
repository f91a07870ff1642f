"""Runs the job behind a guard, and gathers its processes' reports."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import npu_bridge
from npu_bridge.base.environment import snapshot, variable
from npu_bridge.base.messages import must_be
from npu_bridge.check.command.project_settings import ProjectSettings
from npu_bridge.check.report import protocol, two_chips
from npu_bridge.check.report.findings import ERROR, Finding, Report
from npu_bridge.check.sandbox.guard import Command
from npu_bridge.graph import card_ops
from npu_bridge.launch.activation import STARTUP_VARIABLE
from npu_bridge.launch.command import prepare
from npu_bridge.runtime.chips import ASCEND_910, Chip
from npu_bridge.runtime.machine import SOC_VARIABLE

#: The first guard that the machine allows is used.
_GUARDS = ("overlay", "landlock")


class UnprotectedError(RuntimeError):
    """This machine has no way to keep a script from changing files."""


def check(
    words: Sequence[str],
    settings: ProjectSettings,
    *,
    keep: Path | None = None,
    unprotected: bool = False,
) -> Report:
    """Check the command `words`, as ``npu-bridge run`` takes it. Its output goes to stderr."""
    if keep is not None and os.path.lexists(keep) and (not keep.is_dir() or any(keep.iterdir())):
        raise ValueError(must_be("--keep", "a folder that is new or empty", str(keep)))
    chips = settings.chips()
    if len(chips) < 2:
        return _check_on(next(iter(chips), None), words, settings, keep, unprotected)
    before, after = (
        _check_on(chip, words, settings, keep and keep / chip.name, unprotected) for chip in chips
    )
    return two_chips.joined(chips[0], before, chips[1], after)


def _check_on(
    chip: Chip | None,
    words: Sequence[str],
    settings: ProjectSettings,
    keep: Path | None,
    unprotected: bool,
) -> Report:
    shown = chip or ASCEND_910
    card_ops.table(shown)  # A table that cannot be read is no fault of the script's.
    private = _private_folder()
    try:
        reports = private / "reports"
        reports.mkdir()
        # The launcher must not fill a cache in the working folder.
        is_inside = _is_in_project(variable("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        line, environment = prepare(list(words), reports / "cache" if is_inside else None)
        if _skips_startup_code(line):
            raise ValueError("Python's -E, -I and -S would run the script in full, and unchecked")
        if settings.ranks is not None:
            line = [sys.executable, "-m", "npu_bridge", "run", "-n", str(settings.ranks), *words]
        environment |= {
            STARTUP_VARIABLE: "npu_bridge.check.script.process:start",
            protocol.FOLDER_VARIABLE: str(reports),
            protocol.STEPS_VARIABLE: str(settings.steps),
            "NPU_BRIDGE_PRECISION": "device",
            SOC_VARIABLE: chip.name if chip else "",
        }
        command = Command(line, environment, os.getcwd(), str(private))
        guards = ["none"] if unprotected else _GUARDS
        outcome = _run_guarded(command, guards, keep, settings.time_limit)
        report = protocol.receive(reports, outcome["prefix"])
        report.guard = outcome["guard"]
        if chip or not report.chips:
            report.chips = {shown.name: card_ops.origin(shown)} | report.chips
        if outcome["is_late"]:
            message = f"The job was ended at its time limit of {settings.time_limit:g} s."
            remedy = "Raise the limit, lower --steps, or give the script less data."
            report.add(Finding("time-limit", ERROR, message, remedy))
        status = 0 if protocol.count_stops(reports) else outcome["status"]
        is_shortened = protocol.has_flag(reports, protocol.SHORTENED)
        return settings.applied_to(protocol.conclude(report, status, is_shortened))
    finally:
        # TemporaryDirectory would follow a working copy's links to change their modes.
        shutil.rmtree(private, ignore_errors=True)


def _is_in_project(path: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(Path.cwd())


def _private_folder() -> Path:
    """Make the check's temporary folder, outside the working folder if that can be done."""
    candidates = (variable("TMPDIR"), "/tmp", "/var/tmp")
    usable = [path for path in candidates if os.path.isdir(path) and os.access(path, os.W_OK)]
    parent = min(usable, key=_is_in_project, default=None)
    return Path(os.path.realpath(tempfile.mkdtemp(prefix="npu-bridge-check-", dir=parent)))


def _skips_startup_code(command: list[str]) -> bool:
    """Whether `command` starts a Python that ignores the launcher's start-up code."""
    flags = itertools.takewhile(lambda word: word.startswith("-") and word != "-m", command[1:])
    is_python = Path(command[0]).name.startswith("python")
    return is_python and any(re.match(r"-[bBdOqsuv]*[EIS]", flag) for flag in flags)


def _run_guarded(
    command: Command, guards: Sequence[str], keep: Path | None, time_limit: float | None
) -> dict[str, Any]:
    refusals = []
    task = {
        "command": command._asdict(),
        "keep": keep and str(keep.absolute()),
        "time_limit": time_limit,
    }
    for guard in guards:
        outcome = _call_runner(task | {"guard": guard})
        if "errno" in outcome:
            raise OSError(outcome["errno"], os.strerror(outcome["errno"]), outcome["file"])
        if "unavailable" not in outcome:
            return outcome | {"guard": guard}
        refusals.append(f"{guard}: {outcome['unavailable']}")
    raise UnprotectedError(
        "This machine has no way to keep the script from changing your files "
        f"({'; '.join(refusals)}), so nothing was run. --unprotected runs it all the same."
    )


def _call_runner(task: dict[str, Any]) -> dict[str, Any]:
    stdin = os.dup(0)
    try:
        runner = subprocess.Popen(
            [sys.executable, "-m", "npu_bridge.check.command.runner"],
            cwd=Path(npu_bridge.__file__).parents[1],  # The user's modules must not hide ours.
            env=snapshot() | {"NPU_BRIDGE_PREFIX": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[stdin],
            start_new_session=True,
            text=True,
        )
    finally:
        os.close(stdin)
    try:
        request = json.dumps(task | {"stdin": stdin, "supervisor": os.getpid()})
        answer, _ = runner.communicate(request)
    finally:
        runner.terminate()
        runner.wait()
    if runner.returncode:
        raise RuntimeError(f"the check's own process ended with status {runner.returncode}")
    return dict(json.loads(answer))
