"""``send`` and ``receive``. A send never waits for its receiver, so a ring cannot deadlock."""

from __future__ import annotations

import atexit
import json
import queue
import sys
import threading
from collections import defaultdict, deque

import numpy as np

from npu_bridge import log
from npu_bridge.distributed.errors import CollectiveError
from npu_bridge.distributed.group import Array, as_bytes, describe
from npu_bridge.distributed.link import Bytes, Link, WaitSpec

_HEADER_BYTES = 1024
# The indices of the two ranks in their link.
_SENDER, _RECEIVER = 0, 1


class Sender:
    """Sends arrays to one rank, in order, from a background thread."""

    def __init__(self, link: Link, first: WaitSpec) -> None:
        self._link = link
        self._messages: queue.SimpleQueue[tuple[WaitSpec, bytes, Bytes] | None] = (
            queue.SimpleQueue()
        )
        self._failure: CollectiveError | None = None
        self._thread = threading.Thread(
            target=self._send_all, args=[first], name="send", daemon=True
        )
        self._thread.start()
        atexit.register(self._finish)

    def send(self, wait: WaitSpec, tag: str, array: Array) -> None:
        if self._failure is not None:
            raise self._failure
        fields = [tag, array.nbytes, describe([array]), wait.label[:100]]
        header = json.dumps(fields).encode().ljust(_HEADER_BYTES)
        self._messages.put((wait, header, as_bytes(array).copy()))

    def _send_all(self, first: WaitSpec) -> None:
        try:
            self._link.connect(first)
            for wait, header, content in iter(self._messages.get, None):
                for part in (np.frombuffer(header, np.uint8), content):
                    self._link.memory(part.size)[...] = part
                    if part.size:
                        self._link.call(wait, "send", length=part.size, peer=_RECEIVER)
        except CollectiveError as failure:
            self._failure = failure

    def _finish(self) -> None:
        self._messages.put(None)
        if not hasattr(sys, "last_value"):  # A rank that is failing must not hold up the others.
            self._thread.join()
        if self._failure is not None:
            log.warn(f"A tensor that was sent has not arrived. {self._failure}")


class Receiver:
    """Receives arrays from one rank, and keeps those of other tags until they are asked for."""

    def __init__(self, link: Link, first: WaitSpec, sender: int) -> None:
        self._link = link
        self._sender = sender
        self._unread: dict[str, deque[tuple[str, str, Bytes]]] = defaultdict(deque)
        link.connect(first)

    def receive(self, wait: WaitSpec, tag: str, like: Array) -> Array:
        while not self._unread[tag]:
            their_tag, length, kind, label = json.loads(self._take(wait, _HEADER_BYTES).tobytes())
            self._unread[their_tag].append((kind, label, self._take(wait, length)))
        kind, label, content = self._unread[tag].popleft()
        if kind != describe([like]):
            raise CollectiveError(
                f"The ranks disagree on a tensor. Rank {self._sender} has sent {kind} in {label}, "
                f"but {wait.label} expects {describe([like])}."
            )
        return content.view(like.dtype).reshape(like.shape)

    def _take(self, wait: WaitSpec, length: int) -> Bytes:
        memory = self._link.memory(length)
        if length:
            self._link.call(wait, "receive", length=length, peer=_SENDER)
        return memory.copy()
