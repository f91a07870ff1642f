"""Orders a sharded program into segments, each of which one part can run without waiting.

A stage of a forward graph is one segment. In training it has a second, for its backward pass, and
under tensor parallelism one for each collective.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

from npu_bridge.ge.program import Program, Shard
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.graph.nodes import node_name


@dataclass
class Segment:
    shard: Shard
    nodes: list[str] = field(default_factory=list)
    #: The tensors that it needs from earlier segments, and those that it leaves for later.
    receives: dict[str, None] = field(default_factory=dict)
    sends: dict[str, None] = field(default_factory=dict)
    #: Its nodes that must run though no value is taken from them.
    targets: dict[str, None] = field(default_factory=dict)


def find_segments(program: Program, structure: GraphStructure) -> list[Segment]:
    segments = _in_order(program, structure)
    segment_of = {name: segment for segment in segments for name in segment.nodes}

    def take(source: str, user: Segment | None) -> None:
        owner = segment_of.get(node_name(source), user)
        if owner is None or owner is user:
            return
        if source.startswith("^"):
            owner.targets[source[1:]] = None
        else:
            owner.sends[source] = None
            if user is not None:
                user.receives[source] = None

    for name, segment in segment_of.items():
        for source in program.nodes[name].input:
            take(source, segment)
    for source in (*program.outputs, *(f"^{target}" for target in program.targets)):
        take(source, None)
    return segments


def _in_order(program: Program, structure: GraphStructure) -> list[Segment]:
    """Group atoms into segments. The part with the earliest ready atom runs all that it can."""
    atoms, atom_of = structure.atoms, structure.atom_of
    shards = [program.shards.get(atom[0], Shard()) for atom in atoms]
    users, unmet = defaultdict(list), []
    ready: dict[Shard, list[int]] = defaultdict(list)
    for index, atom in enumerate(atoms):
        sources = (node_name(source) for name in atom for source in program.nodes[name].input)
        needed = {atom_of.get(source, index) for source in sources} - {index}
        for earlier in needed:
            users[earlier].append(index)
        unmet.append(len(needed))
        if not needed:
            ready[shards[index]].append(index)

    segments = []
    while waiting := [(heap[0], shard) for shard, heap in ready.items() if heap]:
        segment = Segment(min(waiting)[1])
        while ready[segment.shard]:
            index = heapq.heappop(ready[segment.shard])
            segment.nodes += atoms[index]
            for user in users[index]:
                unmet[user] -= 1
                if not unmet[user]:
                    heapq.heappush(ready[shards[user]], user)
        segments.append(segment)
    return segments
