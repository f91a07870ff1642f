"""What each part of a sharded graph holds, computes and exchanges."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from npu_bridge.ge.planning import costs
from npu_bridge.ge.planning.builder import TypedProgram
from npu_bridge.ge.program import Shard, ShardLayout
from npu_bridge.ge.segments import Segment, find_segments
from npu_bridge.ge.structure import GraphStructure
from npu_bridge.graph.nodes import data_inputs, node_name


@dataclass(frozen=True)
class PartReport:
    """What one part holds, computes and sends in one run, estimated at the planned batch size."""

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
    #: In the order of `ShardLayout.shards`, which is that of the new ids in SPMD mode.
    parts: tuple[PartReport, ...]
    #: The products, convolutions and calls that tensor or data parallelism could not split.
    replicated: tuple[str, ...] = ()


def describe(typed: TypedProgram, replicated: Sequence[str]) -> ShardingReport:
    program, tensors = typed
    layout, structure = program.layout, GraphStructure(*typed)
    segments: dict[Shard, list[Segment]] = defaultdict(list)
    transfers = set()
    for segment in find_segments(program, structure):
        segments[segment.shard].append(segment)
        transfers |= {(tensor, segment.shard) for tensor in segment.receives}
    received, sent = Counter[Shard](), Counter[Shard]()
    for tensor, shard in transfers:
        origin = program.shards[node_name(tensor)]
        if layout.device_of(origin) != layout.device_of(shard):
            received[shard] += tensors.of(tensor).nbytes
            sent[origin] += tensors.of(tensor).nbytes

    parts = []
    for shard in layout.shards():
        names = [name for segment in segments[shard] for name in segment.nodes]
        held = structure.floating_sources(names)
        peaks = [_peak(segment, typed, structure) for segment in segments[shard]]
        parts.append(
            PartReport(
                device=layout.device_of(shard),
                place=shard,
                ops=len(names),
                weight_bytes=sum(costs.weight_bytes(program.nodes[n], tensors) for n in held),
                activation_bytes=max(peaks, default=0),
                cost=sum(costs.operations(program.nodes[name], tensors) for name in names),
                received_bytes=received[shard],
                sent_bytes=sent[shard],
            )
        )
    return ShardingReport(layout, tuple(parts), tuple(dict.fromkeys(replicated)))


def _peak(segment: Segment, typed: TypedProgram, structure: GraphStructure) -> int:
    """Estimate the most bytes alive at once. It assumes no reuse, so a run needs no more."""
    program, tensors = typed
    inputs = {name for _, name, _ in program.inputs}
    fed = inputs.intersection(structure.floating_sources(segment.nodes))
    alive = {t: tensors.of(t).nbytes for t in (*segment.receives, *(f"{n}:0" for n in fed))}
    uses = Counter(source for name in segment.nodes for source in program.nodes[name].input)
    uses.update(segment.sends.keys())
    peak = total = sum(alive.values())
    for name in segment.nodes:
        node = program.nodes[name]
        made = {f"{name}:{i}": info.nbytes for i, info in enumerate(tensors.outputs[name])}
        if (
            node.op != "ReadVariableOp"
            and node_name([*node.input, ""][0]) not in structure.resource_users
        ):
            alive |= made
            total += sum(made.values())
        peak = max(peak, total)
        uses.subtract(node.input)
        total -= sum(alive.pop(t, 0) for t in (*data_inputs(node), *made) if not uses[t])
    return peak
