"""One rank's end of a Gloo context, which lives in a child process."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import mmap
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_bridge.distributed import interrupts
from npu_bridge.distributed.errors import NEEDS_EXTRA, CollectiveError, name_ranks

if TYPE_CHECKING:
    from npu_bridge.distributed.rendezvous import Meeting

Bytes = NDArray[np.uint8]

_ANNOUNCE_AFTER = 0.5


class Errand(NamedTuple):
    """What a wait is for, in words, and how many seconds it may last."""

    label: str
    timeout: float


def find_binding() -> str:
    package = importlib.util.find_spec("xoscar")
    for folder in (package and package.submodule_search_locations) or ():
        for suffix in importlib.machinery.EXTENSION_SUFFIXES:
            if (path := Path(folder, "collective", f"xoscar_pygloo{suffix}")).exists():
                return str(path)
    raise ImportError(NEEDS_EXTRA)


class Link:
    """Joins the world ranks `members`. Not thread-safe. After one failure, all calls fail."""

    def __init__(self, meeting: Meeting, name: str, members: tuple[int, ...], rank: int) -> None:
        self._meeting, self._name, self._members, self._rank = meeting, name, members, rank
        self._descriptor = os.memfd_create("npu_bridge")
        self._memory: Bytes = np.empty(0, np.uint8)
        self.memory(mmap.PAGESIZE)
        self._process = _start(self._descriptor)
        self._failure: str | None = None

    def connect(self, errand: Errand) -> None:
        store = self._meeting.folder / self._name
        store.mkdir(0o700, parents=True, exist_ok=True)
        address = os.environ.get("NPU_BRIDGE_ADDRESS", "").strip() or "127.0.0.1"
        where = {"rank": self._members.index(self._rank), "size": len(self._members)}
        self.call(errand, "connect", store=str(store), address=address, **where)

    def memory(self, length: int) -> Bytes:
        """The first `length` bytes of the memory that calls work on."""
        if length > len(self._memory):
            os.ftruncate(self._descriptor, length)
            self._memory = np.frombuffer(mmap.mmap(self._descriptor, length), np.uint8)
        return self._memory[:length]

    def call(self, errand: Errand, call: str, **arguments: Any) -> None:
        if self._failure is not None:
            raise CollectiveError(f"An earlier collective has failed. {self._failure}")
        try:
            self._exchange(errand, {"call": call, **arguments})
        except BaseException as error:
            self._failure = str(error) or type(error).__name__
            self._process.kill()  # So that the peers stop waiting too.
            raise

    def _exchange(self, errand: Errand, request: dict[str, Any]) -> None:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None
        try:
            requests.write(json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            raise self._lost(errand, "its Gloo process has ended") from None
        if not interrupts.wait([answers.fileno()], min(_ANNOUNCE_AFTER, errand.timeout)):
            self._wait_openly(errand, answers.fileno())
        error = json.loads(answers.readline() or '"its Gloo process has ended"')
        if error is not None:
            raise self._lost(errand, error)

    def _wait_openly(self, errand: Errand, answers: int) -> None:
        self._meeting.announce(errand.label)
        deadline = time.monotonic() + errand.timeout - _ANNOUNCE_AFTER
        while not interrupts.wait([answers], 0.5):
            # While connecting, Gloo has no connection whose end would tell.
            if self._meeting.ended_first(self._members) and not interrupts.wait([answers], 3):
                raise self._lost(errand, "no connection")
            if time.monotonic() > deadline:
                absent = self._meeting.not_waiting(self._members)
                self._meeting.announce_loss()
                raise CollectiveError(
                    f"Rank {self._rank} has waited {errand.timeout:g} s in {errand.label} for "
                    f"{name_ranks(absent) if absent else 'ranks that wait for something else'}. "
                    "A rank may be stuck, or its input may have ended early. hccl_timeout sets "
                    "the wait."
                )
        self._meeting.announce(None)

    def _lost(self, errand: Errand, cause: str) -> CollectiveError:
        self._meeting.announce_loss()
        time.sleep(0.2)  # A process closes its connections a moment before it is gone.
        ended = self._meeting.ended_first(self._members)
        if not ended:
            others = name_ranks(set(self._members) - {self._rank})
            return CollectiveError(
                f"Rank {self._rank} cannot reach {others} in {errand.label}: {cause}"
            )
        return CollectiveError(
            f"Rank {self._rank} has lost {name_ranks(ended)} in {errand.label}: a process has "
            "failed or was killed, or its input ended early."
        )


def _start(memory: int) -> subprocess.Popen[bytes]:
    """The child ends with the thread that starts it, so that thread must be one that stays."""
    program = str(Path(__file__).with_name("gloo_process.py"))
    command = [sys.executable, "-I", "-S", program, find_binding(), str(memory), str(os.getpid())]
    started: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def keep() -> None:
        try:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command, bufsize=0, pass_fds=[memory], **pipes)
        except OSError as error:
            started.put(error)
        else:
            started.put(process)
            process.wait()

    threading.Thread(target=keep, name="gloo keeper", daemon=True).start()
    result = started.get()
    if isinstance(result, OSError):
        raise result
    return result
