"""Checks that requests may be merged, for a model whose rows the user says are independent."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from npu_bridge.base.messages import show
from npu_bridge.graph import facts
from npu_bridge.graph.inlined import InlinedGraph, shown
from npu_bridge.graph.nodes import data_inputs, node_name
from npu_bridge.graph.traversal import reachable
from npu_bridge.graph.walks import needed_by
from npu_bridge.models.converted import sized_tensors
from npu_bridge.models.flat import flattened, inlined_graph
from npu_bridge.models.model import ModelError, Shape, StoredModel, shape_of
from npu_bridge.models.om.recipe import OPEN

_Shapes = tuple[tuple[int, ...], ...]
_CHECKS_AND_EFFECTS = (
    facts.REPORTS | facts.Ops("CheckNumerics") | (facts.LEAVES_A_TRACE - facts.RANDOM)
)
#: They cannot fail, so a control dependency on them only orders the run.
_HARMLESS = (facts.PASSES_ON - facts.Ops("EnsureShape")) | facts.READS_NO_VALUES | facts.VARIABLES
_HARMLESS |= facts.Ops("Const HashTable IdentityN NoOp Placeholder ReadVariableOp")
_REMEMBERED_SHAPES = 4096


class MergeCheck:
    """Decides from their shapes whether requests may be merged. Any thread may ask.

    Making one raises a `ModelError` if no requests may ever be merged.
    """

    def __init__(self, model: StoredModel) -> None:
        inlined = inlined_graph(model)
        _require_only_results(model, inlined)
        self._model = flattened(model, inlined)
        self._inferred = functools.lru_cache(_REMEMBERED_SHAPES)(self._infer)

    def row_shapes(self, shapes: Sequence[tuple[int, ...]]) -> list[Shape]:
        """Infer the shape of one row of each output, when a request with these inputs runs alone.

        None for an output that has another number of rows, or whose shape the graph does not prove.
        """
        declared = tuple(
            (shape[0], *(OPEN if size is None else size for size in (port.shape or shape)[1:]))
            for port, shape in zip(self._model.inputs, shapes, strict=True)
        )
        # Inference is slow, and the first answer serves inputs of every length.
        if None not in (found := self._inferred(declared)):
            return found
        images = self._model.aipp  # Their arrays are bytes, of another shape than the graph's.
        return self._inferred(
            tuple(declared[i] if i in images else x for i, x in enumerate(shapes))
        )

    def _infer(self, shapes: _Shapes) -> list[Shape]:
        try:
            tensors = sized_tensors(self._model, shapes)
        except ModelError:
            return [None] * len(self._model.outputs)
        results = (shape_of(tensors[y.tensor].shape) for y in self._model.outputs)
        return [
            y[1:] if y and y[0] in (None, shapes[0][0]) and None not in y[1:] else None
            for y in results
        ]


def _require_only_results(model: StoredModel, inlined: InlinedGraph) -> None:
    """Refuse a model with checks or side effects, which would span several callers' rows."""
    nodes, outputs = inlined.nodes, [port.tensor for port in model.outputs]
    needed = needed_by(nodes, outputs, {port.tensor for port in model.inputs})
    conditions = [
        call.prefix("cond") + call.bodies["cond"].results[0]
        for name, call in inlined.calls.items()
        if name in needed and call.is_loop
    ]
    for_results = reachable(
        map(node_name, outputs + conditions), lambda name: map(node_name, data_inputs(nodes[name]))
    )
    for name in reversed(inlined.in_order(needed)):  # So an assert is named, and not its condition.
        op = nodes[name].op
        if op in _CHECKS_AND_EFFECTS or not (name in for_results or op in _HARMLESS):
            raise ModelError(
                f"the model runs {show(shown(name))} ({op}) for a check or a side effect"
            )
