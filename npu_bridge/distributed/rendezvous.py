"""Brings the ranks of one job together, in a folder that no other job or earlier run uses."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import os
import secrets
import shutil
import socket
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import psutil

from npu_bridge import log
from npu_bridge.distributed import interrupts
from npu_bridge.distributed.errors import CollectiveError, name_ranks
from npu_bridge.distributed.notes import read_note, write_note
from npu_bridge.distributed.place import claim_rank, meeting_place

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 20
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class Meeting:
    """The ranks, once all have arrived, and the board on which each says what it is doing."""

    def __init__(self, place: Path, folder: Path, rank: int, peers: list[dict[str, Any]]) -> None:
        #: For this run alone.
        self.folder = folder
        self._place = place
        self._rank = rank
        self._peers = peers

    def announce(self, waiting_for: str | None) -> None:
        with contextlib.suppress(OSError):
            write_note(self.folder / f"state-{self._rank}.json", {"waiting_for": waiting_for})

    def announce_loss(self) -> None:
        """Tell the others, and the launcher, that this rank fails only because another has."""
        with contextlib.suppress(OSError):
            write_note(self._place / f"follower-{self._rank}.json", {"run": self.folder.name})

    def holding_up(self, ranks: Collection[int]) -> list[int]:
        """Those that are stopped, or else those that wait for nothing."""
        others = [rank for rank in ranks if rank != self._rank]
        stopped = [rank for rank in others if self._status(rank) in _STOPPED]
        notes = {rank: read_note(self.folder / f"state-{rank}.json") for rank in others}
        return stopped or [r for r, note in notes.items() if not (note and note["waiting_for"])]

    def ended(self, ranks: Collection[int]) -> list[int]:
        """Those whose process is known to be gone."""
        return [rank for rank in ranks if self._status(rank) == psutil.STATUS_ZOMBIE]

    def ended_first(self, ranks: Collection[int]) -> list[int]:
        """Those that have ended. For one that only followed another, it is that other."""
        ended = self.ended(ranks)
        if ended and all(map(self._followed, ended)):
            ended = self.ended(range(len(self._peers)))
        return [rank for rank in ended if not self._followed(rank)]

    def leave(self) -> None:
        """The last rank to leave clears the run's folder."""
        if self._peers[self._rank]["pid"] != os.getpid():  # A forked child.
            return
        with contextlib.suppress(OSError):
            write_note(self.folder / f"left-{self._rank}.json", {})
        if len(self.ended(range(len(self._peers)))) == len(self._peers):
            shutil.rmtree(self.folder, ignore_errors=True)

    def _followed(self, rank: int) -> bool:
        note = read_note(self._place / f"follower-{rank}.json")
        return bool(note) and note["run"] == self.folder.name

    def _status(self, rank: int) -> str | None:
        peer = self._peers[rank]
        if (self.folder / f"left-{rank}.json").exists():
            return str(psutil.STATUS_ZOMBIE)
        if peer["host"] != socket.gethostname():
            return None
        try:
            return str(psutil.Process(peer["pid"]).status())
        except psutil.NoSuchProcess:
            return str(psutil.STATUS_ZOMBIE)


def meet(rank: int, size: int, timeout: float) -> Meeting:
    place = meeting_place()
    claim_rank(place, rank)
    handshake, started = _Handshake(place, rank, size), time.monotonic()
    while not (meeting := handshake.attempt()):
        missing = set(range(size)) - set(handshake.seen)
        if gone := [other for other in missing if (place / f"gone-{other}.json").exists()]:
            write_note(place / f"follower-{rank}.json", {"run": None})
            raise CollectiveError(
                f"Rank {rank} has lost {name_ranks(gone)}, which ended before its first collective."
            )
        waited, trouble = time.monotonic() - started, f"{name_ranks(missing)} did not arrive"
        if waited > timeout:
            raise CollectiveError(
                f"Rank {rank} has waited {timeout:g} s for the {size} ranks of its job: {trouble}. "
                "All need the same RANK_SIZE, JOB_ID and RANK_TABLE_FILE, and each its own "
                "RANK_ID. HCCL_CONNECT_TIMEOUT sets the wait."
            )
        if waited > _QUIET_SECONDS:
            log.warn_once(f"Rank {rank} is waiting for the {size} ranks of its job: {trouble}.")
        interrupts.wait([], _POLL_SECONDS)
    for earlier in set(place.glob("run-*")) - {meeting.folder}:  # What killed runs have left.
        shutil.rmtree(earlier, ignore_errors=True)
    atexit.register(meeting.leave)
    return meeting


class _Handshake:
    """Each rank posts a random word, then a digest of all the words that it sees.

    They have met when the digests agree. What a killed run left cannot hold this rank's word.
    """

    def __init__(self, place: Path, rank: int, size: int) -> None:
        self._place = place
        self.seen: list[int] = []
        self._rank, self._size = rank, size
        self._note = {
            "word": secrets.token_hex(16),
            "host": socket.gethostname(),
            "pid": os.getpid(),
        }
        self._posted: str | None = None

    def attempt(self) -> Meeting | None:
        place = self._place
        notes = [read_note(place / f"rank-{rank}.json") for rank in range(self._size)]
        if self._posted and self._is_taken(notes[self._rank]):
            raise CollectiveError(f"Two processes have come to {place} as rank {self._rank}.")
        notes[self._rank] = self._note
        words = " ".join(note["word"] if note else "" for note in notes)
        digest = hashlib.sha256(words.encode()).hexdigest()[:16]
        if self._posted != digest:
            write_note(place / f"rank-{self._rank}.json", self._note | {"digest": digest})
            self._posted = digest

        answers = {rank: note.get("digest") for rank, note in enumerate(notes) if note}
        self.seen = [rank for rank in answers if rank == self._rank or answers[rank] == digest]
        if len(self.seen) < self._size:
            return None
        folder = place / f"run-{digest}"
        folder.mkdir(0o700, exist_ok=True)
        return Meeting(place, folder, self._rank, notes)

    def _is_taken(self, note: Any) -> bool:
        return bool(note) and note["word"] != self._note["word"]
