"""Reports infs and NaNs in the forward pass, which the card's ops do not take."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from npu_bridge.check.report.findings import WARNING, Finding
from npu_bridge.check.rules.rule import Rule
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import shown
from npu_bridge.graph.nodes import is_abridged
from npu_bridge.graph.roles import Role
from npu_bridge.graph.traced_op import FORWARD

#: These ops may take an inf, which to them only means no bound.
_TAKES_BOUND = facts.Ops("""
    ClipByValue CombinedNonMaxSuppression Equal Greater GreaterEqual Less LessEqual Maximum Minimum
    NonMaxSuppression NotEqual
""")
_NOT_TAKEN = "The card's ops take neither inf nor NaN."


class NonFinite(Rule):
    is_for_converted_models = True

    def findings(self) -> Iterator[Finding]:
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
                    yield finding

    def _of_op(self, step: StepGraph, node: tf.NodeDef) -> Finding | None:
        if not (number := self.checked.non_finite.get(node.name)):
            return None
        message = (
            f"{shown(node.name)} ({node.op}) is the first op with results that are inf or NaN: "
            f"{number:,}."
        ) + f" {_NOT_TAKEN}" * (not self.checked.gives_inf)
        remedy = "Feed finite values, and keep those of a log or a divisor away from zero."
        return step.finding(node.name, "non-finite", WARNING, message, remedy)


def _of_constant(step: StepGraph, constant: tf.NodeDef) -> Finding | None:
    if not tf.as_dtype(constant.attr["dtype"].type).is_floating:
        return None
    if is_abridged(constant):
        if step.is_in_function(constant.name):
            return None  # Its effect is still seen at the op that takes it.
        constant = step.device_graph.graph.get_operation_by_name(constant.name).node_def
    values = tf.make_ndarray(constant.attr["value"].tensor)
    odd = values[~np.isfinite(values)]
    if not odd.size:
        return None
    reached = step.downstream([constant.name], stop=lambda name: Role.LIVE in step.roles[name])
    for name in step.device_graph.inlined.in_order(reached & step.model):
        op = step.subgraph.traced(name)
        if Role.LIVE in step.roles[name] and op.phase == FORWARD and op.type not in _TAKES_BOUND:
            message = (
                f"{shown(name)} ({op.type}) takes the constant {shown(constant.name)}, in which "
                f"{odd.size:,} of {values.size:,} values are {odd[0]} or the like. {_NOT_TAKEN}"
            )
            remedy = "Use a finite value. For a mask, -1e4 fits float16."
            return step.finding(name, "non-finite", WARNING, message, remedy)
    return None
