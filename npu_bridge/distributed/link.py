"""One rank's end of a Gloo context, which lives in a child process."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_bridge.base import environment
from npu_bridge.distributed import interrupts
from npu_bridge.distributed.errors import NEEDS_EXTRA, CollectiveError, name_ranks
from npu_bridge.distributed.rendezvous import Rendezvous
from npu_bridge.options import job_variables

Bytes = NDArray[np.uint8]

_RECORD_WAIT_AFTER = 0.5
_CONNECT = "HCCL_CONNECT_TIMEOUT"
_CLOSE_ON_EXEC = 1
#: Ranks that are all ready connect at once, unless the network is down.
_CONNECTING_SECONDS = 60
#: A connection fails after this long without an answer from the other machine's kernel.
_SILENCE_SECONDS = 50
#: What the kernel says of a connection whose other end does not answer.
_NO_ANSWER = [os.strerror(n) for n in (errno.ETIMEDOUT, errno.EHOSTUNREACH, errno.ENETUNREACH)]


class WaitSpec(NamedTuple):
    """A wait's label for errors, its limit in seconds, and the setting that changes the limit."""

    label: str
    timeout: float
    setting: str = "hccl_timeout or HCCL_EXEC_TIMEOUT"


def find_binding() -> str:
    """The path of xoscar's Gloo extension. Raises `ImportError` if it is not installed."""
    package = importlib.util.find_spec("xoscar")
    for folder in (package and package.submodule_search_locations) or ():
        for suffix in importlib.machinery.EXTENSION_SUFFIXES:
            if (path := Path(folder, "collective", f"xoscar_pygloo{suffix}")).exists():
                return str(path)
    raise ImportError(NEEDS_EXTRA)


class Link:
    """A connection among the world ranks `members`.

    It is not thread-safe. After one failure, all calls fail.
    """

    def __init__(
        self, rendezvous: Rendezvous, name: str, members: tuple[int, ...], rank: int
    ) -> None:
        self._rendezvous, self._name, self._members, self._rank = rendezvous, name, members, rank
        self._others = [member for member in members if member != rank]
        self._descriptor = _anonymous_memory()
        self._memory: Bytes = np.empty(0, np.uint8)
        self.memory(mmap.PAGESIZE)
        self._process = _start(self._descriptor)
        self._failure: str | None = None

    def connect(self, wait: WaitSpec) -> None:
        store = self._rendezvous.folder / self._name
        store.mkdir(0o700, parents=True, exist_ok=True)
        # Gloo gives up on a peer after 30 s, so it is asked only once all of them are there.
        self.call(wait._replace(timeout=job_variables.connect_timeout()), "ping")
        (store / f"ready-{self._rank}").touch()

        def are_ready(seconds: float) -> bool:
            deadline = time.monotonic() + seconds
            while not all((store / f"ready-{rank}").exists() for rank in self._members):
                if time.monotonic() > deadline:
                    return False
                interrupts.wait([], 0.01)
            return True

        with self._recording_failure():
            self._wait(wait, are_ready)
        limit = min(job_variables.connect_timeout(), _CONNECTING_SECONDS)
        wait = WaitSpec(f"the link for {wait.label}", limit, _CONNECT)
        address = environment.variable("NPU_BRIDGE_ADDRESS") or "127.0.0.1"
        where = {
            "rank": self._members.index(self._rank),
            "size": len(self._members),
            "address": address,
        }
        self.call(wait, "connect", silence=_SILENCE_SECONDS, store=str(store), **where)

    def memory(self, length: int) -> Bytes:
        """The first `length` bytes of the memory that calls work on."""
        if length > len(self._memory):
            os.ftruncate(self._descriptor, length)
            self._memory = np.frombuffer(mmap.mmap(self._descriptor, length), np.uint8)
        return self._memory[:length]

    def call(self, wait: WaitSpec, call: str, **arguments: Any) -> None:
        with self._recording_failure():
            self._exchange(wait, {"call": call, **arguments})

    @contextlib.contextmanager
    def _recording_failure(self) -> Iterator[None]:
        if self._failure is not None:
            raise CollectiveError(f"An earlier collective has failed. {self._failure}")
        try:
            yield
        except BaseException as error:
            self._failure = str(error) or type(error).__name__
            self._process.kill()  # So that the peers stop waiting too.
            raise

    def _exchange(self, wait: WaitSpec, request: dict[str, Any]) -> None:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None
        try:
            requests.write(json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            raise self._peer_error(wait, "its Gloo process has ended") from None
        self._wait(wait, functools.partial(interrupts.wait, [answers.fileno()]))
        error = json.loads(answers.readline() or '"its Gloo process has ended"')
        if error is not None:
            raise self._peer_error(wait, error)

    def _wait(self, wait: WaitSpec, is_done_within: Callable[[float], bool]) -> None:
        deadline = time.monotonic() + wait.timeout
        if is_done_within(min(_RECORD_WAIT_AFTER, wait.timeout)):
            return
        self._rendezvous.record_wait(self._name)
        while not is_done_within(0.5):
            # Until it has connected, Gloo cannot notice that a peer has ended.
            if self._rendezvous.ended(self._others) and not is_done_within(3):
                raise self._peer_error(wait, "no connection")
            if time.monotonic() > deadline:
                absent = self._rendezvous.stalled(self._members)
                self._rendezvous.record_secondary_failure()
                if not absent and {*map(self._rendezvous.waits_on, self._others)} == {self._name}:
                    raise self._network_error(wait, f"all have waited in it for {wait.timeout:g} s")
                who = name_ranks(absent or self._others)
                why = "may be stuck" if absent else "is waiting too, for something else"
                raise CollectiveError(
                    f"Rank {self._rank} has waited {wait.timeout:g} s in {wait.label} for "
                    f"{who}, which {why}. {wait.setting} sets the wait."
                )
        self._rendezvous.record_wait(None)

    def _peer_error(self, wait: WaitSpec, cause: str) -> CollectiveError:
        self._rendezvous.record_secondary_failure()
        time.sleep(0.2)  # A process closes its connections a moment before it is gone.
        ended = self._rendezvous.ended_first(self._others)
        if not ended and any(text in cause for text in _NO_ANSWER):
            return self._network_error(wait, cause)
        if not ended:
            # Another rank may have given up on one that is stuck.
            others = name_ranks(self._rendezvous.stalled(self._others) or self._others)
            return CollectiveError(
                f"Rank {self._rank} cannot reach {others} in {wait.label}: {cause}"
            )
        return CollectiveError(
            f"Rank {self._rank} has lost {name_ranks(ended)} in {wait.label}: a process has "
            "failed or was killed, or its input ended early."
        )

    def _network_error(self, wait: WaitSpec, cause: str) -> CollectiveError:
        return CollectiveError(
            f"Rank {self._rank} has no connection to {name_ranks(self._others)} in {wait.label}: "
            f"{cause}. The network link is cut, or a machine is down."
        )


def _anonymous_memory() -> int:
    """Create shared memory with no name, which a killed process cannot leave behind."""
    # Not every build of Python has os.memfd_create.
    descriptor = int(ctypes.CDLL(None, use_errno=True).memfd_create(b"npu_bridge", _CLOSE_ON_EXEC))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _start(memory: int) -> subprocess.Popen[bytes]:
    """Start the Gloo process from a thread of its own, since it ends with the starting thread."""
    program = str(Path(__file__).with_name("gloo_process.py"))
    command = [sys.executable, "-I", "-S", program, find_binding(), str(memory), str(os.getpid())]
    started: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def start_and_wait() -> None:
        try:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command, bufsize=0, pass_fds=[memory], **pipes)
        except OSError as error:
            started.put(error)
        else:
            started.put(process)
            process.wait()

    threading.Thread(target=start_and_wait, name="gloo parent", daemon=True).start()
    result = started.get()
    if isinstance(result, OSError):
        raise result
    return result
