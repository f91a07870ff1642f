"""Reports infs and NaNs in the forward pass, and a loss that is never finite."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.check.report.findings import ERROR, WARNING, Finding
from npu_bridge.check.rules.authors import is_inside_library
from npu_bridge.check.rules.rule import CheckedSession, Rule, Watch
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.nodes import data_inputs, is_abridged
from npu_bridge.graph.roles import Role
from npu_bridge.graph.traced_op import FORWARD
from npu_bridge.graph.walks import needed_by

#: These ops may take an inf, which to them only means no bound.
_TAKES_BOUND = facts.Ops("""
    ClipByValue CombinedNonMaxSuppression Equal Greater GreaterEqual Less LessEqual Maximum Minimum
    NonMaxSuppression NotEqual
""")
_NOT_TAKEN = "The card's ops take neither inf nor NaN."
_AWAY_FROM_POLES = "Feed finite values, and keep those of a log or a divisor away from zero."
_DISCARDS = facts.Ops("Maximum Minimum MulNoNan Select")


class _Loss(NamedTuple):
    step: StepGraph
    #: The ops that it is computed by.
    needed: set[str]
    were_finite: list[bool]


def nan_loss(steps: int, cause: str = "") -> tuple[str, str, str, str]:
    """Return the kind, grade, message and remedy for a loss that was never finite."""
    message = (
        f"The loss is NaN or inf at every step, {steps} of {steps}, so the model cannot learn."
    )
    return "non-finite", ERROR, f"{message} {cause}".strip(), _AWAY_FROM_POLES


class NonFinite(Rule):
    is_for_converted_models = True

    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        self._losses: dict[str, _Loss] = {}

    def watch(self, step: StepGraph) -> Watch:
        losses = _losses(step)
        fetched = [name for name, needed in losses.items() if _can_fetch(step, name, needed)]

        def receive(feeds: Sequence[Any], values: Sequence[Any]) -> None:
            known = {n: np.isfinite(v).all() for n, v in zip(fetched, values, strict=True)}
            for name, needed in losses.items():
                is_finite = known.get(name, name not in self.checked.lately_non_finite)
                self._losses.setdefault(name, _Loss(step, needed, [])).were_finite.append(is_finite)

        return Watch([f"{name}:0" for name in fetched], receive)

    def findings(self) -> Iterator[Finding]:
        checked = self.checked
        declared = checked.overflowing & checked.ranges.declared  # These are errors already.
        lost = {
            name: loss
            for name, loss in self._losses.items()
            if not any(loss.were_finite) and loss.needed.isdisjoint(declared)
        }
        has_error = False
        for name, finding in self._origins():
            loss = next((loss for loss in lost.values() if name in loss.needed), None)
            if loss is None or has_error:
                yield finding
            else:
                has_error = True
                _, grade, message, _ = nan_loss(len(loss.were_finite), finding.message)
                yield dataclasses.replace(finding, grade=grade, message=message)
        if lost and not has_error:
            name, loss = next(iter(lost.items()))
            yield loss.step.finding(name, *nan_loss(len(loss.were_finite)))

    def _origins(self) -> Iterator[tuple[str, Finding]]:
        """Yield each op at which infs or NaNs begin, and a warning about it."""
        for step in self.checked.steps:
            explained = step.downstream(self.checked.overflowing)
            for name, node in step.nodes.items():
                if name in explained:
                    continue
                if node.op == "Const" and self.checked.gives_inf:  # Such a chip takes an inf.
                    continue
                inspect = _of_constant if node.op == "Const" else self._of_op
                if finding := inspect(step, node):
                    explained |= step.downstream([name])
                    yield name, finding

    def _of_op(self, step: StepGraph, node: tf.NodeDef) -> Finding | None:
        number = self.checked.non_finite.get(node.name)
        if not number or _stays_inside_library(step, node.name, self.checked.non_finite):
            return None
        message = (
            f"{step.label(node.name)} is the first op with results that are inf or NaN: {number:,}."
        ) + f" {_NOT_TAKEN}" * (not self.checked.gives_inf)
        return step.finding(node.name, "non-finite", WARNING, message, _AWAY_FROM_POLES)


def _losses(step: StepGraph) -> dict[str, set[str]]:
    """Return the last ops that have a gradient, the loss or its terms, with all that they need."""
    nodes, fed = step.device_graph.inlined.nodes, step.signature.supplied
    backward = (name for name in step.nodes if Role.GRADIENT in step.roles[name])
    forward = set(filter(None, map(step.roles.gradients.forward_of, backward)))
    earlier = needed_by(nodes, (s for name in forward for s in data_inputs(nodes[name])), fed)
    last = step.device_graph.inlined.in_order(forward - earlier)
    return {name: needed_by(nodes, [name], fed) for name in last if step.gives_floats(name)}


def _can_fetch(step: StepGraph, loss: str, needed: set[str]) -> bool:
    """Whether the loss can be computed with no effect. A step need not compute it by itself."""
    if not needed or step.is_in_function(loss) or not step.can_fetch(step.tensor(loss)):
        return False
    added = (step.device_graph.inlined.nodes[name] for name in needed - step.nodes.keys())
    return not any(node.op in facts.HAS_EFFECT or node.op in facts.PLACEHOLDERS for node in added)


def _stays_inside_library(step: StepGraph, name: str, non_finite: Container[str]) -> bool:
    """Whether a library discards the infs or NaNs of its own op, as a safe division does."""

    def is_discarded(user: str) -> bool:
        is_forward = step.subgraph.traced(user).phase == FORWARD
        return not is_forward or (step.nodes[user].op in _DISCARDS and user not in non_finite)

    reached = step.downstream([name], stop=is_discarded)
    ends = [n for n in reached if is_discarded(n) and step.nodes[n].op in _DISCARDS]
    carriers = [n for n in reached if not is_discarded(n) and step.gives_floats(n)]
    is_fetched = any(step.subgraph.traced(n).is_fetched for n in carriers)
    return bool(ends) and not is_fetched and all(is_inside_library(step, n) for n in carriers)


def _of_constant(step: StepGraph, constant: tf.NodeDef) -> Finding | None:
    if not tf.as_dtype(constant.attr["dtype"].type).is_floating:
        return None
    if is_abridged(constant):
        if step.is_in_function(constant.name):
            return None  # Its effect is still seen at the op that takes it.
        constant = step.device_graph.graph.get_operation_by_name(constant.name).node_def
    values = tf.make_ndarray(constant.attr["value"].tensor)
    odd = values[~np.isfinite(values)]
    if not odd.size or is_inside_library(step, constant.name):
        return None
    reached = step.downstream([constant.name], stop=lambda name: Role.LIVE in step.roles[name])
    for name in step.device_graph.inlined.in_order(reached & step.model):
        op = step.subgraph.traced(name)
        if Role.LIVE in step.roles[name] and op.phase == FORWARD and op.type not in _TAKES_BOUND:
            message = (
                f"{step.label(name)} takes the constant {shown(constant.name)}, in which "
                f"{odd.size:,} of {values.size:,} values are {odd[0]} or the like. {_NOT_TAKEN}"
            )
            remedy = "Use a finite value. For a mask, -1e4 fits float16."
            return step.finding(name, "non-finite", WARNING, message, remedy)
    return None
