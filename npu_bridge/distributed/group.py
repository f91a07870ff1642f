"""Collectives on arrays, among the ranks of one group.

Each starts with an `Agreement` on its summary, so that ranks that disagree get an error and never
each other's bytes. Small arrays travel in that same message, and each rank reduces them itself.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_bridge.distributed.agreement import ALIGNMENT, Agreement, Data, aligned
from npu_bridge.distributed.errors import CollectiveError
from npu_bridge.distributed.link import Bytes, Link, WaitSpec

Array = NDArray[Any]

_REDUCTIONS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
# Types that Gloo lacks, or sums with too little precision, are sent as wider ones.
_WIDER = {"int16": "int32", "float16": "float32", "bfloat16": "float32"}


def describe(arrays: Sequence[Array], first_axis: bool = True) -> str:
    return " ".join(_described(array.dtype, array.shape, first_axis) for array in arrays)


@functools.lru_cache(4096)
def _described(dtype: np.dtype[Any], shape: tuple[int, ...], first_axis: bool) -> str:
    sizes = shape if first_axis else ("*", *shape[1:])
    return f"{dtype.name}[{','.join(map(str, sizes))}]"


def as_bytes(array: Array) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Group:
    """One rank's side of the collectives among `members`."""

    def __init__(self, link: Link, members: tuple[int, ...], rank: int) -> None:
        self._link = link
        self._members = members
        self._agreement = Agreement(link, members)
        self._size = len(members)
        self._index = members.index(rank)

    def allreduce(
        self, wait: WaitSpec, summary: str, arrays: Sequence[Array], reduction: str
    ) -> list[Array]:
        """Reduce arrays of one type over all ranks, in one transfer."""
        summary, given = f"{summary} of {describe(arrays)}", arrays[0].dtype
        dtype = np.dtype(_WIDER.get(given.name, given))
        *starts, length = itertools.accumulate(
            (aligned(array.size * dtype.itemsize) for array in arrays), initial=0
        )

        def pieces(memory: Bytes) -> list[Array]:
            pairs = zip(arrays, starts, strict=True)
            return [np.ndarray(array.shape, dtype, memory, start) for array, start in pairs]

        def write(memory: Bytes) -> None:
            for piece, array in zip(pieces(memory), arrays, strict=True):
                piece[...] = array

        with np.errstate(all="ignore"):
            if length <= self._agreement.most_bytes:
                shares = self._agreement.share(wait, summary, Data(length, write))
                first, second, *others = (share.content.view(dtype) for share in shares)
                memory, combine = _aligned_bytes(length), _REDUCTIONS[reduction]
                total = combine(first, second, out=memory.view(dtype))
                for other in others:
                    combine(total, other, out=total)
                return [piece.astype(given, copy=False) for piece in pieces(memory)]
            self._agreement.share(wait, summary)
            write(memory := self._link.memory(length))
            self._reduce(wait, memory.view(dtype), reduction)
            return [_aligned_copy(piece, given) for piece in pieces(memory)]

    def broadcast(
        self, wait: WaitSpec, summary: str, arrays: Sequence[Array], root: int
    ) -> list[Array]:
        self._agreement.share(wait, f"{summary} of {describe(arrays)}")
        ends = np.cumsum([array.nbytes for array in arrays])
        memory = self._link.memory(int(ends[-1]))
        pieces = list(zip(np.split(memory, ends[:-1]), arrays, strict=True))
        if self._index == root:
            for piece, array in pieces:
                piece[...] = as_bytes(array)
        if memory.size:
            self._link.call(wait, "broadcast", length=memory.size, root=root)
        return [piece.copy().view(array.dtype).reshape(array.shape) for piece, array in pieces]

    def allgather(self, wait: WaitSpec, summary: str, arrays: Sequence[Array]) -> list[Array]:
        """Join each of a few arrays over the ranks along axis 0, where their sizes may differ."""
        arrays = [np.atleast_1d(array) for array in arrays]
        summary = f"{summary} of {describe(arrays, first_axis=False)}"
        shares = self._agreement.share(wait, summary, _end_to_end(arrays))
        results, unread = [], [share.content for share in shares]
        for index, array in enumerate(arrays):
            rows, shape = [share.counts[index] for share in shares], array.shape[1:]
            ends = [count * math.prod(shape) * array.itemsize for count in rows]
            parts = list(zip(unread, ends, strict=True))
            joined = np.concatenate([p[:end] for p, end in parts], out=_aligned_bytes(sum(ends)))
            results.append(joined.view(array.dtype).reshape(sum(rows), *shape))
            unread = [part[end:] for part, end in parts]
        return results

    def all_to_all_v(self, wait: WaitSpec, summary: str, data: Array, *layout: Array) -> Array:
        """Send each rank its piece of `data`, and return the pieces received.

        `layout` is the counts and displacements to send, then those to receive, in elements.
        """
        summary = f"{summary} of {data.dtype.name} with {describe(layout)}"
        if any(part.shape != (self._size,) for part in layout):
            self._agreement.share(wait, summary)
            raise CollectiveError(
                f"The counts and displacements of {wait.label} must each have {self._size} "
                f"entries. Received: {describe(layout)}"
            )
        mine = np.array([*layout, np.full(self._size, data.size)], np.int64)
        shares = self._agreement.share(wait, summary, _end_to_end([mine]))
        layouts = np.concatenate([share.content for share in shares]).view(np.int64)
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
        self._agreement.leave(wait)

    def _reduce(self, wait: WaitSpec, flat: Array, reduction: str) -> None:
        """Have Gloo reduce the start of the link's memory in place."""
        if flat.dtype.kind == "f" and reduction in ("max", "min"):
            # Gloo compares floats with <, and so loses a NaN. As integers, a NaN wins.
            flat[np.isnan(flat)] = np.copysign(np.nan, 1 if reduction == "max" else -1)
            self._reduce(wait, _flip_negatives(flat.view(np.int32)), reduction)
            _flip_negatives(flat.view(np.int32))
        else:
            dtype = flat.dtype.name
            self._link.call(wait, "allreduce", count=flat.size, dtype=dtype, reduction=reduction)


def _end_to_end(arrays: Sequence[Array]) -> Data:
    """Give the arrays' bytes, with the number of rows of each."""

    def write(memory: Bytes) -> None:
        np.concatenate(list(map(as_bytes, arrays)), out=memory)

    return Data(sum(array.nbytes for array in arrays), write, list(map(len, arrays)))


def _flip_negatives(bits: Array) -> Array:
    """In offset, turn the bits of floats into integers of the same order, or back."""
    bits ^= (bits >> 31) & 0x7FFFFFFF
    return bits


def _aligned_bytes(length: int) -> Bytes:
    room = np.empty(length + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + length]


def _aligned_copy(array: Array, dtype: np.dtype[Any]) -> Array:
    result = _aligned_bytes(array.size * dtype.itemsize).view(dtype).reshape(array.shape)
    result[...] = array
    return result
