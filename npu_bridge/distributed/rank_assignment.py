"""Numbers the ranks of a job that the ``CM_*`` variables describe, which has no rank table."""

from __future__ import annotations

import secrets
import time
from pathlib import Path
from typing import Any

from npu_bridge.distributed import interrupts, rendezvous_folder
from npu_bridge.distributed.errors import CollectiveError
from npu_bridge.distributed.rank_table import RankEntry
from npu_bridge.distributed.rendezvous_files import read_record, write_record
from npu_bridge.options import job_variables


class RankAssignment:
    """Registers this process in the job's folder, and numbers the ranks once all are there."""

    def __init__(self, server: str, device: int, rank: int | None, size: int) -> None:
        self._size = size
        self._folder = rendezvous_folder.folder_of_job()
        self._own_file = self._folder / f"device-{secrets.token_hex(8)}.json"
        write_record(self._own_file, {"server": server, "device": device, "rank": rank})
        rendezvous_folder.hold(self._own_file.with_suffix(".lock"))

    def entries(self) -> list[RankEntry]:
        """Wait for all processes, and return their ranks.

        Those registered with no rank take the free ones, in the order of server and device.
        """
        limit, started = job_variables.connect_timeout(), time.monotonic()
        while not (result := read_record(self._own_file.with_suffix(".ranks"))):
            present = self._present()
            devices = {(own["server"], own["device"]): own["rank"] for own in present.values()}
            if len(devices) >= self._size:
                for path in present:  # This process may be gone before they look.
                    write_record(path.with_suffix(".ranks"), {"devices": sorted(devices.items())})
            elif time.monotonic() > started + limit:
                raise CollectiveError(
                    f"After {limit:g} s, only {len(devices)} of the {self._size} devices of "
                    f"CM_WORKER_SIZE have arrived: {sorted(devices)}. Each needs its own "
                    "CM_WORKER_IP and ASCEND_DEVICE_ID. HCCL_CONNECT_TIMEOUT sets the wait."
                )
            else:
                interrupts.wait([], 0.1)
        listed = result["devices"]
        free = iter(sorted({*range(len(listed))} - {rank for _, rank in listed}))
        return sorted(
            RankEntry(next(free) if rank is None else rank, server, device, None)
            for (server, device), rank in listed
        )

    def _present(self) -> dict[Path, Any]:
        return {
            path: read_record(path)
            for path in self._folder.glob("device-*.json")
            if path == self._own_file or rendezvous_folder.is_held(path.with_suffix(".lock"))
        }
