"""Numbers the ranks of a job that the ``CM_*`` variables describe, which has no rank table."""

from __future__ import annotations

import secrets
import time
from pathlib import Path
from typing import Any

from npu_bridge.distributed import interrupts, rendezvous_folder
from npu_bridge.distributed.errors import CollectiveError
from npu_bridge.distributed.rank_table import RankEntry
from npu_bridge.distributed.rendezvous_files import read_note, write_note
from npu_bridge.options import job_variables


class RankAssignment:
    """Answers for this process from its creation on."""

    def __init__(self, server: str, device: int, rank: int | None, size: int) -> None:
        """`rank` is None if the variables do not tell it."""
        self._size = size
        self._folder = rendezvous_folder.folder_of_job()
        self._mine = self._folder / f"seat-{secrets.token_hex(8)}.json"
        write_note(self._mine, {"server": server, "device": device, "rank": rank})
        rendezvous_folder.hold(self._mine.with_suffix(".lock"))

    def seats(self) -> list[RankEntry]:
        """Wait for all. Those without a rank take the free ones, by their servers and devices."""
        limit, started = job_variables.connect_timeout(), time.monotonic()
        while not (roll := read_note(self._mine.with_suffix(".roll"))):
            present = self._present()
            seats = {(note["server"], note["device"]): note["rank"] for note in present.values()}
            if len(seats) >= self._size:
                for path in present:  # This process may be gone before they look.
                    write_note(path.with_suffix(".roll"), {"seats": sorted(seats.items())})
            elif time.monotonic() > started + limit:
                raise CollectiveError(
                    f"After {limit:g} s, only {len(seats)} of the {self._size} devices of "
                    f"CM_WORKER_SIZE have arrived: {sorted(seats)}. Each needs its own "
                    "CM_WORKER_IP and ASCEND_DEVICE_ID. HCCL_CONNECT_TIMEOUT sets the wait."
                )
            else:
                interrupts.wait([], 0.1)
        free = iter(sorted({*range(len(roll["seats"]))} - {rank for _, rank in roll["seats"]}))
        return sorted(
            RankEntry(next(free) if rank is None else rank, server, device, None)
            for (server, device), rank in roll["seats"]
        )

    def _present(self) -> dict[Path, Any]:
        paths = self._folder.glob("seat-*.json")
        live = (
            p for p in paths if p == self._mine or rendezvous_folder.is_held(p.with_suffix(".lock"))
        )
        return {path: read_note(path) for path in live}
