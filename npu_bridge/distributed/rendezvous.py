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
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import psutil

from npu_bridge import log
from npu_bridge.distributed import interrupts
from npu_bridge.distributed.discovery import Discovery
from npu_bridge.distributed.errors import CollectiveError, name_ranks
from npu_bridge.distributed.notes import read_note, write_note

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 20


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

    def not_waiting(self, ranks: Collection[int]) -> list[int]:
        notes = {rank: read_note(self.folder / f"state-{rank}.json") for rank in ranks}
        idle = [rank for rank, note in notes.items() if not (note and note["waiting_for"])]
        return [rank for rank in idle if rank != self._rank]

    def ended_first(self, ranks: Collection[int]) -> list[int]:
        """Those whose process is known to be gone, and not because of another's failure."""
        return [rank for rank in ranks if self._has_ended(rank) and not self._followed(rank)]

    def _followed(self, rank: int) -> bool:
        note = read_note(self._place / f"follower-{rank}.json")
        return bool(note) and note["run"] == self.folder.name

    def _has_ended(self, rank: int) -> bool:
        peer = self._peers[rank]
        if peer["host"] != socket.gethostname():
            return False
        try:
            return bool(psutil.Process(peer["pid"]).status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True


def meet(rank: int, size: int, timeout: float) -> Meeting:
    given = os.environ.get("NPU_BRIDGE_RENDEZVOUS", "").strip()
    discovery = None if given else Discovery(rank, size)
    handshake = _Handshake(rank, size)
    started = time.monotonic()
    try:
        while True:
            # A peer that has met the others takes its card away, so the last place still holds.
            place = (
                Path(given).absolute() if discovery is None else discovery.look() or handshake.place
            )
            if place is not None and (meeting := handshake.attempt(place)):
                return meeting
            waited = time.monotonic() - started
            trouble = _describe(handshake.seen if discovery is None else discovery.seen, size)
            if waited > timeout:
                raise CollectiveError(
                    f"Rank {rank} has waited {timeout:g} s for the {size} ranks of its job: "
                    f"{trouble}. All need the same RANK_SIZE and JOB_ID, and each its own RANK_ID. "
                    "HCCL_CONNECT_TIMEOUT sets the wait."
                )
            if waited > _QUIET_SECONDS:
                log.warn_once(f"Rank {rank} is waiting for the {size} ranks of its job: {trouble}.")
            interrupts.wait([], _POLL_SECONDS)
    finally:
        if discovery is not None:
            discovery.leave()
            if handshake.place is not None and rank == 0:
                atexit.register(shutil.rmtree, handshake.place, ignore_errors=True)


def _describe(seen: list[int], size: int) -> str:
    missing = set(range(size)) - set(seen)
    repeated = [rank for rank, count in Counter(seen).items() if count > 1]
    troubles = [f"{name_ranks(missing)} did not arrive"] if missing else []
    if repeated:
        troubles.append(f"{name_ranks(repeated)} arrived twice, so give each job its own JOB_ID")
    return " and ".join(troubles) or "they have arrived, but have not all answered"


class _Handshake:
    """Each rank posts a random word, then a digest of all the words that it sees.

    They have met when the digests agree. What a killed run left cannot hold this rank's word.
    """

    def __init__(self, rank: int, size: int) -> None:
        self.place: Path | None = None
        self.seen: list[int] = []
        self._rank, self._size = rank, size
        self._note = {
            "word": secrets.token_hex(16),
            "host": socket.gethostname(),
            "pid": os.getpid(),
        }
        self._posted: tuple[Path, str] | None = None

    def attempt(self, place: Path) -> Meeting | None:
        self.place = place
        place.mkdir(0o700, parents=True, exist_ok=True)
        notes = [read_note(place / f"rank-{rank}.json") for rank in range(self._size)]
        if self._posted and self._posted[0] == place and self._is_taken(notes[self._rank]):
            raise CollectiveError(f"Two processes have come to {place} as rank {self._rank}.")
        notes[self._rank] = self._note
        words = " ".join(note["word"] if note else "" for note in notes)
        digest = hashlib.sha256(words.encode()).hexdigest()[:16]
        if self._posted != (place, digest):
            write_note(place / f"rank-{self._rank}.json", self._note | {"digest": digest})
            self._posted = place, digest

        answers = {rank: note.get("digest") for rank, note in enumerate(notes) if note}
        self.seen = [rank for rank in answers if rank == self._rank or answers[rank] == digest]
        if len(self.seen) < self._size:
            return None
        folder = place / f"run-{digest}"
        folder.mkdir(0o700, exist_ok=True)
        return Meeting(place, folder, self._rank, notes)

    def _is_taken(self, note: Any) -> bool:
        return bool(note) and note["word"] != self._note["word"]
