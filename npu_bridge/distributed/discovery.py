"""Finds the other ranks of a job that a shell loop has started on this machine.

Such ranks share no secret, and two jobs may have equal variables. So a job is the smallest circle
of processes around this one, by parentage, folder and command line, that has a process for each
rank. Each rank leaves a card with its process's identity, which a dead process cannot match.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from npu_bridge.distributed.errors import CollectiveError
from npu_bridge.distributed.notes import read_note, write_note

#: How long a process that looks like a rank, but has left no card, is waited for.
_PATIENCE = 15


class _Candidate(NamedTuple):
    process: psutil.Process
    #: Differs among the ranks of a job, and is known before they have imported anything.
    identity: str
    #: What it may share with the other ranks, the widest circle first.
    traits: list[object]
    #: Known once it has left its card.
    rank: int | None


def private_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"npu_bridge-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise CollectiveError(
            f"The ranks meet in {folder}, which must be a folder that only you can open. Remove "
            "it, or set NPU_BRIDGE_RENDEZVOUS to another."
        )
    return folder


class Discovery:
    def __init__(self, rank: int, size: int) -> None:
        #: The ranks that were waiting at the last look. One that is there twice is listed twice.
        self.seen: list[int] = []
        self._size = size
        self._folder = private_folder()
        self._me = psutil.Process()
        self._complete_since: float | None = None
        card = {"rank": rank, "variables": _job_variables(os.environ)}
        write_note(self._card(self._me), card)

    def look(self) -> Path | None:
        """The folder of this job alone, once all of its ranks are waiting."""
        circle = list(self._candidates())
        (me,) = (candidate for candidate in circle if candidate.process == self._me)
        for trait in me.traits:
            closer = [candidate for candidate in circle if trait in candidate.traits]
            if len({candidate.identity for candidate in closer}) >= self._size:
                circle = closer
        waiting = [candidate for candidate in circle if candidate.rank is not None]
        self.seen = sorted(c.rank for c in waiting if c.rank is not None)
        if self.seen != list(range(self._size)):
            self._complete_since = None
            return None

        self._complete_since = self._complete_since or time.monotonic()
        parents = {("parent", candidate.process.pid) for candidate in waiting}
        strangers = [c for c in circle if c.rank is None and parents.isdisjoint(c.traits)]
        if strangers and time.monotonic() < self._complete_since + _PATIENCE:
            return None
        names = sorted(self._card(candidate.process).name for candidate in waiting)
        return self._folder / f"job-{hashlib.sha256(' '.join(names).encode()).hexdigest()[:16]}"

    def leave(self) -> None:
        """Take this card away, and those of processes that have died."""
        self._card(self._me).unlink(missing_ok=True)
        for card in self._folder.glob("card-*.json"):
            if not psutil.pid_exists(int(card.name.split("-")[1])):
                card.unlink(missing_ok=True)

    def _card(self, process: psutil.Process) -> Path:
        # Ticks since boot. psutil's own start time shifts with the clock.
        started = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        return self._folder / f"card-{process.pid}-{started}.json"

    def _candidates(self) -> Iterator[_Candidate]:
        mine = _job_variables(os.environ)
        ancestors = self._me.parents()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                card = read_note(self._card(process))
                if card is None and (process in ancestors or "python" not in process.exe()):
                    continue
                if process.status() == psutil.STATUS_ZOMBIE:
                    continue
                variables = card["variables"] if card else _job_variables(process.environ())
                if variables["job"] == mine["job"]:
                    traits = _traits(process, variables["table"])
                    yield _Candidate(process, variables["identity"], traits, card and card["rank"])


def _job_variables(environment: Mapping[str, str]) -> dict[str, str]:
    def joined(*names: str) -> str:
        return "/".join(environment.get(name, "").strip() for name in names)

    # The launcher's default for JOB_ID counts as none: it is not there before Python starts.
    job_id = joined("JOB_ID").replace("10086", "")
    return {
        "job": f"{joined('RANK_SIZE', 'CM_WORKER_SIZE')}/{job_id}",
        "identity": joined("RANK_ID")
        if joined("RANK_ID").isdecimal()
        else joined("RANK_ID", "DEVICE_ID", "ASCEND_DEVICE_ID"),
        "table": joined("RANK_TABLE_FILE"),
    }


def _traits(process: psutil.Process, table: str) -> list[object]:
    return [
        ("table", table),
        *(("parent", parent.pid) for parent in reversed(process.parents())),
        ("group", os.getpgid(process.pid)),
        ("folder", process.cwd()),
        ("command", *process.cmdline()[1:]),
    ]
