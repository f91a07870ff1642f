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

#: A shell may wait for what a whole training would have done, or leave a ``tail -f`` behind. This
#: is how long a job may idle, by whether its command has ended and whether a script was cut.
_IDLE_SECONDS = {(False, False): math.inf, (False, True): 60, (True, False): 600, (True, True): 15}
#: A job that takes less of a core is idle.
_BUSY_SHARE = 0.1
#: A shell may also start its training again and again.
_MOST_CUTS = 20
_REPORT_GRACE_SECONDS = 3


class JobLimits:
    """Watches the job that this process's descendants make up."""

    def __init__(self, reports: Path, time_limit: float | None) -> None:
        self._reports = reports
        self._busy_at = self._sampled_at = time.monotonic()
        self._deadline = self._busy_at + (time_limit or math.inf)
        self._cpu_seconds = 0.0
        #: Whether the job has passed its time limit.
        self.is_late = False

    def should_end(self, has_command_ended: bool) -> bool:
        """Whether to kill the job now. If so, its scripts have had the time to report."""
        cuts, now = protocol.cuts(self._reports), time.monotonic()
        if now > self._sampled_at + 1:
            before, self._cpu_seconds, self._sampled_at = self._cpu_seconds, _cpu_seconds(), now
            if abs(self._cpu_seconds - before) > _BUSY_SHARE:
                self._busy_at = now
        is_cut = cuts > 0 or protocol.is_marked(self._reports, protocol.SHORTENED)
        if now > self._deadline:
            self.is_late = True
        elif now - self._busy_at > _IDLE_SECONDS[has_command_ended, is_cut]:
            _say(f"the job has been idle for {now - self._busy_at:.0f} s, and is ended.")
        elif cuts >= _MOST_CUTS:
            _say(f"the job has started {cuts} scripts on the device, and is ended.")
            return True
        else:
            return False
        self._request_reports()
        return True

    def _request_reports(self) -> None:
        protocol.mark(self._reports, protocol.OVER)
        psutil.wait_procs(psutil.Process().children(), _REPORT_GRACE_SECONDS)


def _cpu_seconds() -> float:
    total = os.times().children_user + os.times().children_system
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def _say(message: str) -> None:
    print(f"npu-bridge check: {message}", file=sys.stderr, flush=True)
