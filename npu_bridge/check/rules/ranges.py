"""Reports values that are too large for 16 bits, and gradients that are too small."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from npu_bridge.base.messages import count
from npu_bridge.check.probes.ranges import ValueRange
from npu_bridge.check.report.findings import ERROR, NOTE, WARNING, Finding
from npu_bridge.check.rules.loss_scaling import Scaling
from npu_bridge.check.rules.rule import CheckedSession, Rule, Watch
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.compare.accuracy import mixlist
from npu_bridge.compare.accuracy.blame import GRADIENT_LIMIT, loss_scale_for
from npu_bridge.compare.accuracy.difference import LARGEST, LEAST_NORMAL
from npu_bridge.engine.passes.precision import RoundingSite
from npu_bridge.graph import facts
from npu_bridge.ops import rounding

_MOST_NAMED = 3
_IN_FUNCTIONS = "NpuLossScaleOptimizer"
_DECLARED_REMEDY = "The script declares it float16: cast to float32 for this part, or rescale it."


class Ranges(Rule):
    is_for_converted_models = True

    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        #: Each site's values over all steps, divided by the dynamic loss scale if there is one.
        self._ranges: dict[RoundingSite, ValueRange] = {}
        self._steps: dict[RoundingSite, StepGraph] = {}
        self._has_dynamic_scale = False

    def watch(self, step: StepGraph) -> Watch:
        scaling, checked = Scaling(step), self.checked
        scale = scaling.dynamic_scale
        self._has_dynamic_scale |= scale is not None

        def receive(feeds: Sequence[Any], values: Sequence[Any]) -> None:
            seen = checked.ranges.end_step()
            for site, found in seen.items():
                if site.node not in step.nodes:  # It ran with an initializer.
                    continue
                if site.is_gradient and scale is not None:
                    # A dynamic scale adapts, down to 1, so only the unscaled peak counts.
                    found = ValueRange(found.peak / max(float(values[0] if values else "inf"), 1.0))
                self._ranges.setdefault(site, ValueRange()).add(found)
                self._steps.setdefault(site, step)
                if not (site.is_gradient or site.is_silent) and found.overflows(site.dtype):
                    checked.overflowing.add(site.node)
                if found.non_finite and self._is_declared(site) and not site.is_gradient:
                    checked.non_finite[site.node] = found.non_finite
            lowered = (site for site in seen if not self._is_declared(site))
            if any(site.is_gradient and site.dtype == tf.float16 for site in lowered):
                self.found += scaling.ineffective_tests(checked)

        return Watch([scale.name] if scale is not None and step.can_fetch(scale) else [], receive)

    def findings(self) -> list[Finding]:
        order = self.checked.ranges.order
        sites = sorted(self._ranges, key=order.__getitem__)
        large = [site for site in sites if self._ranges[site].overflows(site.dtype)]
        clamped = [site for site in large if site.is_silent]
        return [
            *self._overflows([site for site in large if not site.is_silent], clamped),
            *self._vanishing([site for site in sites if site.is_gradient]),
            *map(self._clamped, sorted(clamped, key=self._makes_nan, reverse=True)[:1]),
            *self.found,
        ]

    def _overflows(
        self, sites: list[RoundingSite], clamped: list[RoundingSite]
    ) -> Iterator[Finding]:
        if not sites:
            return
        # What is computed from a large constant may be clamped with no overflow flag.
        self._keep_in_float32([*sites, *clamped])
        forward = [site for site in sites if not site.is_gradient]
        for site in self._first(forward) or sites[:1]:
            side = "An input" if site.is_input else "The result"
            message = (
                f"{side} of {self._steps[site].label(site.node)} reaches "
                f"{self._ranges[site].peak:.3g}, and {site.dtype.name} ends at {_limit(site)}. "
                f"Values overflow at {_count_ops(sites)} in all."
            )
            kind, remedy = "overflow", self._advice(site, sites)
            if not forward:
                kind = "gradient-overflow"
            if not forward and self._has_dynamic_scale:
                message += " That is so even at a loss scale of 1."
            elif not forward:
                excess = max(self._ranges[each].peak for each in sites) / LARGEST
                chooser = self.checked.worded("ExponentialUpdateLossScaleManager", _IN_FUNCTIONS)
                remedy = (
                    f"Make the loss scale {2 ** int(excess).bit_length():,} times smaller if it is "
                    f"at least that, or let {chooser} choose it. Otherwise: {remedy}"
                )
            is_certain = self.checked.is_mode_certain or self._is_declared(site)
            yield self._finding(kind, ERROR if is_certain else WARNING, message, remedy, site)

    def _vanishing(self, gradients: list[RoundingSite]) -> Iterator[Finding]:
        def vanishes(site: RoundingSite) -> bool:
            return self._ranges[site].lost > GRADIENT_LIMIT * self._ranges[site].magnitude

        # Elsewhere a gradient can be mere rounding noise, as for a bias before a batch norm.
        cube = [site for site in gradients if site.op_type in facts.CUBE]
        entries = [s for s in gradients if s.op_type == "Cast" and self._is_declared(s)][:1]
        sites = list(filter(vanishes, [*entries, *cube] or gradients))
        if not sites:
            return
        self._keep_in_float32(list(filter(vanishes, gradients)))
        site, seen = sites[0], self._ranges[sites[0]]
        message = (
            f"The gradient at {self._steps[site].label(site.node)} loses "
            f"{seen.lost / seen.magnitude:.0%} of its magnitude in float16, which has fewer digits "
            f"below {LEAST_NORMAL:.2g} and none below 3e-08. "
            f"It happens at {_count_ops(sites)} in all."
        )
        scale = loss_scale_for(
            min(self._ranges[s].energy / self._ranges[s].magnitude for s in sites)
        )
        peak = max(self._ranges[each].peak for each in gradients)
        remedy = self._advice(site, sites)
        while scale > 1 and scale * peak > LARGEST / 2:
            scale //= 2
        if scale > 1:
            remedy = (
                f"A loss scale of {scale} (times any that is there) would keep it: use "
                f"{self.checked.worded('NPULossScaleOptimizer', _IN_FUNCTIONS)}. Or: {remedy}"
            )
        yield self._finding("vanishing-gradient", WARNING, message, remedy, site)

    def _makes_nan(self, site: RoundingSite) -> bool:
        return self.checked.gives_inf and (site.op_type == "Mul" or site.op_type in facts.CUBE)

    def _clamped(self, site: RoundingSite) -> Finding:
        fate = "becomes inf" if self.checked.gives_inf else f"is clamped to {_limit(site)}"
        message = (
            f"{self._steps[site].label(site.node)} works with a constant or a mask that reaches "
            f"{self._ranges[site].peak:.3g}, which {fate}."
        )
        if self._makes_nan(site):
            remedy = "Use a constant that fits, such as -1e4 for a mask."
            return self._finding("overflow", ERROR, f"{message} Times 0 it is NaN.", remedy, site)
        remedy = "None for an attention mask. If the value matters, use keep_dtype_scope()."
        return self._finding("clamped-constant", NOTE, message, remedy, site)

    def _is_declared(self, site: RoundingSite) -> bool:
        return site.node in self.checked.ranges.declared

    def _keep_in_float32(self, sites: list[RoundingSite]) -> None:
        self.checked.to_keep.update(site.op_type for site in sites if not self._is_declared(site))

    def _advice(self, site: RoundingSite, sites: list[RoundingSite]) -> str:
        if self._is_declared(site):
            return _DECLARED_REMEDY
        types = (each.op_type for each in sites if not self._is_declared(each))
        return mixlist.advice(types, self.checked.target)

    def _first(self, sites: list[RoundingSite]) -> list[RoundingSite]:
        """Return the first few of `sites` that are not downstream of another."""
        first: list[RoundingSite] = []
        later: set[str] = set()
        for site in sites:
            if site.node not in later and len(first) < _MOST_NAMED:
                first.append(site)
                later |= self._steps[site].downstream([site.node])
        return first

    def _finding(
        self, kind: str, grade: str, message: str, remedy: str, site: RoundingSite
    ) -> Finding:
        message += "" if self._is_declared(site) else self.checked.assumption
        return self._steps[site].finding(site.node, kind, grade, message, remedy)


def _limit(site: RoundingSite) -> str:
    return f"{rounding.largest(site.dtype):.5g}"


def _count_ops(sites: list[RoundingSite]) -> str:
    return count(len({site.node for site in sites}), "op")
