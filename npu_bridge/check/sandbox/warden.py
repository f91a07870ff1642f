"""The process that sets up a guard, runs the command behind it, and leaves nothing of it behind.

It does so also when the check itself is killed. It reads its task from standard input, and answers
on standard output, both in JSON.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from npu_bridge.check import protocol
from npu_bridge.check.sandbox.guard import Guard, Order, libc
from npu_bridge.check.sandbox.overlay import Overlay
from npu_bridge.check.sandbox.working_copy import WorkingCopy

_GUARDS = {"overlay": Overlay, "Landlock": WorkingCopy, "none": Guard}
_ADOPT_ORPHANS, _DETACH = 36, 2
_POLL_SECONDS = 0.05
#: A shell may wait for what a whole training would have done, or leave a ``tail -f`` behind. This
#: is how long a job may idle, by whether its command has ended and whether a script was cut.
_IDLE_SECONDS = {(False, False): math.inf, (False, True): 60, (True, False): 600, (True, True): 15}
#: A job that takes less of a core is idle.
_BUSY_SHARE = 0.1
#: A shell may also start its training again and again.
_MOST_CUTS = 20
_LAST_WORDS_SECONDS = 3


def main(task: dict[str, Any]) -> dict[str, Any]:
    order = Order(**task["order"])
    scratch = Path(order.outbox, task["guard"])
    scratch.mkdir()
    try:
        if task["guard"] != "none" and sys.platform != "linux":
            return {"unavailable": "It takes Linux"}
        try:
            guard = _GUARDS[task["guard"]](order, scratch)
        except (OSError, RuntimeError) as error:
            return {"unavailable": getattr(error, "strerror", None) or str(error)}
        if guard.prefix:
            _say(
                "this machine allows no overlay, so the script can write only to a copy of its "
                "folder."
            )
        deadline = time.monotonic() + (task["time_limit"] or math.inf)
        status, is_late = _run(guard, task["stdin"], task["supervisor"], deadline)
        if task["keep"]:
            _keep(guard, Path(order.folder), Path(task["keep"]))
        return {"status": status, "is_late": is_late, "prefix": guard.prefix}
    except OSError as error:
        return {"errno": error.errno, "file": error.filename and str(error.filename)}
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if os.getppid() != task["supervisor"]:
            _clear(Path(order.outbox))


def _clear(outbox: Path) -> None:
    """Not as one tree: here, real files are mounted below it."""
    shutil.rmtree(outbox / "reports", ignore_errors=True)
    for entry in outbox.iterdir():
        with contextlib.suppress(OSError):
            while True:  # Mounts may lie on top of each other.
                libc("umount2", entry, _DETACH)
        with contextlib.suppress(OSError):
            entry.rmdir()
    outbox.rmdir()


def _run(guard: Guard, stdin: int, supervisor: int, deadline: float) -> tuple[int, bool]:
    command, environment, folder, outbox = guard.order
    if sys.platform == "linux":
        libc("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
    try:
        job = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=stdin,
            stdout=sys.stderr,
            start_new_session=True,
            preexec_fn=guard.enter,
        )
        return _wait(job.pid, Path(outbox, "reports"), supervisor, deadline)
    finally:
        until = time.monotonic() + 10  # One that has changed its user cannot be killed.
        while (family := psutil.Process().children(recursive=True)) and time.monotonic() < until:
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(family, _POLL_SECONDS)


def _wait(command: int, reports: Path, supervisor: int, deadline: float) -> tuple[int, bool]:
    """For the command and its background jobs. Gives its status, and whether time ran out."""
    status: int | None = None
    busy_at = looked_at = time.monotonic()
    used = 0.0
    while os.getppid() == supervisor:
        try:
            ended, how = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            break
        if ended == command:
            status = os.waitstatus_to_exitcode(how)
        if ended:
            continue
        time.sleep(_POLL_SECONDS)
        cuts, now = protocol.cuts(reports), time.monotonic()
        if now > looked_at + 1:
            before, used, looked_at = used, _cpu_seconds(), now
            busy_at = now if abs(used - before) > _BUSY_SHARE else busy_at
        if now > deadline:
            _call_in(reports)
            return 0, True
        is_cut = cuts > 0 or protocol.is_marked(reports, protocol.SHORTENED)
        if now - busy_at > _IDLE_SECONDS[status is not None, is_cut]:
            _say(f"the job has been idle for {now - busy_at:.0f} s, and is ended.")
            _call_in(reports)
            break
        if cuts >= _MOST_CUTS:
            _say(f"the job has started {cuts} scripts on the device, and is ended.")
            break
    return status or 0, False


def _call_in(reports: Path) -> None:
    """Give the scripts a moment to send what they have found."""
    protocol.mark(reports, protocol.OVER)
    psutil.wait_procs(psutil.Process().children(), _LAST_WORDS_SECONDS)


def _cpu_seconds() -> float:
    total = os.times().children_user + os.times().children_system
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def _keep(guard: Guard, folder: Path, destination: Path) -> None:
    for meant, file in guard.written():
        if "__pycache__" not in meant.parts:
            is_inside = meant.is_relative_to(folder)
            name = meant.relative_to(folder) if is_inside else "elsewhere" / meant.relative_to("/")
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, destination / name)


def _say(message: str) -> None:
    print(f"npu-bridge check: {message}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(json.dumps(main(json.load(sys.stdin))))
