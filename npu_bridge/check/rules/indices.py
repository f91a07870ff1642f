"""Reports indices and ids that pass through 16-bit floats, and come out as other numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from npu_bridge.check.probes.indices import Change
from npu_bridge.check.report.findings import ERROR, Finding
from npu_bridge.check.rules.rule import CheckedSession, Rule, Watch
from npu_bridge.check.rules.step_graph import StepGraph
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import data_inputs, node_name

#: Their integer inputs pick rows, columns or classes.
_TAKES_INDICES = facts.Ops("""
    Bincount Gather GatherNd InTopK OneHot ResourceGather ResourceGatherNd ScatterNd SegmentSum
    SparseSegmentMean SparseSegmentSum SparseSoftmaxCrossEntropyWithLogits SparseToDense
    TensorScatterAdd TensorScatterUpdate UnsortedSegmentSum
""")
#: They make whole numbers of measurements, such as audio samples. Those are no ids.
_QUANTIZES = facts.Ops("Ceil Floor Rint Round")
_ENDS_IDS = _TAKES_INDICES | facts.READS_NO_VALUES | facts.Ops("ArgMax ArgMin")


class Indices(Rule):
    is_for_converted_models = True

    def __init__(self, checked: CheckedSession) -> None:
        super().__init__(checked)
        self._by_op: dict[str, Finding] = {}

    def watch(self, step: StepGraph) -> Watch:
        def receive(feeds: Sequence[Any], values: Sequence[Any]) -> None:
            for name, change in self.checked.digits.indices.end_step().items():
                if name in step.model and name not in self.checked.changing_ids:
                    self._examine(step, name, change)

        return Watch([], receive)

    def findings(self) -> Iterable[Finding]:
        return self._by_op.values()

    def _examine(self, step: StepGraph, name: str, change: Change) -> None:
        checked, nodes = self.checked, step.nodes
        path = step.upstream([name], lambda node: node.op in facts.READS_NO_VALUES)
        inexact = checked.ranges.inexact
        causes = step.device_graph.inlined.in_order(path & inexact.keys())
        is_count = any(nodes[cause].op in facts.ACCUMULATES for cause in causes)
        is_quantized = any(nodes[each].op in _QUANTIZES for each in path)
        is_id = change.is_whole and bool(causes) and not (is_count or is_quantized)
        # Rounding moves any fraction across a small whole number now and then, which is harmless.
        is_large = bool(causes) or (change.is_large and change.before is not None)
        if not (is_id or (is_large and _is_used_as_index(step, name))):
            return
        op = next(iter(causes), name)
        before, after = inexact[op] if causes else (change.before, change.after)
        lowered = [cause for cause in causes if cause not in checked.ranges.declared]
        is_declared = bool(causes) and not lowered
        checked.changing_ids |= step.downstream([op]) & path
        message = (
            f"{step.label(op)} has indices or ids in 16 bits, where {before:,.0f} "
            f"becomes {after:,.0f}."
            + f" {step.label(name)} then takes the wrong ones." * (op != name)
            + ("" if is_declared else checked.assumption)
        )
        remedy = "Keep them in int32 from the input on, and apart from the features."
        if not is_declared:
            remedy += " Or build all ops that compute them in keep_dtype_scope()."
        self._by_op.setdefault(op, step.finding(op, "changed-index", ERROR, message, remedy))


def _is_used_as_index(step: StepGraph, name: str) -> bool:
    def is_end(user: str) -> bool:
        return step.gives_floats(user) or step.nodes[user].op in _ENDS_IDS

    reached = step.downstream([name], stop=is_end)
    integers = {each for each in reached if not is_end(each)}
    takers = (step.nodes[each] for each in reached if step.nodes[each].op in _TAKES_INDICES)
    return any(node_name(source) in integers for node in takers for source in data_inputs(node))
