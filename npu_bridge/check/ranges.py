"""Finds the values that do not fit 16 bits, and the ``modify_mixlist`` that mends them.

The model runs in float32, so one op's overflow cannot hide the next one's, and the mend is whole.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.check.findings import ERROR, NOTE, WARNING, Finding, Mixlist, count
from npu_bridge.check.step_graph import StepGraph
from npu_bridge.engine.passes.precision import HostRounder, Site, files, lists
from npu_bridge.graph import facts
from npu_bridge.graph.outline import shown
from npu_bridge.ops import rounding

#: A gradient vanishes when the values that round to zero hold this share of its magnitude.
VANISHING_SHARE = 0.25
_MOST_NAMED = 3
_USE_THE_FILE = (
    "set modify_mixlist to the suggested file, which keeps the types of op concerned in float32. "
    "A card takes it only with precision_mode='allow_mix_precision'."
)
_NO_MODE = " No precision_mode is set, but a card multiplies matrices in float16 even so."


@dataclass
class _Range:
    """What a site has seen. A dynamic loss scale has been divided out of `peak`."""

    peak: float = 0.0
    magnitude: float = 0.0
    flushed: float = 0.0

    def add(self, other: _Range) -> None:
        self.peak = max(self.peak, other.peak)
        self.magnitude += other.magnitude
        self.flushed += other.flushed


class RangeRecorder(HostRounder):
    """Measures where the device would round, and leaves the values as they are."""

    shares_inputs = False

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._order: dict[Site, int] = {}
        self._this_step: dict[Site, _Range] = {}
        self._ranges: dict[Site, _Range] = {}
        self._steps: dict[Site, StepGraph] = {}

    def round(self, name: str, source: str, site: Site) -> tf.NodeDef:
        self._order.setdefault(site, len(self._order))
        return super().round(name, source, site)

    def apply(self, site: Site, values: rounding.Floats) -> rounding.Floats:
        sizes = np.abs(values[np.isfinite(values)])
        seen = _Range(float(sizes.max(initial=0)))
        if site.is_gradient:
            seen.magnitude = float(sizes.sum(dtype=np.float64))
            if site.dtype == tf.float16:  # bfloat16 reaches as far down as float32.
                seen.flushed = float(sizes[sizes <= 2.0**-25].sum(dtype=np.float64))
        with self._lock:
            self._this_step.setdefault(site, _Range()).add(seen)
        if site.is_silent and _overflows(site, seen):
            # As on the device, or all that is computed from a mask would seem to overflow.
            return rounding.saturate_to(values, site.dtype)[0]
        return values

    def end_step(self, step: StepGraph, dynamic_scale: float | None) -> bool:
        """Gives whether the device would have rounded a gradient to float16."""
        with self._lock:
            seen, self._this_step = self._this_step, {}
            for site, values in seen.items():
                if site.is_gradient and dynamic_scale is not None:
                    # The scale will find its level, but cannot go below 1.
                    values = _Range(values.peak / max(dynamic_scale, 1.0))
                self._ranges.setdefault(site, _Range()).add(values)
                self._steps.setdefault(site, step)
        return any(site.is_gradient and site.dtype == tf.float16 for site in seen)

    def findings(self, is_probe: bool) -> Iterator[Finding]:
        grade, suffix = (WARNING, _NO_MODE) if is_probe else (ERROR, "")
        overflowing = self._overflowing(is_silent=False)
        if forward := [site for site in overflowing if not site.is_gradient]:
            remedy = f"Scale the values down, use keep_dtype_scope(), or {_USE_THE_FILE}"
            for site in self._first(forward):
                message = self._describe_overflow(site, overflowing) + suffix
                yield self._finding("overflow", grade, message, remedy, site)
        elif overflowing:
            message = self._describe_overflow(overflowing[0], overflowing) + suffix
            remedy = (
                "Lower the loss scale if it is fixed, let ExponentialUpdateLossScaleManager "
                f"choose it, or {_USE_THE_FILE}"
            )
            yield self._finding("gradient-overflow", grade, message, remedy, overflowing[0])

        if vanishing := self._vanishing():
            site, seen = vanishing[0], self._ranges[vanishing[0]]
            message = (
                f"The gradient at {shown(site.node)} ({site.op_type}) loses "
                f"{seen.flushed / seen.magnitude:.0%} of its magnitude in float16, where values "
                f"below 3e-08 become zero. It happens at {_count_ops(vanishing)} in all.{suffix}"
            )
            remedy = f"Scale the loss up with NPULossScaleOptimizer, or {_USE_THE_FILE}"
            yield self._finding("vanishing-gradient", WARNING, message, remedy, site)

        for site in self._first(self._overflowing(is_silent=True))[:1]:
            message = (
                f"{shown(site.node)} ({site.op_type}) works with a constant or a mask that reaches "
                f"{self._ranges[site].peak:.3g}, which is clamped to {_limit(site)}."
            )
            remedy = "None for an attention mask. If the value matters, use keep_dtype_scope()."
            yield self._finding("clamped-constant", NOTE, message, remedy, site)

    def families_to_keep(self) -> set[str]:
        """The types of op that must stay float32."""
        sites = self._overflowing(is_silent=False)
        if sites:  # What is computed from a large constant may be clamped in silence.
            sites += self._overflowing(is_silent=True)
        if self._vanishing():
            sites += [site for site, seen in self._ranges.items() if _vanishes(seen)]
        return {facts.family(site.op_type) for site in sites}

    def _in_order(self) -> list[tuple[Site, _Range]]:
        return sorted(self._ranges.items(), key=lambda item: self._order[item[0]])

    def _overflowing(self, *, is_silent: bool) -> list[Site]:
        return [s for s, r in self._in_order() if s.is_silent == is_silent and _overflows(s, r)]

    def _vanishing(self) -> list[Site]:
        # Elsewhere a gradient can be mere rounding noise, as for a bias before a batch norm.
        gradients = [(site, seen) for site, seen in self._in_order() if site.is_gradient]
        cube = [pair for pair in gradients if pair[0].op_type in facts.CUBE]
        return [site for site, seen in cube or gradients if _vanishes(seen)]

    def _first(self, sites: list[Site]) -> list[Site]:
        """Those of `sites` that follow none of the others."""
        first: list[Site] = []
        later: set[str] = set()
        for site in sites:
            step, name = self._steps[site], site.node
            if name not in later and len(first) < _MOST_NAMED:
                first.append(site)
                later |= step.downstream([name])
        return first

    def _describe_overflow(self, site: Site, overflowing: list[Site]) -> str:
        side = "An input" if site.is_input else "The result"
        return (
            f"{side} of {shown(site.node)} ({site.op_type}) reaches "
            f"{self._ranges[site].peak:.3g}, and {site.dtype.name} ends at {_limit(site)}. "
            f"Values overflow at {_count_ops(overflowing)} in all."
        )

    def _finding(self, kind: str, grade: str, message: str, remedy: str, site: Site) -> Finding:
        return Finding(
            kind, grade, message, remedy, self._steps[site].place(site.node), shown(site.node)
        )


def mixlist(families: set[str], moves: Mapping[str, str]) -> Mixlist:
    """A file that puts `families` on the black list, and keeps the user's other `moves`."""
    content: Mixlist = {}
    for family, colour in sorted({**moves, **dict.fromkeys(families, files.BLACK)}.items()):
        name = lists.device_name(family)
        content.setdefault(colour, {}).setdefault("to-add", []).append(name)
        for old, members in ((files.WHITE, lists.WHITE), (files.BLACK, lists.BLACK)):
            if old != colour and family in members:
                content.setdefault(old, {}).setdefault("to-remove", []).append(name)
    return content


def _overflows(site: Site, seen: _Range) -> bool:
    is_near = seen.peak > rounding.largest(site.dtype)
    return is_near and bool(np.isinf(rounding.round_to(seen.peak, site.dtype)))


def _vanishes(seen: _Range) -> bool:
    return seen.flushed > VANISHING_SHARE * seen.magnitude


def _limit(site: Site) -> str:
    return f"{rounding.largest(site.dtype):.5g}"


def _count_ops(sites: list[Site]) -> str:
    return count(len({site.node for site in sites}), "op")
