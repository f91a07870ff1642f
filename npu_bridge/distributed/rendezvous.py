"""Brings the ranks of one job together, in a folder that no other job or earlier run uses."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import psutil

from npu_bridge import log
from npu_bridge.distributed import interrupts, job_matching
from npu_bridge.distributed.errors import CollectiveError, name_ranks
from npu_bridge.distributed.job_matching import Arrival
from npu_bridge.distributed.processes import ProcessId
from npu_bridge.distributed.rendezvous_files import read_record, write_record
from npu_bridge.distributed.rendezvous_folder import folder_of_job

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 20
#: The ranks of a killed job may still be on their way out when it is started again.
_HANDOVER_SECONDS = 5
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class Rendezvous:
    """The ranks of one run, and the files in which each records its state for the others."""

    def __init__(self, folder: Path, rank: int, peers: list[ProcessId]) -> None:
        #: No other run uses it.
        self.folder = folder
        self._rank = rank
        self._peers = peers

    def record_wait(self, link: str | None) -> None:
        """Record which link this rank is waiting on, or None when the wait is over."""
        self._record("state", waits_on=link)

    def record_secondary_failure(self) -> None:
        """Tell the others, and the launcher, that this rank fails only because another has."""
        self._record("follower")

    def waits_on(self, rank: int) -> str | None:
        record = read_record(self.folder / f"state-{rank}.json")
        return record["waits_on"] if record else None

    def stalled(self, ranks: Collection[int]) -> list[int]:
        """The ranks that the others wait for: stopped ones, or else those not in a collective."""
        others = [rank for rank in ranks if rank != self._rank]
        stopped = [rank for rank in others if self._peers[rank].status() in _STOPPED]
        return stopped or [rank for rank in others if not self.waits_on(rank)]

    def ended(self, ranks: Collection[int]) -> list[int]:
        """The ranks whose process is known to be gone."""
        return [r for r in ranks if self._has_recorded("left", r) or self._peers[r].has_ended()]

    def ended_first(self, ranks: Collection[int]) -> list[int]:
        """The ranks that have ended on their own, and not because another rank failed."""
        ended = self.ended(ranks)
        if ended and all(self._has_recorded("follower", rank) for rank in ended):
            ended = self.ended(range(len(self._peers)))
        return [rank for rank in ended if not self._has_recorded("follower", rank)]

    def leave(self) -> None:
        """Record that this rank has ended. The last of a job that went well removes its folder."""
        if self._peers[self._rank].pid != os.getpid():  # A forked child.
            return
        self._record("left")
        ranks = range(len(self._peers))
        if len(self.ended_first(ranks)) == len(ranks):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _record(self, event: str, **content: object) -> None:
        with contextlib.suppress(OSError):
            write_record(self.folder / f"{event}-{self._rank}.json", content)

    def _has_recorded(self, event: str, rank: int) -> bool:
        return (self.folder / f"{event}-{rank}.json").exists()


def meet(rank: int, size: int, timeout: float) -> Rendezvous:
    """Wait until all `size` ranks of this process's job have come."""
    job_folder = folder_of_job()
    handshake, started = _Handshake(job_folder, rank, size), time.monotonic()
    try:
        while not (rendezvous := handshake.attempt()):
            missing = handshake.missing()
            if gone := [other for other in missing if (job_folder / f"gone-{other}.json").exists()]:
                write_record(job_folder / f"follower-{rank}.json", {})
                raise CollectiveError(
                    f"Rank {rank} has lost {name_ranks(gone)}, which ended before its first "
                    "collective."
                )
            waited = time.monotonic() - started
            if waited > timeout:
                raise CollectiveError(
                    f"Rank {rank} has waited {timeout:g} s for the {size} ranks of its job: "
                    f"{handshake.describe_missing()} All need the same RANK_SIZE, JOB_ID and "
                    "RANK_TABLE_FILE, and each its own RANK_ID. HCCL_CONNECT_TIMEOUT sets the wait."
                )
            if waited > _QUIET_SECONDS:
                log.warn_once(
                    f"Rank {rank} is waiting for the {size} ranks of its job: "
                    + handshake.describe_missing()
                )
            interrupts.wait([], _POLL_SECONDS)
    except BaseException:
        handshake.withdraw()
        raise
    atexit.register(handshake.withdraw)
    atexit.register(rendezvous.leave)
    return rendezvous


class _Handshake:
    """One rank's side of the protocol by which the ranks of a job find each other.

    Each rank writes an arrival file, and joins the rank 0 of its own job. Rank 0 lists the ranks
    once all have joined it. Its random token keeps out the files that a killed run left.
    """

    def __init__(self, job_folder: Path, rank: int, size: int) -> None:
        self._job_folder, self._size = job_folder, size
        self._own = Arrival.own(rank)
        self._path = job_folder / f"arrival-{self._own.token}.json"
        #: By token, when each arrival had last been posted at the time it was first seen.
        self._first_posted: dict[str, int] = {}
        self._arrivals: list[Arrival] = []
        self._refuse_duplicate()
        self._remove_ended_runs()

    def attempt(self) -> Rendezvous | None:
        """Take one step of the protocol. Returns None until all ranks have arrived."""
        self._arrivals = self._live_arrivals()
        own = self._own
        if own.rank == 0:
            joined = sorted([own, *self._joined()], key=lambda arrival: arrival.rank)
            ranks = [arrival.rank for arrival in joined]
            if repeated := {rank for rank in ranks if ranks.count(rank) > 1}:
                raise _rank_in_use_error(name_ranks(repeated))
            if len(joined) == self._size:
                self._own = own._replace(leader=own.token)
                self._folder().mkdir(0o700)
                listed = {arrival.token: arrival.process for arrival in joined}
                write_record(self._folder() / "ranks.json", {"members": listed})
        elif not self._members() and own.leader not in [a.token for a in self._arrivals]:
            leader = job_matching.choose_leader(own, self._arrivals)
            self._own = own._replace(leader=leader.token if leader else None)
        write_record(self._path, {"arrival": self._own, "posted": time.monotonic_ns()})
        if not (members := self._members()):
            return None
        if own.token not in members:
            raise _rank_in_use_error(name_ranks([own.rank]))
        return Rendezvous(self._folder(), own.rank, [ProcessId(*p) for p in members.values()])

    def missing(self) -> set[int]:
        has_leader = self._own.rank == 0 or self._own.leader
        present = self._joined() if has_leader else [a for a in self._arrivals if a.rank]
        seen = {self._own.rank, *(arrival.rank for arrival in present)}
        return set(range(1 if has_leader else 0, self._size)) - seen

    def describe_missing(self) -> str:
        """Say who is missing, and whether a process of another job has a missing rank."""
        missing = self.missing()
        text = f"{name_ranks(missing)} did not arrive."
        for other in self._arrivals:
            if other.rank in missing and other.leader is None:
                return text + (
                    f" Process {other.process.pid} waits as rank {other.rank}, but was started in "
                    "another way, so it counts as another job's. If it is this job's, give all the "
                    "ranks a JOB_ID that no other job has."
                )
        return text

    def withdraw(self) -> None:
        if self._own.process.pid == os.getpid():  # Not in a forked child.
            self._path.unlink(missing_ok=True)

    def _folder(self) -> Path:
        return self._job_folder / f"run-{self._own.leader}"

    def _members(self) -> dict[str, list[Any]]:
        """The job's processes by token, in the order of their ranks. Empty until all arrive."""
        record = read_record(self._folder() / "ranks.json")
        return record["members"] if record else {}

    def _joined(self) -> list[Arrival]:
        leader = self._own.leader or self._own.token
        return [arrival for arrival in self._arrivals if arrival.leader == leader]

    def _live_arrivals(self) -> list[Arrival]:
        """The arrivals of the other live processes.

        A process on another machine counts as alive once it has written its file again.
        """
        live = []
        for path in self._job_folder.glob("arrival-*.json"):
            if path == self._path or not (record := read_record(path)):
                continue
            arrival = Arrival(*record["arrival"])
            arrival = arrival._replace(process=ProcessId(*arrival.process))
            first_posted = self._first_posted.setdefault(arrival.token, record["posted"])
            if arrival.process.has_ended():
                path.unlink(missing_ok=True)
            elif arrival.process.is_visible or record["posted"] != first_posted:
                live.append(arrival)
        return live

    def _refuse_duplicate(self) -> None:
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                if not any(job_matching.is_duplicate(self._own, a) for a in self._live_arrivals()):
                    return
            if time.monotonic() > deadline:
                raise _rank_in_use_error(name_ranks([self._own.rank]))
            time.sleep(_POLL_SECONDS)

    def _remove_ended_runs(self) -> None:
        for path in self._job_folder.glob("run-*/ranks.json"):
            record = read_record(path)
            if record and all(ProcessId(*p).has_ended() for p in record["members"].values()):
                shutil.rmtree(path.parent, ignore_errors=True)


def _rank_in_use_error(ranks: str) -> CollectiveError:
    return CollectiveError(
        f"Another process is already {ranks} of this job. Each rank needs its own RANK_ID, and "
        "jobs that are started in the same way each need their own JOB_ID."
    )
