"""How gradients are grouped for communication. The grouping never changes a result."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence

from npu_bridge.distributed import ranks
from npu_bridge.options.messages import must_be
from npu_bridge.options.rules import is_integer


def set_split_strategy_by_idx(idxList: Sequence[int], group: str = ranks.WORLD) -> None:
    """End a bucket at each of these gradients."""
    ranks.members(group)
    indices = list(idxList)
    are_indices = indices and all(is_integer(index) and index >= 0 for index in indices)
    if not are_indices or any(a >= b for a, b in itertools.pairwise(indices)):
        raise ValueError(must_be("idxList", "a list of rising gradient indices", idxList))


def set_split_strategy_by_size(dataSizeList: Sequence[float], group: str = ranks.WORLD) -> None:
    """Give each bucket this percentage of the gradients' bytes."""
    ranks.members(group)
    shares = list(dataSizeList)
    are_shares = all(isinstance(share, numbers.Real) and share >= 0 for share in shares)
    if not are_shares or not math.isclose(sum(shares), 100, abs_tol=1e-3):
        raise ValueError(must_be("dataSizeList", "percentages that total 100", dataSizeList))
