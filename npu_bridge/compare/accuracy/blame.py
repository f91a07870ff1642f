"""Tells the ops that introduce a difference from the many that inherit it.

A *culprit* has a wrong result and sound inputs, and its error goes on to matter.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from npu_bridge.compare.accuracy import mixlist
from npu_bridge.compare.accuracy.difference import LARGEST, LEAST_NORMAL, TOO_LARGE, Difference
from npu_bridge.compare.accuracy.trace import Trace
from npu_bridge.graph import facts
from npu_bridge.graph.traced_op import BACKWARD, UPDATE, TracedOp

#: A tensor is wrong from this `Difference.error` on: 40 times the most that one rounding adds.
FLOAT16_LIMIT = 0.02
#: bfloat16 has three bits fewer.
BFLOAT16_LIMIT = 8 * FLOAT16_LIMIT
#: Training does not mind noise in a gradient until it is this large.
GRADIENT_LIMIT = 0.1
#: An op is to blame for no less than this growth of an error.
_GROWTH = 5
#: A sum this much smaller than its terms has lost most of float16's digits, or even float32's.
_CANCELLED, _NOISE = 32, 1e5
#: With fewer elements, a sum of signed values may be small by chance.
_FEW = 16

_COMPUTES_NOTHING = facts.MOVES | facts.VARIABLES | facts.PLACEHOLDERS | facts.READS_VARIABLE
_PLAIN_SUMS = facts.ACCUMULATES | facts.ADDS
_SUMS = _PLAIN_SUMS | facts.CUBE
_HAS_POLE = facts.Ops("Div DivNoNan Inv Log Pow RealDiv Reciprocal Rsqrt Xdivy Xlogy")
_CARRIES_MASK = facts.MOVES | facts.ADDS | facts.Ops("Cast Max Minimum Mul Neg RealDiv Select")
_TAKES_MASK = facts.Ops("""
    Exp LogSoftmax Max Softmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits
""")


class Cause(enum.Enum):
    OVERFLOW = "overflow"
    UNDERFLOW = "underflow"
    CANCELLATION = "cancellation"
    #: The op makes a small error of its inputs large, or differs for no reason that is seen.
    AMPLIFICATION = "amplification"


class Culprit(NamedTuple):
    op: TracedOp
    cause: Cause
    difference: Difference
    #: The largest error among its inputs.
    inherited: float
    #: The ops that must stay float32 to mend it.
    keep: list[TracedOp]

    def evidence(self) -> str:
        seen = self.difference
        if seen.overflows:
            # The peak leaves out those that have become inf.
            fate = f"reach {seen.peak:.3g}" if seen.peak >= TOO_LARGE else "become inf"
            return (
                f"{seen.overflows:,} of its {seen.size:,} results overflow: they {fate}, and "
                f"float16 ends at {LARGEST:g}."
            )
        effect = f"Its result is off by {percent(seen.error)}"
        if seen.non_finite:
            effect = f"{seen.non_finite:,} of its {seen.size:,} results become inf or NaN"
        reason = {
            Cause.OVERFLOW: f"It takes a value beyond {LARGEST:g}, where float16 ends. ",
            Cause.UNDERFLOW: f"It works on values below {LEAST_NORMAL:.2g}, which float16 holds "
            "with fewer digits or flushes to zero. ",
            Cause.CANCELLATION: f"Large terms cancel to values near {seen.typical:.2g}, whose "
            "digits were lost when the terms were rounded. ",
        }.get(self.cause, "")
        return f"{reason}{effect}, though its inputs are off by only {percent(self.inherited)}."

    def remedy(self, target: mixlist.AdviceTarget) -> str:
        if (
            self.cause is Cause.AMPLIFICATION
            and not self.inherited
            and not self.difference.is_rounded
        ):
            return "See that the op and its constants are the same in both runs."
        remedy = mixlist.advice((op.type for op in self.keep), target)
        if self.op.phase == BACKWARD and self.cause is Cause.UNDERFLOW:
            scale = loss_scale_for(self.difference.typical)
            return (
                f"Scale the loss {scale:,} times more, with NPULossScaleOptimizer, or "
                f"NpuLossScaleOptimizer in TensorFlow 2. Or: {remedy}"
            )
        if self.op.phase == BACKWARD and self.cause is Cause.OVERFLOW:
            return f"Lower the loss scale, if there is one. Or: {remedy}"
        return remedy


def loss_scale_for(typical: float) -> int:
    """Return the power of two that lifts gradients of this size well above float16's smallest."""
    return int(2 ** min(max(math.ceil(math.log2(16 * LEAST_NORMAL / max(typical, 1e-30))), 1), 60))


def percent(error: float) -> str:
    if error >= 10:
        return "all of its size" if math.isinf(error) else f"{error:,.0f} times its size"
    return f"{100 * error:.0f}%" if error >= 0.1 else f"{100 * error:.2g}%"


class Blame:
    """Finds the culprits of one step."""

    def __init__(self, trace: Trace, limit: float = FLOAT16_LIMIT) -> None:
        self._trace = trace
        self._limit = limit

    def culprits(self, drifted: Iterable[str] = ()) -> list[Culprit]:
        """Find the culprits. `drifted` are ops that earlier steps made differ, such as weights."""
        trace, found = self._trace, list[Culprit]()
        tainted, after_culprit = set(drifted), set[str]()
        for op in trace.ops.values():
            sources = [source.name for source in trace.sources(op)]
            if not after_culprit.isdisjoint(sources):
                after_culprit.add(op.name)
            if op.name in after_culprit or not tainted.isdisjoint(sources):
                tainted.add(op.name)
            culprit = self._suspect(op, op.name in tainted, op.name in after_culprit)
            if culprit and self._matters(culprit):
                found.append(culprit._replace(keep=self._to_keep(culprit)))
                after_culprit.add(op.name)
            elif op.type in facts.JUMPS and (trace.error(op) or 0) > self._limit / 4:
                tainted.add(op.name)
        return found

    def _limit_of(self, op: TracedOp) -> float:
        return max(self._limit, GRADIENT_LIMIT) if op.phase == BACKWARD else self._limit

    def _is_disturbed(self, op: TracedOp) -> bool:
        """Whether its error is more than rounding leaves. One that was not measured may be."""
        error = self._trace.error(op)
        return error is None or error > self._limit_of(op) / (2 if op.phase == BACKWARD else 4)

    def _suspect(self, op: TracedOp, is_tainted: bool, is_after_culprit: bool) -> Culprit | None:
        rounds = op.type in facts.REARRANGES and any(
            s.overflows for _, s in self._trace.results(op)
        )
        if op.phase == UPDATE or (op.type in _COMPUTES_NOTHING and not rounds):
            return None
        limit = self._limit_of(op)
        wrong = (r for r in self._trace.results(op) if r[1].error > limit or r[1].overflows)
        if (first := next(wrong, None)) is None:
            return None
        iteration, seen = first
        given = self._trace.given(op, iteration)
        inherited = max((each.error for each in given), default=0.0)
        if any(each.overflows for each in given):
            return None
        if inherited > limit:  # Weights that have drifted apart do not excuse an overflow.
            cause = Cause.OVERFLOW if seen.overflows and not is_after_culprit else None
        else:
            cause = _range_cause(op, seen, given, limit)
            if cause is None and seen.error >= max(_GROWTH * inherited, limit * _FEW / seen.size):
                cause = _digits_cause(op, seen, given)
        # After a real error, small ones are more than rounding, and any op may make them grow.
        if cause is None or (is_tainted and cause is Cause.AMPLIFICATION):
            return None
        return Culprit(op, cause, seen, inherited, [])

    def _matters(self, culprit: Culprit) -> bool:
        """Whether the error spreads, and is not absorbed as ``x - mean`` absorbs a tiny mean's."""
        trace, start = self._trace, culprit.op
        if start.phase != BACKWARD:
            if culprit.cause is Cause.OVERFLOW:  # It raises the card's flag, even if swallowed.
                return not self._is_mask(start)
            if start.type in facts.ADDS:
                return True

        def is_wrong(op: TracedOp) -> bool:
            return op is start or self._is_disturbed(op)

        def counts(op: TracedOp) -> bool:
            if op.phase == BACKWARD:  # Only a finished gradient does.
                return any(user.phase == UPDATE for user in trace.users(op))
            return op is not start and op.type in facts.CUBE

        reached = trace.reachable_from(start, lambda op: trace.users(op) if is_wrong(op) else ())
        return any(op.is_fetched or counts(op) for op in reached if is_wrong(op))

    def _is_mask(self, start: TracedOp) -> bool:
        """Whether all that overflows ends far below zero in a softmax, where it gives 0 anyway."""
        trace = self._trace

        def carries(op: TracedOp) -> bool:
            is_large = all(seen.peak >= TOO_LARGE for _, seen in trace.results(op))
            return is_large and op.type in _CARRIES_MASK

        reached = trace.reachable_from(start, lambda op: trace.users(op) if carries(op) else ())
        ends = [op for op in reached if not carries(op)]
        return (
            carries(start)
            and bool(ends)
            and all(
                op.type in _TAKES_MASK and all(seen.highest < TOO_LARGE for seen in trace.given(op))
                for op in ends
            )
        )

    def _to_keep(self, culprit: Culprit) -> list[TracedOp]:
        trace, start, cause = self._trace, culprit.op, culprit.cause

        def shows_cause(seen: Difference) -> bool:
            if cause is Cause.OVERFLOW:
                return seen.peak >= TOO_LARGE
            return seen.flush_error > self._limit if cause is Cause.UNDERFLOW else seen.is_offset

        def only_moves(op: TracedOp) -> bool:
            return op.type in facts.MOVES or not trace.results(op)

        def lost_digits(op: TracedOp) -> bool:
            return any(
                shows_cause(seen) or (cause is Cause.UNDERFLOW and seen.underflows)
                for _, seen in trace.results(op)
            )

        def behind(passes: Callable[[TracedOp], bool]) -> list[TracedOp]:
            return trace.reachable_from(
                start, lambda o: trace.sources(o) if o is start or passes(o) else ()
            )

        involved: list[TracedOp] = []
        # To keep the culprit in float32 would not restore what was lost on the way to it.
        if cause is not Cause.OVERFLOW:
            involved += filter(lost_digits, behind(lambda op: only_moves(op) or lost_digits(op)))
        if cause in (Cause.CANCELLATION, Cause.AMPLIFICATION):
            involved += behind(only_moves)
        else:  # These would be the next culprits.
            for op in trace.reachable_from(start, trace.users):
                if any(map(shows_cause, [*trace.given(op), *(s for _, s in trace.results(op))])):
                    involved.append(op)
        lowered = (
            op
            for op in involved
            if op.phase != UPDATE and not only_moves(op)
            if any(_is_lowered(op, seen) for _, seen in trace.results(op))
        )
        return list({op.name: op for op in (start, *lowered)}.values())


def _is_lowered(op: TracedOp, seen: Difference) -> bool:
    return seen.is_rounded or op.type in facts.CUBE


def _shrinkage(seen: Difference, given: list[Difference]) -> float:
    largest = max((each.typical for each in given), default=0.0)
    return largest / seen.typical if seen.typical else math.inf


def _range_cause(
    op: TracedOp, seen: Difference, given: list[Difference], limit: float
) -> Cause | None:
    is_lowered = _is_lowered(op, seen)
    if seen.overflows or (is_lowered and any(each.peak >= TOO_LARGE for each in given)):
        return Cause.OVERFLOW
    if op.type in _HAS_POLE and any(each.underflows for each in given):
        return Cause.UNDERFLOW
    # A gradient that should be zero, as for a bias before a batch norm, is tiny in both runs.
    is_noise = op.type in _PLAIN_SUMS and _shrinkage(seen, given) > _CANCELLED
    if is_lowered and not is_noise and any(each.flush_error > limit / 2 for each in (seen, *given)):
        return Cause.UNDERFLOW
    return None


def _digits_cause(op: TracedOp, seen: Difference, given: list[Difference]) -> Cause | None:
    if op.type in facts.JUMPS:
        return None
    shrinkage = _shrinkage(seen, given)
    if op.type not in _SUMS or shrinkage < _CANCELLED:
        # A gradient jumps whenever rounding moves a value across the bend of a ReLU.
        return None if op.phase == BACKWARD else Cause.AMPLIFICATION
    if op.phase == BACKWARD:
        is_real = shrinkage < _NOISE and any(each.is_offset for each in given)
    else:
        is_real = shrinkage < (math.inf if op.type in facts.ADDS else _NOISE)
    return Cause.CANCELLATION if is_real else None
