"""The graph that two dumps of a step have in common, or why they have none."""

from __future__ import annotations

import re

from npu_bridge.base.messages import show
from npu_bridge.compare.accuracy.trace import BACKWARD, FORWARD, UPDATE, Iteration, op_of
from npu_bridge.compare.dumps import Index, Node, Row
from npu_bridge.graph import facts

#: By the name of a tensor, and the iteration.
Rows = dict[tuple[str, Iteration], Row]
NO_EDGES = (
    "These dumps record neither the graph's edges nor the inputs of ops, so the culprits are a "
    "guess. Dump again to be sure."
)


class MismatchError(ValueError):
    """Two dumps are not of the same work."""


def common_graph(first: Index, second: Index, notes: list[str]) -> dict[str, Node]:
    """In the order of the data flow."""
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
    return {node.op: node for node in first.ops or second.ops or _inferred(first, notes)}


def rows_by_tensor(index: Index, graph: dict[str, Node]) -> Rows:
    """The input of one op is the output of another, and is taken once."""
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


def _require_same_model(first: dict[str, Node], second: dict[str, Node]) -> None:
    """What follows the model may differ, as when only one run scales its loss."""
    for graph, other in ((first, second), (second, first)):
        for name, node in graph.items():
            twin = other.get(name)
            if node.phase != FORWARD or node.type not in facts.CUBE:
                continue
            if twin is None or (twin.type, twin.inputs) != (node.type, node.inputs):
                raise MismatchError(f"they are of different models: {show(name)} is not the same")


def _inferred(index: Index, notes: list[str]) -> list[Node]:
    """Without edges, an input is known by its statistics as the output of another op."""
    import networkx as nx

    def likeness(row: Row) -> tuple[object, ...]:
        return *row.shape, row.min, row.max, row.mean

    nodes = {row.op: _node_of(row) for row in index.tensors}
    inputs = [row for row in index.tensors if row.side == "input" and not any(row.iteration)]
    producers: dict[tuple[object, ...], Row] = {}
    for row in sorted(index.tensors, key=lambda row: row.type in facts.MOVES):
        if row.side == "output":
            producers.setdefault(likeness(row), row)
    flow: nx.DiGraph[str] = nx.DiGraph()
    flow.add_nodes_from(nodes)
    for row in sorted(inputs, key=lambda row: row.position):
        source = producers.get(likeness(row))
        if source is None or nx.has_path(flow, row.op, source.op):
            name = f"{row.op}/input_{row.position}"
            nodes[name], tensor = Node(name, "Identity", [], FORWARD), f"{name}:0"
        else:
            tensor = f"{source.op}:{source.position}"
        nodes[row.op].inputs.append(tensor)
        flow.add_edge(op_of(tensor), row.op)
    if not inputs:
        notes.append(NO_EDGES)
    for name, node in nodes.items():
        node.fetched = node.phase == FORWARD and not flow.out_degree(name)
    order = {name: position for position, name in enumerate(nodes)}
    return [nodes[name] for name in nx.lexicographical_topological_sort(flow, order.__getitem__)]


def _node_of(row: Row) -> Node:
    phase = BACKWARD if re.search(r"(^|/)gradients(_\d+)?/", row.op) else FORWARD
    if re.match(r"(Resource)?(Sparse)?Apply|Assign", row.type):
        phase = UPDATE
    source = "data" if row.type in facts.READS_INPUT else None
    return Node(
        row.op, row.type, [], phase, source="weight" if row.op.endswith("/read") else source
    )
