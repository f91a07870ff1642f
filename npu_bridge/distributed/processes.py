"""Identifies a process across machines, so that others can tell whether it has ended."""

from __future__ import annotations

import functools
import os
import socket
from pathlib import Path
from typing import NamedTuple

import psutil

from npu_bridge.base import environment


class ProcessId(NamedTuple):
    #: A pid has a meaning only on one machine, and in one PID namespace there.
    namespace: str
    pid: int
    #: Tells the process from a later one with its pid.
    start_ticks: int

    @classmethod
    def own(cls) -> ProcessId:
        return cls(_own_namespace(os.getpid()), os.getpid(), _start_ticks("self"))

    @property
    def is_visible(self) -> bool:
        """Whether its pid means the same to this process."""
        return self.namespace == _own_namespace(os.getpid()) != ""

    def status(self) -> str | None:
        """The status in psutil's terms: zombie if the process is gone, and None if unknown."""
        if not self.is_visible:
            return None
        try:
            if _start_ticks(self.pid) == self.start_ticks:
                return str(psutil.Process(self.pid).status())
        except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
            pass
        return str(psutil.STATUS_ZOMBIE)

    def has_ended(self) -> bool:
        return bool(self.status() == psutil.STATUS_ZOMBIE)


@functools.cache
def _own_namespace(pid: int) -> str:
    """Identify the machine and the PID namespace. Empty if that is unsure."""
    try:
        if os.readlink("/proc/self") == str(pid):  # Else /proc is that of another namespace.
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            # Clones of one virtual machine differ only in their names or addresses.
            machine = boot, socket.gethostname(), environment.variable("NPU_BRIDGE_ADDRESS")
            # A /proc that hides other users' processes would make them look gone.
            return " ".join([*machine, os.readlink("/proc/self/ns/pid"), str(os.getuid())])
    except OSError:
        pass
    return ""


def _start_ticks(pid: int | str) -> int:
    """The start time since boot. psutil's is by the wall clock, which may be set meanwhile."""
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
