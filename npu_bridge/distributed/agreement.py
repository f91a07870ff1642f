"""The first message of each collective, by which the ranks check that they mean the same one.

Each rank sends all others a header, followed by room for its data. Gloo needs all messages to be
equally long even when the ranks disagree, so the room depends only on the collectives that they
have agreed on: it is what was needed after the last one, the last time that one ran.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from npu_bridge.distributed.errors import CollectiveError, PeerLeft, name_ranks
from npu_bridge.distributed.link import Bytes, Link, WaitSpec

#: The boundary at which TensorFlow takes an array without copying it.
ALIGNMENT = 64
_LEAVING = "the end of training"
_HEADER_BYTES = 1024
_SHOWN_CHARACTERS = 400
_MOST_REMEMBERED = 4096


class Data(NamedTuple):
    """What a rank has for all others."""

    length: int
    #: Writes it to that many bytes.
    write: Callable[[Bytes], None]
    #: A few numbers that tell the others how to read it.
    counts: Sequence[int] = ()


class Share(NamedTuple):
    """One rank's `Data`. The content is valid until the link's next call."""

    content: Bytes
    counts: list[int]


class _Header(NamedTuple):
    digest: str
    #: The length of the data, and then its counts.
    numbers: str
    summary: str
    label: str


_NO_DATA = Data(0, lambda _: None)


def aligned(length: int) -> int:
    return length + -length % ALIGNMENT


class Agreement:
    def __init__(self, link: Link, members: tuple[int, ...]) -> None:
        self._link = link
        self._members = members
        #: The most data that goes with a header. Between two ranks, an allreduce sends as much.
        self.most_bytes = 4 * 1024**2 if len(members) == 2 else 64 * 1024
        # Both are the same on all ranks, since they follow from the headers alone.
        self._last = ""
        self._room_after: dict[str, int] = {}

    def share(self, wait: WaitSpec, summary: str, data: Data = _NO_DATA) -> list[Share]:
        """Check that all ranks have the same `summary`, and give the `data` of each."""
        headers, table = self._exchange(wait, summary, data)
        self._check(wait, headers)
        numbers = [list(map(int, header.numbers.split())) for header in headers]
        longest, room = max(length for length, *_ in numbers), table.shape[1]
        self._remember(headers[0].digest, longest, room)
        if longest > room:
            table = self._gather(wait, aligned(longest), lambda to: data.write(to[: data.length]))
        return [
            Share(row[:length], counts)
            for row, (length, *counts) in zip(table, numbers, strict=True)
        ]

    def leave(self, wait: WaitSpec) -> None:
        """Answer each collective of the others with `PeerLeft`, until all of them leave too."""
        while any(h.summary != _LEAVING for h in self._exchange(wait, _LEAVING, _NO_DATA)[0]):
            pass

    def _exchange(self, wait: WaitSpec, summary: str, data: Data) -> tuple[list[_Header], Bytes]:
        """Gather each rank's header, and the room after it, which holds its data if that fits."""
        digest = hashlib.blake2b(summary.encode(), digest_size=12).hexdigest()
        numbers = " ".join(map(str, (data.length, *data.counts)))
        shown = (text[:_SHOWN_CHARACTERS] for text in (summary, wait.label))
        header = "\0".join([digest, numbers, *shown]).encode("ascii", "replace")
        room = self._room_after.get(self._last, 0)

        def write(message: Bytes) -> None:
            message[:_HEADER_BYTES] = np.frombuffer(header.ljust(_HEADER_BYTES), np.uint8)
            if data.length <= room:
                data.write(message[_HEADER_BYTES:][: data.length])

        table = self._gather(wait, _HEADER_BYTES + room, write)
        texts = (row[:_HEADER_BYTES].tobytes().decode().rstrip(" ") for row in table)
        return [_Header(*text.split("\0", 3)) for text in texts], table[:, _HEADER_BYTES:]

    def _gather(self, wait: WaitSpec, length: int, write: Callable[[Bytes], None]) -> Bytes:
        memory = self._link.memory((1 + len(self._members)) * length)
        write(memory[:length])
        self._link.call(wait, "allgather", length=length)
        return memory[length:].reshape(-1, length)

    def _remember(self, digest: str, longest: int, room: int) -> None:
        if len(self._room_after) > _MOST_REMEMBERED:
            self._room_after.clear()
        if not room // 2 <= longest <= room:  # Sizes that vary a little keep their room.
            self._room_after[self._last] = aligned(longest) if longest <= self.most_bytes else 0
        self._last = digest

    def _check(self, wait: WaitSpec, headers: list[_Header]) -> None:
        by_rank = dict(zip(self._members, headers, strict=True))
        if left := [rank for rank, header in by_rank.items() if header.summary == _LEAVING]:
            raise PeerLeft(
                f"Training has ended on {name_ranks(left)}, as it does when the input ends, so "
                f"{wait.label} cannot run."
            )
        if len({header.digest for header in headers}) > 1:
            sides = defaultdict(list)
            for rank, header in by_rank.items():
                sides[f"{header.label}, {header.summary}"].append(rank)
            accounts = "; ".join(f"{name_ranks(ranks)}: {side}" for side, ranks in sides.items())
            raise CollectiveError(f"The ranks disagree on a collective. {accounts}.")
