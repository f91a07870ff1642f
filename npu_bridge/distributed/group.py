"""Collectives on arrays, among the ranks of one group.

Each starts with an exchange of summaries, so that ranks that disagree get an error and never
each other's bytes.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.distributed.errors import CollectiveError, PeerLeft, name_ranks
from npu_bridge.distributed.link import Bytes, Link, WaitSpec

Array = NDArray[Any]

_LEAVING = "the end of training"
_HEADER_BYTES = 1024
_SHOWN_CHARACTERS = 400
# Types that Gloo lacks, or sums with too little precision, are sent as wider ones.
_WIDER = {"int16": "int32", "float16": "float32", "bfloat16": "float32"}


def describe(arrays: Sequence[Array], first_axis: bool = True) -> str:
    def shape(array: Array) -> str:
        sizes = [str(size) for size in array.shape]
        return ",".join(sizes if first_axis else ["*", *sizes[1:]])

    return " ".join(f"{array.dtype.name}[{shape(array)}]" for array in arrays)


def as_bytes(array: Array) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Group:
    """One rank's side of the collectives among `members`."""

    def __init__(self, link: Link, members: tuple[int, ...], rank: int) -> None:
        self._link = link
        self._members = members
        self._size = len(members)
        self._index = members.index(rank)

    def allreduce(
        self, wait: WaitSpec, summary: str, arrays: Sequence[Array], reduction: str
    ) -> list[Array]:
        """Reduce arrays of one type over all ranks, in one transfer."""
        self._agree(wait, f"{summary} of {describe(arrays)}")
        dtype = np.dtype(_WIDER.get(arrays[0].dtype.name, arrays[0].dtype.name))
        ends = np.cumsum([array.size for array in arrays])
        flat = self._link.memory(int(ends[-1]) * dtype.itemsize).view(dtype)
        pieces = [
            piece.reshape(a.shape)
            for piece, a in zip(np.split(flat, ends[:-1]), arrays, strict=True)
        ]
        for piece, array in zip(pieces, arrays, strict=True):
            piece[...] = array
        if dtype.kind == "f" and reduction in ("max", "min"):
            # Gloo compares floats with <, and so loses a NaN. As integers, a NaN wins.
            flat[np.isnan(flat)] = np.copysign(np.nan, 1 if reduction == "max" else -1)
            self._reduce(wait, _flip_negatives(flat.view(np.int32)), reduction)
            _flip_negatives(flat.view(np.int32))
        else:
            self._reduce(wait, flat, reduction)
        with np.errstate(over="ignore"):
            return [_aligned_copy(piece, arrays[0].dtype) for piece in pieces]

    def broadcast(
        self, wait: WaitSpec, summary: str, arrays: Sequence[Array], root: int
    ) -> list[Array]:
        self._agree(wait, f"{summary} of {describe(arrays)}")
        ends = np.cumsum([array.nbytes for array in arrays])
        memory = self._link.memory(int(ends[-1]))
        pieces = list(zip(np.split(memory, ends[:-1]), arrays, strict=True))
        if self._index == root:
            for piece, array in pieces:
                piece[...] = as_bytes(array)
        if memory.size:
            self._link.call(wait, "broadcast", length=memory.size, root=root)
        return [piece.copy().view(array.dtype).reshape(array.shape) for piece, array in pieces]

    def allgather(self, wait: WaitSpec, summary: str, array: Array) -> Array:
        """Join the ranks' arrays along axis 0, where their sizes may differ."""
        array = np.atleast_1d(array)
        rows = self._agree(wait, f"{summary} of {describe([array], first_axis=False)}", len(array))
        row_bytes = array.itemsize * int(np.prod(array.shape[1:]))
        table = self._gather(wait, as_bytes(array), max(rows) * row_bytes)
        joined = np.concatenate([table[i, : count * row_bytes] for i, count in enumerate(rows)])
        return joined.view(array.dtype).reshape(sum(rows), *array.shape[1:])

    def all_to_all_v(self, wait: WaitSpec, summary: str, data: Array, *layout: Array) -> Array:
        """Send each rank its piece of `data`, and return the pieces received.

        `layout` is the counts and displacements to send, then those to receive, in elements.
        """
        self._agree(wait, f"{summary} of {data.dtype.name} with {describe(layout)}")
        if any(part.shape != (self._size,) for part in layout):
            raise CollectiveError(
                f"The counts and displacements of {wait.label} must each have {self._size} "
                f"entries. Received: {describe(layout)}"
            )
        mine = np.array([*layout, np.full(self._size, data.size)], np.int64)
        layouts = self._gather(wait, as_bytes(mine), mine.nbytes).copy().view(np.int64)
        sent, starts, wanted, offsets, sizes = layouts.reshape(self._size, 5, -1).transpose(1, 0, 2)
        for source, sink in np.argwhere(
            (sent != wanted.T)
            | (starts + sent > sizes)
            | (np.minimum(np.minimum(sent, starts), offsets.T) < 0)
        ):
            raise CollectiveError(
                f"In {wait.label}, rank {self._members[source]} sends {sent[source, sink]} "
                f"elements, from position {starts[source, sink]} of its {sizes[source, 0]}, to "
                f"rank {self._members[sink]}, which expects {wanted[sink, source]} at position "
                f"{offsets[sink, source]}."
            )

        me, width = self._index, int(sent.max())
        length = self._size * width * data.itemsize
        outgoing, incoming = (
            self._link.memory(2 * length).view(data.dtype).reshape(2, self._size, width)
        )
        for row, start, count in zip(outgoing, starts[me], sent[me], strict=True):
            row[:count] = data.reshape(-1)[start : start + count]
        if length:
            self._link.call(wait, "all_to_all", length=length)
        result = np.zeros((offsets[me] + wanted[me]).max(), data.dtype)
        for row, offset, count in zip(incoming, offsets[me], wanted[me], strict=True):
            result[offset : offset + count] = row[:count]
        return result

    def leave(self, wait: WaitSpec) -> None:
        """Answer each collective of the others with `PeerLeft`, until all of them leave too."""
        while any(header[2] != _LEAVING for header in self._headers(wait, _LEAVING, 0)):
            pass

    def _reduce(self, wait: WaitSpec, flat: Array, reduction: str) -> None:
        if flat.size:
            dtype = flat.dtype.name
            self._link.call(wait, "allreduce", count=flat.size, dtype=dtype, reduction=reduction)

    def _gather(self, wait: WaitSpec, content: Bytes, length: int) -> Bytes:
        """Gather `length` bytes from each rank. The result is valid until the next call."""
        memory = self._link.memory((1 + self._size) * length)
        memory[: content.size] = content
        if length:
            self._link.call(wait, "allgather", length=length)
        return memory[length:].reshape(self._size, length)

    def _headers(self, wait: WaitSpec, summary: str, number: int) -> list[list[str]]:
        """Gather each rank's header: its summary's digest, its number, summary and label."""
        digest = hashlib.blake2b(summary.encode(), digest_size=12).hexdigest()
        shown = (
            text.encode("ascii", "replace")[:_SHOWN_CHARACTERS].decode()
            for text in (summary, wait.label)
        )
        header = "\0".join([digest, str(number), *shown]).encode().ljust(_HEADER_BYTES)
        table = self._gather(wait, np.frombuffer(header, np.uint8), _HEADER_BYTES)
        return [row.tobytes().decode().rstrip().split("\0") for row in table]

    def _agree(self, wait: WaitSpec, summary: str, number: int = 0) -> list[int]:
        """Check that all ranks have the same `summary`, and give the `number` of each."""
        headers = self._headers(wait, summary, number)
        if left := [r for r, h in zip(self._members, headers, strict=True) if h[2] == _LEAVING]:
            raise PeerLeft(
                f"Training has ended on {name_ranks(left)}, as it does when the input ends, so "
                f"{wait.label} cannot run."
            )
        if len({theirs[0] for theirs in headers}) > 1:
            sides = defaultdict(list)
            for rank, (_, _, theirs, label) in zip(self._members, headers, strict=True):
                sides[f"{label}, {theirs}"].append(rank)
            accounts = "; ".join(f"{name_ranks(ranks)}: {side}" for side, ranks in sides.items())
            raise CollectiveError(f"The ranks disagree on a collective. {accounts}.")
        return [int(theirs[1]) for theirs in headers]


def _flip_negatives(bits: Array) -> Array:
    """In offset, turn the bits of floats into integers of the same order, or back."""
    bits ^= (bits >> 31) & 0x7FFFFFFF
    return bits


def _aligned_copy(array: Array, dtype: np.dtype[Any]) -> Array:
    """Copy `array` to a 64-byte boundary, so that TensorFlow need not copy it again."""
    length = array.size * dtype.itemsize
    room = np.empty(length + 64, np.uint8)
    start = -room.ctypes.data % 64
    result = room[start : start + length].view(dtype).reshape(array.shape)
    result[...] = array
    return result
