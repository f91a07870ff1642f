"""Finds the range that holds an address, in a time that does not depend on their number."""

from __future__ import annotations

from typing import Generic, Protocol, TypeVar


class AddressRange(Protocol):
    start: int
    #: At least 1.
    span: int


R = TypeVar("R", bound=AddressRange)


class RangeIndex(Generic[R]):
    """An index of disjoint ranges, with one grid for each power of two of their sizes.

    A range fills more than half a cell of its grid. So it lies in at most two cells, and a cell
    holds at most three ranges. Changes need a lock, and lookups do not.
    """

    def __init__(self) -> None:
        self._grids: dict[int, dict[int, tuple[R, ...]]] = {}

    def add(self, item: R) -> None:
        bits = (item.span - 1).bit_length()
        if bits not in self._grids:
            self._grids = {**self._grids, bits: {}}
        grid = self._grids[bits]
        for cell in _cells(item, bits):
            grid[cell] = (*grid.get(cell, ()), item)

    def remove(self, item: R) -> None:
        bits = (item.span - 1).bit_length()
        grid = self._grids[bits]
        for cell in _cells(item, bits):
            if others := tuple(other for other in grid[cell] if other is not item):
                grid[cell] = others
            else:
                del grid[cell]

    def find(self, address: int) -> R | None:
        for bits, grid in self._grids.items():
            for item in grid.get(address >> bits, ()):
                if 0 <= address - item.start < item.span:
                    return item
        return None


def _cells(item: AddressRange, bits: int) -> range:
    return range(item.start >> bits, ((item.start + item.span - 1) >> bits) + 1)
