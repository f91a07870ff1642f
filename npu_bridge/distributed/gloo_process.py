"""The program that calls Gloo for one rank, on memory that it shares with that rank.

The binding holds the GIL while it waits, which here stops nothing else. Requests and answers are
lines of JSON. It runs with the standard library alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import datetime
import importlib.util
import json
import mmap
import os
import signal
import socket
import sys
from typing import Any

_PR_SET_PDEATHSIG = 1
_TYPES = {"int8": "glooInt8", "int32": "glooInt32", "int64": "glooInt64", "float32": "glooFloat32"}
_REDUCTIONS = {"sum": "SUM", "prod": "PRODUCT", "min": "MIN", "max": "MAX"}


def load_binding(path: str) -> Any:
    """Load the Gloo extension from its file. Importing its package would load pandas and SciPy."""
    spec = importlib.util.spec_from_file_location("xoscar_pygloo", path)
    assert spec is not None and spec.loader is not None
    binding = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(binding)
    return binding


def open_context(gloo: Any, rank: int, size: int, store: str, address: str) -> Any:
    device = gloo.transport.tcp.CreateDevice(gloo.transport.tcp.attr(address))
    context = gloo.rendezvous.Context(rank, size)
    context.setTimeout(datetime.timedelta(days=20))  # The rank decides when to give up.
    context.connectFullMesh(gloo.rendezvous.FileStore(store), device)
    return context


def keep_connections_alive(silence: int) -> None:
    """Have the kernel probe this process's connections, and fail those that are cut.

    The peer's kernel answers, so a rank that is only slow is not affected.
    """
    settings = {
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE): 1,
        (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE): max(silence // 10, 1),
        (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL): max(silence // 10, 1),
        (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT): silence * 1000,
    }
    for descriptor in map(int, os.listdir("/dev/fd")):  # The binding does not show its sockets.
        with contextlib.suppress(OSError), socket.fromfd(descriptor, 0, 0) as connection:
            for (level, option), value in settings.items():
                connection.setsockopt(level, option, value)


class _Server:
    """Runs the rank's requests on the shared memory. Lengths are in bytes."""

    def __init__(self, binding: str, memory: int) -> None:
        self._gloo = load_binding(binding)
        self._byte = self._gloo.GlooDataType_t.glooUint8
        self._descriptor = memory
        self._map: Any = b""

    def remap_if_grown(self) -> None:
        size = os.fstat(self._descriptor).st_size
        if size != len(self._map):
            self._map = mmap.mmap(self._descriptor, size)
            self._start = ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    def ping(self) -> None:
        """Do nothing. The answer tells the rank that this process has started."""

    def connect(self, silence: int, **where: Any) -> None:
        self._context = open_context(self._gloo, **where)
        keep_connections_alive(silence)

    def allreduce(self, count: int, dtype: str, reduction: str) -> None:
        gloo_type = getattr(self._gloo.GlooDataType_t, _TYPES[dtype])
        operation = getattr(self._gloo.ReduceOp, _REDUCTIONS[reduction])
        self._gloo.allreduce(self._context, self._start, self._start, count, gloo_type, operation)

    def allgather(self, length: int) -> None:
        """Gather each rank's bytes into the memory just after the input."""
        self._gloo.allgather(self._context, self._start, self._start + length, length, self._byte)

    def all_to_all(self, length: int) -> None:
        """Exchange equal pieces, into the memory just after the input."""
        self._gloo.all_to_all(self._context, self._start, self._start + length, length, self._byte)

    def broadcast(self, length: int, root: int) -> None:
        self._gloo.broadcast(self._context, self._start, self._start, length, self._byte, root)

    def send(self, length: int, peer: int) -> None:
        self._gloo.send(self._context, self._start, length, self._byte, peer)

    def receive(self, length: int, peer: int) -> None:
        self._gloo.recv(self._context, self._start, length, self._byte, peer)


def main(binding: str, memory: str, parent: str) -> None:
    # Die with the rank, even during a wait. The closed connections then tell its peers.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(parent):
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Gloo's reader spins while this thread holds a connection. On a shared core it must not
    # preempt this thread on waking, or each message costs a whole time slice.
    with contextlib.suppress(PermissionError):  # A job that runs as SCHED_IDLE may not leave it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    server = _Server(binding, int(memory))
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Gloo prints.
    for line in sys.stdin:
        request = json.loads(line)
        try:
            server.remap_if_grown()
            getattr(server, request.pop("call"))(**request)
        except Exception as error:
            answers.write(json.dumps(str(error)) + "\n")
        else:
            answers.write("null\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
