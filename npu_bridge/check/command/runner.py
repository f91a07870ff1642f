"""The process that sets up a guard, runs the job behind it, and cleans up afterwards.

It cleans up even if the supervisor is killed. It reads its task from standard input and answers on
standard output, both in JSON.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from npu_bridge.check.command.job_limits import JobLimits, notify
from npu_bridge.check.sandbox.guard import Command, Guard, libc, remove
from npu_bridge.check.sandbox.overlay import Overlay
from npu_bridge.check.sandbox.working_copy import WorkingCopy

_GUARDS = {"overlay": Overlay, "landlock": WorkingCopy, "none": Guard}
_ADOPT_ORPHANS, _DETACH = 36, 2
_POLL_SECONDS, _KILL_SECONDS = 0.05, 10


def main(task: dict[str, Any]) -> dict[str, Any]:
    command = Command(**task["command"])
    scratch = Path(command.private, task["guard"])
    scratch.mkdir()
    guard = None
    try:
        if task["guard"] != "none" and sys.platform != "linux":
            return {"unavailable": "It takes Linux"}
        try:
            guard = _GUARDS[task["guard"]](command, scratch)
        except (OSError, RuntimeError) as error:
            return {"unavailable": getattr(error, "strerror", None) or str(error)}
        if guard.prefix:
            notify("this machine allows no overlay, so the script runs in a copy of its folder.")
        limits = JobLimits(Path(command.private, "reports"), task["time_limit"])
        status = _run(guard, task["stdin"], task["supervisor"], limits)
        if task["keep"]:
            _keep(guard, Path(command.folder), Path(task["keep"]))
        return {"status": status, "is_late": limits.is_late, "prefix": guard.prefix}
    except OSError as error:
        return {"errno": error.errno, "file": error.filename and str(error.filename)}
    finally:
        if guard is not None:
            guard.close()
        remove(scratch)
        if os.getppid() != task["supervisor"]:
            _remove_private(Path(command.private))


def _remove_private(private: Path) -> None:
    """Remove the check's folder entry by entry, since real files are mounted below it."""
    remove(private / "reports")
    for entry in private.iterdir():
        with contextlib.suppress(OSError):
            while True:  # Mounts may lie on top of each other.
                libc("umount2", entry, _DETACH)
        with contextlib.suppress(OSError):
            entry.rmdir()
    private.rmdir()


def _run(guard: Guard, stdin: int, supervisor: int, limits: JobLimits) -> int:
    if sys.platform == "linux":
        libc("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
    with _output() as output:
        try:
            return _wait(guard.start(stdin, output), supervisor, limits)
        finally:
            _kill_descendants()


@contextlib.contextmanager
def _output() -> Iterator[int]:
    """Yield a descriptor that leads to standard error: the terminal itself, or else a pipe.

    A file would not do. ``echo > /dev/stderr`` opens it again, and so is denied or empties it.
    """
    if os.isatty(2):
        yield 2
        return
    reader, writer = os.pipe()

    def relay() -> None:
        with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as pipe:
            while chunk := pipe.read(2**16):
                while chunk:
                    select.select([], [2], [])  # It may have been set not to block.
                    with contextlib.suppress(BlockingIOError):
                        chunk = chunk[os.write(2, chunk) :]

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield writer
    finally:
        os.close(writer)
        thread.join(_KILL_SECONDS)


def _wait(pid: int, supervisor: int, limits: JobLimits) -> int:
    """Wait for the command and its background jobs, and return the command's status."""
    status: int | None = None
    while os.getppid() == supervisor:
        try:
            ended, how = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            break
        if ended == pid:
            status = os.waitstatus_to_exitcode(how)
        if not ended:
            time.sleep(_POLL_SECONDS)
            if limits.should_end(has_command_ended=status is not None):
                break
    return 0 if limits.is_late else status or 0


def _kill_descendants() -> None:
    until = time.monotonic() + _KILL_SECONDS  # One that has changed its user cannot be killed.
    while (descendants := psutil.Process().children(recursive=True)) and time.monotonic() < until:
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, _POLL_SECONDS)


def _keep(guard: Guard, folder: Path, destination: Path) -> None:
    for meant, file in guard.written():
        if "__pycache__" not in meant.parts:
            is_inside = meant.is_relative_to(folder)
            name = meant.relative_to(folder) if is_inside else "elsewhere" / meant.relative_to("/")
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, destination / name)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(json.dumps(main(json.load(sys.stdin))))
