"""Groups gradients into buckets, each sent in one transfer. Grouping never changes a result."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Sequence

from npu_bridge.base.messages import must_be
from npu_bridge.distributed import ranks
from npu_bridge.options.rules import is_integer

#: The largest size of a bucket, unless a strategy is set or one gradient is larger.
_DEFAULT_BYTES = 64 * 1024**2

#: Each group's strategy. It takes the gradients' sizes, and gives the indices that end a bucket.
_strategies: dict[str, Callable[[Sequence[int]], Collection[int]]] = {}


def set_split_strategy_by_idx(idxList: Sequence[int], group: str = ranks.WORLD) -> None:
    """End a bucket at each of these gradients."""
    ranks.members(group)
    indices = list(idxList)
    are_indices = indices and all(is_integer(index) and index >= 0 for index in indices)
    if not are_indices or any(a >= b for a, b in itertools.pairwise(indices)):
        raise ValueError(must_be("idxList", "a list of rising gradient indices", idxList))
    _strategies[group] = lambda sizes: indices


def set_split_strategy_by_size(dataSizeList: Sequence[float], group: str = ranks.WORLD) -> None:
    """Give each bucket this percentage of the gradients' bytes."""
    ranks.members(group)
    shares = list(dataSizeList)
    are_shares = all(isinstance(share, numbers.Real) and share >= 0 for share in shares)
    if not are_shares or not math.isclose(sum(shares), 100, abs_tol=1e-3):
        raise ValueError(must_be("dataSizeList", "percentages that total 100", dataSizeList))

    def ends(sizes: Sequence[int]) -> list[int]:
        totals = list(itertools.accumulate(sizes))
        marks = (totals[-1] * percent / 100 for percent in itertools.accumulate(shares))
        return [bisect.bisect_left(totals, mark) for mark in marks]

    _strategies[group] = ends


def split(sizes: Sequence[int], group: str) -> list[range]:
    """The indices in each bucket, for gradients of these sizes in bytes."""
    if not sizes:
        return []
    ends = _strategies.get(group, _when_full)(sizes)
    starts = sorted({0, len(sizes), *(end + 1 for end in ends if end < len(sizes))})
    return [range(start, stop) for start, stop in itertools.pairwise(starts)]


def _when_full(sizes: Sequence[int]) -> list[int]:
    ends, held = [], 0
    for index, size in enumerate(sizes):
        if held and held + size > _DEFAULT_BYTES:
            ends.append(index - 1)
            held = 0
        held += size
    return ends
