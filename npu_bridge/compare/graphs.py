"""The graph that two dumps of a step have in common, or why they have none."""

from __future__ import annotations

from npu_bridge.base.messages import show
from npu_bridge.compare.accuracy.trace import Iteration, op_of
from npu_bridge.compare.dumps import DumpedOp, Index, Row
from npu_bridge.graph import facts
from npu_bridge.graph.traced_op import FORWARD

#: By the name of a tensor, and the iteration.
Rows = dict[tuple[str, Iteration], Row]


class MismatchError(ValueError):
    """Two dumps are not of the same work."""


def common_graph(first: Index, second: Index, notes: list[str]) -> dict[str, DumpedOp]:
    """Return the ops of the step, in the order of the data flow."""
    ops = first.ops or second.ops
    if ops is None:
        raise ValueError(
            "Both dumps are from release 0.2.0, which did not record the graph's edges. Dump at "
            "least one of the two runs again."
        )
    types, others = ({n.op: n.type for n in i.ops or i.tensors} for i in (first, second))
    shared = [op for op in types if others.get(op) == types[op]]
    if 2 * len(shared) <= min(len(types), len(others)):
        raise MismatchError(
            f"they are of different models: of their {len(types):,} and {len(others):,} ops, only "
            f"{len(shared):,} are the same"
        )
    if first.ops and second.ops:
        _require_same_model(*({n.op: n for n in ops} for ops in (first.ops, second.ops)))
    if apart := len(types.keys() ^ others.keys()):
        notes.append(f"{apart:,} ops are in only one of the dumps, and are not compared.")
    return {node.op: node for node in ops}


def rows_by_tensor(index: Index, graph: dict[str, DumpedOp]) -> Rows:
    """Index the rows by tensor. One that was dumped as an input and as an output is taken once."""
    rows: Rows = {}
    for row in sorted(index.tensors, key=lambda row: row.side != "output"):
        node, iteration = graph.get(row.op), tuple(row.iteration)
        if node is None or node.type != row.type or row.inf_count is None:
            continue
        if row.side == "output":
            rows[f"{row.op}:{row.position}", iteration] = row
        elif row.side == "input" and row.position < len(node.inputs):
            tensor = node.inputs[row.position]
            if (tensor, ()) not in rows and op_of(tensor) in graph:
                rows.setdefault((tensor, iteration), row)
    return rows


def _require_same_model(first: dict[str, DumpedOp], second: dict[str, DumpedOp]) -> None:
    """Refuse graphs whose forward products differ. The rest may, as with a loss scale."""
    for graph, other in ((first, second), (second, first)):
        for name, node in graph.items():
            same = other.get(name)
            if node.phase != FORWARD or node.kind not in facts.CUBE:
                continue
            if same is None or (same.type, same.inputs) != (node.type, node.inputs):
                raise MismatchError(f"they are of different models: {show(name)} is not the same")
