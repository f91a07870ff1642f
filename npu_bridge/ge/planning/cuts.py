"""Cuts a line of units into stages: even in cost, then in weights, then with the least traffic."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from npu_bridge.ge.planning.units import Units

Floats = NDArray[np.float64]

#: A stage may pass the mean by this, to save traffic. Cost limits speed; weights need only fit.
_COST_SLACK, _WEIGHT_SLACK = 1.1, 1.3
#: Being a whole stage away from an even cut is as bad as this many typical cuts' traffic.
_UNEVENNESS_PRICE = 4


def find_cuts(units: Units, count: int, weight_limit: float = math.inf) -> list[int]:
    """Return the `count` + 1 boundaries of the stages, none of which is empty.

    No stage passes `weight_limit`, or else the heaviest is as light as it can be.
    """
    costs, weights = (np.concatenate([[0.0], np.cumsum(v)]) for v in (units.cost, units.weight))

    def fits(most_cost: float, most_weight: float) -> bool:
        end = 0
        for _ in range(count):
            end = min(_reach(costs, end, most_cost), _reach(weights, end, most_weight))
        return end == len(units.nodes)

    weight_limit = max(weight_limit, _least(weights[-1], lambda most: fits(math.inf, most)))
    most_cost = _least(costs[-1], lambda most: fits(most, weight_limit))
    most_cost = max(most_cost, _COST_SLACK * costs[-1] / count)
    most_weight = _least(weights[-1], lambda most: fits(most_cost, most))
    most_weight = max(most_weight, min(_WEIGHT_SLACK * weights[-1] / count, weight_limit))

    earliest = np.maximum(
        np.searchsorted(costs, costs - most_cost), np.searchsorted(weights, weights - most_weight)
    )
    traffic = units.traffic / max(units.traffic.mean(), 1)
    stages_before = costs * count / max(costs[-1], 1)
    prices = [traffic + _UNEVENNESS_PRICE * abs(stages_before - k) for k in range(1, count + 1)]
    return _cheapest(earliest.tolist(), prices)


def _reach(totals: Floats, start: int, most: float) -> int:
    return int(np.searchsorted(totals, totals[start] + most, "right")) - 1


def _least(total: float, suffices: Callable[[float], bool]) -> float:
    """Find the least whole amount up to `total` that suffices."""
    low, high = 0, math.ceil(total)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle + 1, high)
    return high + total * 1e-12  # Past 2**53, sums are rounded.


def _cheapest(earliest: list[int], prices: list[Floats]) -> list[int]:
    """Find the cheapest cuts, by dynamic programming.

    A stage that ends at j starts in [earliest[j], j), and its end costs ``prices[stage][j]``.
    """
    best = [0.0] + [math.inf] * (len(earliest) - 1)
    choices = []
    for price in (stage_prices.tolist() for stage_prices in prices):
        previous, best, starts = best, [math.inf], [0]
        window: deque[int] = deque()  # The possible starts, the cheapest first.
        for end in range(1, len(earliest)):
            while window and previous[window[-1]] > previous[end - 1]:
                window.pop()
            window.append(end - 1)
            while window[0] < earliest[end]:
                window.popleft()
            best.append(previous[window[0]] + price[end])
            starts.append(window[0])
        choices.append(starts)
    cuts = [len(earliest) - 1]
    for starts in reversed(choices):
        cuts.append(starts[cuts[-1]])
    return cuts[::-1]
