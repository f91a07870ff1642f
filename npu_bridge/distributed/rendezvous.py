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
from npu_bridge.distributed.rendezvous_files import read_note, write_note
from npu_bridge.distributed.rendezvous_folder import folder_of_job

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 20
#: The ranks of a killed job may still be on their way out when it is started again.
_HANDOVER_SECONDS = 5
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class Rendezvous:
    """The ranks, once all have arrived, and the files in which each says what it is doing."""

    def __init__(self, folder: Path, rank: int, peers: list[ProcessId]) -> None:
        #: For this run alone.
        self.folder = folder
        self._place = folder.parent
        self._rank = rank
        self._peers = peers

    def announce(self, link: str | None) -> None:
        """Say on which link this rank waits, if on any."""
        with contextlib.suppress(OSError):
            write_note(self.folder / f"state-{self._rank}.json", {"waits_on": link})

    def announce_loss(self) -> None:
        """Tell the others, and the launcher, that this rank fails only because another has."""
        with contextlib.suppress(OSError):
            write_note(self.folder / f"follower-{self._rank}.json", {})

    def waits_on(self, rank: int) -> str | None:
        note = read_note(self.folder / f"state-{rank}.json")
        return note["waits_on"] if note else None

    def holding_up(self, ranks: Collection[int]) -> list[int]:
        """The ranks that are stopped, or else those that wait for nothing."""
        others = [rank for rank in ranks if rank != self._rank]
        stopped = [rank for rank in others if self._peers[rank].status() in _STOPPED]
        return stopped or [rank for rank in others if not self.waits_on(rank)]

    def ended(self, ranks: Collection[int]) -> list[int]:
        """The ranks whose process is known to be gone."""
        return [r for r in ranks if self._has_noted("left", r) or self._peers[r].has_ended()]

    def ended_first(self, ranks: Collection[int]) -> list[int]:
        """The ranks that have ended. For one that only followed another, it is that other."""
        ended = self.ended(ranks)
        if ended and all(self._has_noted("follower", rank) for rank in ended):
            ended = self.ended(range(len(self._peers)))
        return [rank for rank in ended if not self._has_noted("follower", rank)]

    def leave(self) -> None:
        """Note that this rank has ended. The last of a job that went well removes its folder."""
        if self._peers[self._rank].pid != os.getpid():  # A forked child.
            return
        with contextlib.suppress(OSError):
            write_note(self.folder / f"left-{self._rank}.json", {})
        ranks = range(len(self._peers))
        if len(self.ended_first(ranks)) == len(ranks):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _has_noted(self, event: str, rank: int) -> bool:
        return (self.folder / f"{event}-{rank}.json").exists()


def meet(rank: int, size: int, timeout: float) -> Rendezvous:
    """Wait until all `size` ranks of this process's job have come."""
    place = folder_of_job()
    handshake, started = _Handshake(place, rank, size), time.monotonic()
    try:
        while not (rendezvous := handshake.attempt()):
            missing = handshake.missing()
            if gone := [other for other in missing if (place / f"gone-{other}.json").exists()]:
                write_note(place / f"follower-{rank}.json", {})
                raise CollectiveError(
                    f"Rank {rank} has lost {name_ranks(gone)}, which ended before its first "
                    "collective."
                )
            waited = time.monotonic() - started
            if waited > timeout:
                raise CollectiveError(
                    f"Rank {rank} has waited {timeout:g} s for the {size} ranks of its job: "
                    f"{handshake.trouble()} All need the same RANK_SIZE, JOB_ID and "
                    "RANK_TABLE_FILE, and each its own RANK_ID. HCCL_CONNECT_TIMEOUT sets the wait."
                )
            if waited > _QUIET_SECONDS:
                log.warn_once(
                    f"Rank {rank} is waiting for the {size} ranks of its job: {handshake.trouble()}"
                )
            interrupts.wait([], _POLL_SECONDS)
    except BaseException:
        handshake.withdraw()
        raise
    atexit.register(handshake.withdraw)
    atexit.register(rendezvous.leave)
    return rendezvous


class _Handshake:
    """Each rank posts its arrival, and joins the rank 0 that belongs with it.

    Rank 0 lists the ranks once all have joined it. Nothing that a killed run left has its token.
    """

    def __init__(self, place: Path, rank: int, size: int) -> None:
        self._place, self._size = place, size
        self._own = Arrival.own(rank)
        self._path = place / f"arrival-{self._own.token}.json"
        #: By token, when each arrival had last been posted at the time it was first seen.
        self._first_posted: dict[str, int] = {}
        self._arrivals: list[Arrival] = []
        self._refuse_duplicate()
        self._remove_ended_runs()

    def attempt(self) -> Rendezvous | None:
        self._arrivals = self._live_arrivals()
        own = self._own
        if own.rank == 0:
            joined = sorted([own, *self._joined()], key=lambda arrival: arrival.rank)
            ranks = [arrival.rank for arrival in joined]
            if repeated := {rank for rank in ranks if ranks.count(rank) > 1}:
                raise _taken(name_ranks(repeated))
            if len(joined) == self._size:
                self._own = own._replace(leader=own.token)
                self._folder().mkdir(0o700)
                listed = {arrival.token: arrival.process for arrival in joined}
                write_note(self._folder() / "ranks.json", {"members": listed})
        elif not self._members() and own.leader not in [a.token for a in self._arrivals]:
            leader = job_matching.choose_leader(own, self._arrivals)
            self._own = own._replace(leader=leader.token if leader else None)
        write_note(self._path, {"arrival": self._own, "posted": time.monotonic_ns()})
        if not (members := self._members()):
            return None
        if own.token not in members:
            raise _taken(name_ranks([own.rank]))
        return Rendezvous(self._folder(), own.rank, [ProcessId(*p) for p in members.values()])

    def missing(self) -> set[int]:
        has_leader = self._own.rank == 0 or self._own.leader
        present = self._joined() if has_leader else [a for a in self._arrivals if a.rank]
        seen = {self._own.rank, *(arrival.rank for arrival in present)}
        return set(range(1 if has_leader else 0, self._size)) - seen

    def trouble(self) -> str:
        """Say who is missing, and whether another process came in the place of one."""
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
        return self._place / f"run-{self._own.leader}"

    def _members(self) -> dict[str, list[Any]]:
        """By token and in the order of their ranks. Empty until all have come."""
        note = read_note(self._folder() / "ranks.json")
        return note["members"] if note else {}

    def _joined(self) -> list[Arrival]:
        leader = self._own.leader or self._own.token
        return [arrival for arrival in self._arrivals if arrival.leader == leader]

    def _live_arrivals(self) -> list[Arrival]:
        """The others that are alive. One that cannot be looked up shows it by posting again."""
        live = []
        for path in self._place.glob("arrival-*.json"):
            if path == self._path or not (note := read_note(path)):
                continue
            arrival = Arrival(*note["arrival"])
            arrival = arrival._replace(process=ProcessId(*arrival.process))
            first_posted = self._first_posted.setdefault(arrival.token, note["posted"])
            if arrival.process.has_ended():
                path.unlink(missing_ok=True)
            elif arrival.process.is_visible or note["posted"] != first_posted:
                live.append(arrival)
        return live

    def _refuse_duplicate(self) -> None:
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                if not any(job_matching.is_duplicate(self._own, a) for a in self._live_arrivals()):
                    return
            if time.monotonic() > deadline:
                raise _taken(name_ranks([self._own.rank]))
            time.sleep(_POLL_SECONDS)

    def _remove_ended_runs(self) -> None:
        for path in self._place.glob("run-*/ranks.json"):
            note = read_note(path)
            if note and all(ProcessId(*p).has_ended() for p in note["members"].values()):
                shutil.rmtree(path.parent, ignore_errors=True)


def _taken(ranks: str) -> CollectiveError:
    return CollectiveError(
        f"Another process is already {ranks} of this job. Each rank needs its own RANK_ID, and "
        "jobs that are started in the same way each need their own JOB_ID."
    )
