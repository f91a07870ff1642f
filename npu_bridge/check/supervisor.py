"""The command's side of a check: it runs the script's processes, and ends them."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from npu_bridge.check import protocol
from npu_bridge.check.files.overlay import remove_empty_folders
from npu_bridge.check.findings import Mixlist, Report

_POLL_SECONDS = 0.1
_STANDARD_ERROR = 2
# Launch scripts clear their output folder with these, out of the overlay's sight.
_DISARMED = ("rm", "mv")
_DISARMED_PROGRAM = '#!/bin/sh\necho "npu-bridge check: skipped: ${0##*/} $*" >&2\n'


def check(command: Sequence[str], environment: Mapping[str, str], steps: int) -> Report:
    """`environment` must be the launcher's. All that the script prints goes to standard error."""
    with tempfile.TemporaryDirectory(prefix="npu-bridge-check-") as private:
        folder = os.path.realpath(private)
        variables = {
            **environment,
            protocol.FOLDER_VARIABLE: folder,
            protocol.STEPS_VARIABLE: str(steps),
            "NPU_BRIDGE_PRECISION": "device",
            "PATH": os.pathsep.join([_disarmed_programs(folder), environment["PATH"]]),
        }
        try:
            status = _run(command, variables, folder)
        finally:
            remove_empty_folders(folder)
        return protocol.conclude(protocol.receive(folder), status)


def _disarmed_programs(folder: str) -> str:
    programs = Path(folder, "bin")
    programs.mkdir()
    for name in _DISARMED:
        (programs / name).write_text(_DISARMED_PROGRAM)
        (programs / name).chmod(0o755)
    return str(programs)


def _run(command: Sequence[str], environment: Mapping[str, str], folder: str) -> int:
    # A shell's background jobs inherit the pipe, so it stays open until the last has ended.
    ours, theirs = os.pipe()
    with open(ours, "rb") as lifeline:
        try:
            job = subprocess.Popen(
                command,
                env=environment,
                stdout=_STANDARD_ERROR,
                pass_fds=[theirs],
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        try:
            while not protocol.is_finished(folder):
                if select.select([lifeline], [], [], _POLL_SECONDS)[0]:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        status = job.wait(_POLL_SECONDS)
                        return 0 if protocol.is_finished(folder) else status
            return 0
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(job.pid, signal.SIGKILL)
            job.wait()


def write_mixlist(content: Mixlist, wanted: Path) -> Path:
    """Write to `wanted`, or beside it if another file has that name. Gives the path."""
    text = json.dumps(content, indent=2) + "\n"
    path = wanted
    for number in itertools.count(2):
        try:
            with path.open("x") as file:
                file.write(text)
            break
        except FileExistsError:
            if path.is_file() and path.read_bytes() == text.encode():
                break
            path = wanted.with_stem(f"{wanted.stem}-{number}")
    return path.absolute()
