"""Divides a program into a sequence of units, between any two of which a pipeline can be cut."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from networkx.utils import UnionFind
from numpy.typing import NDArray

from npu_bridge.ge.planning import costs
from npu_bridge.ge.program import Program
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.ge.tensors import Tensors
from npu_bridge.graph.inlined import InlinedGraph
from npu_bridge.graph.nodes import data_inputs, node_name
from npu_bridge.graph.roles import Role, Roles


@dataclass(frozen=True)
class Units:
    nodes: list[list[str]]
    cost: NDArray[np.float64]
    #: A weight that several units read counts for the first.
    weight: NDArray[np.float64]
    #: The bytes that would cross a cut before each unit, and after the last.
    traffic: NDArray[np.float64]


def find_units(program: Program, structure: GraphStructure, tensors: Tensors) -> Units:
    anchors = _anchors(program, structure, tensors)
    numbers = {anchor: number for number, anchor in enumerate(sorted(set(anchors)))}
    units: list[list[str]] = [[] for _ in numbers]
    for atom, anchor in zip(structure.atoms, anchors, strict=True):
        units[numbers[anchor]] += atom

    nodes, seen = program.nodes, set[str]()
    cost = [sum([costs.operations(nodes[name], tensors) for name in unit]) for unit in units]
    weight = []
    for unit in units:
        new = set(structure.floating_sources(unit)) - seen
        weight.append(sum(costs.weight_bytes(nodes[name], tensors) for name in new))
        seen |= new
    traffic = _traffic(program, units, tensors)
    return Units(units, np.array(cost, float), np.array(weight, float), traffic)


def _anchors(program: Program, structure: GraphStructure, tensors: Tensors) -> list[int]:
    """Return, for each atom, the atom whose unit it joins.

    A gradient goes with its forward op, and all users of a written variable with the first one.
    """
    atoms, atom_of = structure.atoms, structure.atom_of
    anchors = list(range(len(atoms)))
    if structure.written:
        inlined = InlinedGraph(tensors.library, tensors.schema)
        roles = Roles(inlined, lambda variable: True)
        roles.extend(inlined.extend(program.nodes.values()))
        for index, (name, *others) in enumerate(atoms):
            if others or not roles[name] & (Role.GRADIENT | Role.AFTER_GRADIENT):
                continue
            forward = roles.gradients.forward_of(name)
            sources = [forward] if forward else map(node_name, data_inputs(program.nodes[name]))
            earlier = [anchors[atom_of[source]] for source in sources if source in atom_of]
            anchors[index] = (min if Role.GRADIENT in roles[name] else max)(earlier, default=index)

    tied: UnionFind[int] = UnionFind()
    for users in structure.resource_users.values():
        for user in users:
            tied.union(atom_of[users[0]], atom_of[user])
    firsts: dict[int, int] = {}
    for index, anchor in enumerate(anchors):
        group = tied[index]
        firsts[group] = min(anchor, firsts.get(group, anchor))
    return [firsts[tied[index]] for index in range(len(atoms))]


def _traffic(program: Program, units: list[list[str]], tensors: Tensors) -> NDArray[np.float64]:
    unit_of = {name: number for number, unit in enumerate(units) for name in unit}
    spans: dict[str, tuple[int, int]] = {}
    for name, user in unit_of.items():
        for source in data_inputs(program.nodes[name]):
            if (maker := unit_of.get(node_name(source), user)) != user:
                first, last = spans.get(source, (maker, maker))
                spans[source] = min(first, user), max(last, user)
    changes = [0] * (len(units) + 1)
    for source, (first, last) in spans.items():
        nbytes = tensors.of(source).nbytes
        changes[first + 1] += nbytes
        changes[last + 1] -= nbytes
    return np.cumsum(np.array(changes, float))
