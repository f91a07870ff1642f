"""Decides when a checked job is ended: at its time limit, when it idles, or when it restarts."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from pathlib import Path

import psutil

from npu_bridge.check.report import protocol

#: How long a job may idle, by whether its command has ended and whether a script was cut short.
#: A shell may wait for a file that only a whole training writes, or leave a ``tail -f`` behind.
_IDLE_SECONDS = {(False, False): math.inf, (False, True): 60, (True, False): 600, (True, True): 15}
#: A job that uses less than this share of one core is idle.
_BUSY_SHARE = 0.1
#: Ends a shell that restarts its training each time the check stops it.
_MOST_STOPS = 20
_REPORT_GRACE_SECONDS = 3


class JobLimits:
    """Applies the limits to the job, which consists of all descendants of this process."""

    def __init__(self, reports: Path, time_limit: float | None) -> None:
        self._reports = reports
        self._busy_at = self._sampled_at = time.monotonic()
        self._deadline = self._busy_at + (time_limit or math.inf)
        self._cpu_seconds = 0.0
        #: Whether the job has passed its time limit.
        self.is_late = False

    def should_end(self, has_command_ended: bool) -> bool:
        """Whether to kill the job now. If so, its scripts have been given time to report."""
        stops, now = protocol.count_stops(self._reports), time.monotonic()
        if now > self._sampled_at + 1:
            before, self._cpu_seconds, self._sampled_at = self._cpu_seconds, _cpu_seconds(), now
            if abs(self._cpu_seconds - before) > _BUSY_SHARE:
                self._busy_at = now
        is_cut_short = stops > 0 or protocol.has_flag(self._reports, protocol.SHORTENED)
        if now > self._deadline:
            self.is_late = True
        elif now - self._busy_at > _IDLE_SECONDS[has_command_ended, is_cut_short]:
            notify(f"the job has been idle for {now - self._busy_at:.0f} s, and is ended.")
        elif stops >= _MOST_STOPS:
            notify(f"the job has started {stops} scripts on the device, and is ended.")
            return True
        else:
            return False
        protocol.set_flag(self._reports, protocol.ENDING)
        psutil.wait_procs(psutil.Process().children(), _REPORT_GRACE_SECONDS)
        return True


def _cpu_seconds() -> float:
    total = os.times().children_user + os.times().children_system
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def notify(message: str) -> None:
    print(f"npu-bridge check: {message}", file=sys.stderr, flush=True)
