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
from npu_bridge.distributed.link import Bytes, Link, Wait

_ENVELOPE_BYTES = 1024
# The places of the two ranks in their link.
_SENDER, _RECEIVER = 0, 1


class Sender:
    def __init__(self, link: Link, first: Wait) -> None:
        self._link = link
        self._messages: queue.SimpleQueue[tuple[Wait, bytes, Bytes] | None] = queue.SimpleQueue()
        self._failure: CollectiveError | None = None
        self._thread = threading.Thread(
            target=self._deliver, args=[first], name="send", daemon=True
        )
        self._thread.start()
        atexit.register(self._finish)

    def send(self, wait: Wait, tag: str, array: Array) -> None:
        if self._failure is not None:
            raise self._failure
        fields = [tag, array.nbytes, describe([array]), wait.label[:100]]
        envelope = json.dumps(fields).encode().ljust(_ENVELOPE_BYTES)
        self._messages.put((wait, envelope, as_bytes(array).copy()))

    def _deliver(self, first: Wait) -> None:
        try:
            self._link.connect(first)
            for wait, envelope, content in iter(self._messages.get, None):
                for part in (np.frombuffer(envelope, np.uint8), content):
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
    def __init__(self, link: Link, first: Wait, sender: int) -> None:
        self._link = link
        self._sender = sender
        self._unread: dict[str, deque[tuple[str, str, Bytes]]] = defaultdict(deque)
        link.connect(first)

    def receive(self, wait: Wait, tag: str, like: Array) -> Array:
        while not self._unread[tag]:
            their_tag, length, kind, label = json.loads(self._take(wait, _ENVELOPE_BYTES).tobytes())
            self._unread[their_tag].append((kind, label, self._take(wait, length)))
        kind, label, content = self._unread[tag].popleft()
        if kind != describe([like]):
            raise CollectiveError(
                f"The ranks disagree on a tensor. Rank {self._sender} has sent {kind} in {label}, "
                f"but {wait.label} expects {describe([like])}."
            )
        return content.view(like.dtype).reshape(like.shape)

    def _take(self, wait: Wait, length: int) -> Bytes:
        memory = self._link.memory(length)
        if length:
            self._link.call(wait, "receive", length=length, peer=_SENDER)
        return memory.copy()
