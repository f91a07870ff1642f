"""Where a program can be cut.

A *floating* node is copied to each part that needs it: an input, a constant, the handle of a
resource, or the read of a variable that nothing writes. Every other node is in one *atom*, which
runs in one piece: a loop, a cond, or a single op. The users of a stateful resource share a device.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import networkx as nx
import tensorflow.compat.v1 as tf
from networkx.utils import UnionFind

from npu_bridge.ge.program import Program
from npu_bridge.ge.tensors import TensorInfo, Tensors
from npu_bridge.graph import facts
from npu_bridge.graph.nodes import node_name
from npu_bridge.graph.traversal import post_order
from npu_bridge.graph.walks import Frames, record_frames

_READS = frozenset({"Identity", "ReadVariableOp"})


class GraphStructure:
    def __init__(self, program: Program, tensors: Tensors) -> None:
        self._program, self._tensors = program, tensors
        self.written = written_variables(program, tensors)
        self.floating: set[str] = set()
        #: For each resource that has state, the nodes that use it.
        self.resource_users: dict[str, list[str]] = defaultdict(list)
        self._find_floating()
        #: Each comes after those that it needs.
        self.atoms = self._find_atoms()
        self.atom_of = {name: index for index, atom in enumerate(self.atoms) for name in atom}

    def floating_sources(self, names: Iterable[str]) -> list[str]:
        """Return the floating nodes that `names` need, inputs first."""

        def sources(name: str) -> list[str]:
            return [
                s for s in map(node_name, self._program.nodes[name].input) if s in self.floating
            ]

        return list(post_order((s for name in names for s in sources(name)), sources))

    def _find_floating(self) -> None:
        nodes, stateful = self._program.nodes, set[str]()
        for name, node in nodes.items():
            sources = [node_name(source) for source in node.input]
            for resource in stateful.intersection(sources):
                self.resource_users[resource].append(name)
            if node.op in _READS and len(sources) == 1:
                if sources[0] in self.floating and sources[0] not in stateful:
                    self.floating.add(name)
            elif sources:
                continue
            elif node.op in ("Const", "Placeholder"):
                self.floating.add(name)
            elif self._is_lasting_resource(node):
                self.floating.add(name)
                if name in self.written or node.op not in facts.VARIABLES:
                    stateful.add(name)

    def _is_lasting_resource(self, node: tf.NodeDef) -> bool:
        if node.op.startswith(("Anonymous", "Temporary")):
            return False
        outputs = self._tensors.outputs[node.name]
        return len(outputs) == 1 and _is_handle(outputs[0])

    def _find_atoms(self) -> list[list[str]]:
        nodes = {n: node for n, node in self._program.nodes.items() if n not in self.floating}
        enclosed = _enclosed(self._program.nodes.values())
        glued: UnionFind[str] = UnionFind()
        for name, node in nodes.items():
            for source in node.input:
                producer = node_name(source)
                if producer in nodes and (producer in enclosed or self._cannot_send(source, node)):
                    glued.union(producer, name)

        members: dict[str, list[str]] = defaultdict(list)
        needs: nx.DiGraph[str] = nx.DiGraph()
        for name, node in nodes.items():
            group = glued[name]
            members[group].append(name)
            needs.add_node(group)
            sources = (source for source in map(node_name, node.input) if source in nodes)
            needs.add_edges_from((group, glued[source]) for source in sources)
        # What lies on a path out of a group and back into it must run with that group. Each
        # component is found only after all that it needs.
        position = {name: index for index, name in enumerate(nodes)}
        return [
            sorted((name for group in cycle for name in members[group]), key=position.__getitem__)
            for cycle in nx.strongly_connected_components(needs)
        ]

    def _cannot_send(self, source: str, user: tf.NodeDef) -> bool:
        if source.startswith("^"):
            return False
        dtype = self._tensors.of(source).dtype
        if dtype != dtype.base_dtype:
            return user.op in facts.TAKES_REFERENCE
        return dtype in (tf.resource, tf.variant)


def written_variables(program: Program, tensors: Tensors) -> set[str]:
    """Find the variables' nodes that `program` may change, wherever their handles are passed."""
    library = tensors.library

    def writes(node: tf.NodeDef) -> bool:
        if called := library.called_by(node).values():
            return any(writes(inner) for name in called for inner in library.body(name).nodes)
        return node.op in facts.WRITES_STATE

    carried: dict[str, set[str]] = {}
    written: set[str] = set()
    for name, node in program.nodes.items():
        if node.op in facts.VARIABLES:
            carried[f"{name}:0"] = {name}
        elif variables := {v for source in node.input for v in carried.get(source, ())}:
            if writes(node):
                written |= variables
            outputs = enumerate(tensors.outputs[name])
            carried |= {f"{name}:{i}": variables for i, info in outputs if _is_handle(info)}
    return written


def _is_handle(info: TensorInfo) -> bool:
    return info.dtype == tf.resource or info.dtype != info.dtype.base_dtype


def _enclosed(nodes: Iterable[tf.NodeDef]) -> set[str]:
    """Find the nodes whose outputs are in a v1 loop, or in a branch that may not be taken."""
    loops: dict[str, Frames] = {}
    conds: dict[str, int] = {}
    for node in nodes:
        record_frames([node], loops)
        depth = max([conds.get(node_name(source), 0) for source in node.input], default=0)
        if node.name not in loops:
            depth += (node.op in facts.SWITCHES) - (node.op in facts.MERGES)
        conds[node.name] = max(depth, 0)
    return {name for name, depth in conds.items() if depth or name in loops}
