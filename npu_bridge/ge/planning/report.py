"""What each part of a sharded graph holds, computes and exchanges."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from npu_bridge.ge.planning import costs
from npu_bridge.ge.planning.draft import Known
from npu_bridge.ge.program import Shard, ShardLayout
from npu_bridge.ge.segments import Segment, find_segments
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.graph.nodes import data_inputs, node_name


@dataclass(frozen=True)
class PartReport:
    """Estimates for one run, at the planned batch size."""

    device: int
    place: Shard
    ops: int
    weight_bytes: int
    activation_bytes: int
    #: Arithmetic operations.
    cost: int
    #: From and to other devices.
    received_bytes: int
    sent_bytes: int


@dataclass(frozen=True)
class ShardingReport:
    layout: ShardLayout
    #: In the order of `ShardLayout.places`, which is that of the new ids in SPMD mode.
    parts: tuple[PartReport, ...]
    #: The products, convolutions and calls that tensor or data parallelism could not split.
    replicated: tuple[str, ...] = ()


def describe(known: Known, replicated: Sequence[str]) -> ShardingReport:
    program, tensors = known
    layout, structure = program.layout, GraphStructure(*known)
    segments: dict[Shard, list[Segment]] = defaultdict(list)
    transfers = set()
    for segment in find_segments(program, structure):
        segments[segment.place].append(segment)
        transfers |= {(tensor, segment.place) for tensor in segment.receives}
    received, sent = Counter[Shard](), Counter[Shard]()
    for tensor, place in transfers:
        origin = program.places[node_name(tensor)]
        if layout.device_of(origin) != layout.device_of(place):
            received[place] += tensors.of(tensor).nbytes
            sent[origin] += tensors.of(tensor).nbytes

    parts = []
    for place in layout.places():
        names = [name for segment in segments[place] for name in segment.nodes]
        held = structure.floating_sources(names)
        peaks = [_peak(segment, known, structure) for segment in segments[place]]
        parts.append(
            PartReport(
                device=layout.device_of(place),
                place=place,
                ops=len(names),
                weight_bytes=sum(costs.weight_bytes(program.nodes[n], tensors) for n in held),
                activation_bytes=max(peaks, default=0),
                cost=sum(costs.operations(program.nodes[name], tensors) for name in names),
                received_bytes=received[place],
                sent_bytes=sent[place],
            )
        )
    return ShardingReport(layout, tuple(parts), tuple(dict.fromkeys(replicated)))


def _peak(segment: Segment, known: Known, structure: GraphStructure) -> int:
    """The most bytes alive at once. No buffer is taken to be reused, so a run needs no more."""
    program, tensors = known
    inputs = {name for _, name, _ in program.inputs}
    fed = inputs.intersection(structure.floating_sources(segment.nodes))
    alive = {t: tensors.of(t).nbytes for t in (*segment.receives, *(f"{n}:0" for n in fed))}
    uses = Counter(source for name in segment.nodes for source in program.nodes[name].input)
    uses.update(segment.sends.keys())
    peak = total = sum(alive.values())
    for name in segment.nodes:
        node = program.nodes[name]
        made = {f"{name}:{i}": info.nbytes for i, info in enumerate(tensors.outputs[name])}
        if node.op != "ReadVariableOp" and node_name([*node.input, ""][0]) not in structure.ties:
            alive |= made
            total += sum(made.values())
        peak = max(peak, total)
        uses.subtract(node.input)
        total -= sum(alive.pop(t, 0) for t in (*data_inputs(node), *made) if not uses[t])
    return peak
